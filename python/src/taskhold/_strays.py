"""Follows an agent's branches, to tell which were woken by something not in the journal."""

import asyncio
from collections.abc import Collection
from typing import Any

from ._stack import Branch, Stack, leaves, waiter_of

# Libraries yield to the loop in passing. A branch that does so this often in a row is polling.
_SPINS = 8


class Strays:
    """The branches that a timer or I/O woke last, directly or through another branch.

    A branch that waits alone is none, since no step or wait can be open beside it.
    """

    def __init__(self, branches: Collection[Branch]) -> None:
        self._branches = branches
        self._strays: set[Branch] = set()
        self._listeners: dict[Branch, asyncio.Future[Any]] = {}
        """Those that await an event or a queue. Each is a stray unless a sound branch wakes it."""
        self._joined: dict[Branch, set[asyncio.Future[Any]]] = {}
        """The branches that each awaits. It takes after the one that ends last."""

    def __contains__(self, branch: object) -> bool:
        return branch in self._strays

    def follow(self, branch: Branch, spins: int = 0) -> None:
        """Note what the branch has done. This is queued right behind each of its runs."""
        loop, has_strayed = branch.get_loop(), branch in self._strays
        self._listeners.pop(branch, None)
        self._joined.pop(branch, None)
        if not has_strayed:
            self._clear_woken_listeners()

        if branch.done():
            self._strays.discard(branch)
            for joiner, awaited in self._joined.items():
                if branch in awaited:
                    self._mark(joiner, has_strayed)
            if not has_strayed:
                # Behind its done callbacks, one of which feeds the queue of `as_completed`.
                loop.call_soon(self._clear_woken_listeners)
        elif (waiter := waiter_of(branch)) is None:
            self._mark(branch, has_strayed or (spins >= _SPINS and len(self._branches) > 1))
            loop.call_soon(self.follow, branch, spins + 1)
        else:
            self._mark(branch, len(self._branches) > 1 and self._note_wait(branch, waiter))
            waiter.add_done_callback(lambda _: self.follow(branch))

    def _note_wait(self, branch: Branch, waiter: asyncio.Future[Any]) -> bool:
        """Return whether the branch is a stray, as far as can be told before it wakes."""
        stack = Stack(branch)
        if stack.is_in_operation:
            return False
        futures = stack.futures()
        if stack.has_timeout(futures[0] if futures else None):
            return True
        if stack.is_listening:
            self._listeners[branch] = waiter
            return True
        if stack.lock is not None:
            return False
        awaited = stack.members() if stack.is_in_group else futures or leaves(waiter)
        if fellows := {it for it in awaited if it in self._branches}:
            self._joined[branch] = fellows
        return not all(it.done() or it in fellows for it in awaited)

    def _clear_woken_listeners(self) -> None:
        self._strays.difference_update(it for it, on in self._listeners.items() if on.done())

    def _mark(self, branch: Branch, has_strayed: bool) -> None:
        (self._strays.add if has_strayed else self._strays.discard)(branch)
