"""Gives an agent's steps and waits their turns, and notices when it can do nothing but wait.

Outcomes are handed out one at a time, in the order in which they were journalled, and what is new
begins only after those. So code that joins or races operations takes the same path on every replay.
What could make it take another, such as a timeout of asyncio's, fails the task.
"""

import asyncio
import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ._branches import Branches
from ._errors import Error, Misuse, log, to_wire
from ._link import Outbox
from ._wire import Json, Key, encode, key_of

# asyncio cannot say when the branches of a coroutine have all come to rest. So they are taken to
# have, after this many turns of the loop in which none called the task. An outcome takes three
# turns to cross a `gather` or a `TaskGroup` and start another.
_QUIET_TURNS = 32

# In seconds: how long to wait for a branch that awaits something else, and how often to look.
_PATIENCE = 10
_GLANCE = 0.01

_UNSAVED_TIMEOUT = (
    "A replay would not meet it again. Use `Step(timeout=)`, the `timeout=` of `task.ask` or "
    "`task.wait_for`, or a race with `task.sleep`."
)

_UNSAVED_CAUSE = (
    "It came to that through a timer or I/O that is not in the journal, so a replay would write "
    "more or less. Report progress from inside the step, or wait with `task.sleep`."
)

_NAME_BYTES = 256
_STEPS = ("step", "earlier_tasks")
_QUESTIONS = ("ask", "require_auth")


@dataclass(slots=True, eq=False)
class Operation:
    """A step or a wait that the agent is awaiting."""

    key: Key
    kind: str
    announcement: bytes
    branch: asyncio.Task[Any] | None
    turn: asyncio.Future[Json] | None = None
    has_begun: bool = False
    has_ended: bool = False


class Replay:
    """One attempt's steps and waits."""

    def __init__(self, attempt: Json, outbox: Outbox) -> None:
        self.outbox = outbox
        self.loop = asyncio.get_running_loop()
        self.root: asyncio.Task[Any] | None = None
        """The agent's own asyncio task."""
        self.branches = Branches()
        self._task_id: str = attempt["task"]["id"]
        self._held_since: float | None = None
        self._glance: asyncio.TimerHandle | None = None
        self._is_deaf = False
        self._busy = 0
        self._turns_left = 0
        self._is_reacting = False
        """Whether branches may still be acting on an outcome, as by canceling a race's losers."""

        self._occurrences: Counter[str] = Counter()
        self._open: dict[Key, Operation] = {}
        self._exclusive: set[str | None] = set()
        self._outcomes: OrderedDict[Key, tuple[int, Json]] = OrderedDict()
        self._orders: dict[Key, Json] = {}
        self._places = 0
        self._line: list[tuple[int, Key]] = []
        self._new: list[Operation] = []
        for news in (*attempt["journal"], *attempt["run"]):
            self.hear(news)

    def hear(self, news: Json) -> None:
        """Take an outcome, or the order to run a step's body."""
        key = key_of(news)
        operation = self._open.get(key)
        if "outcome" not in news:
            self._orders[key] = news
            if operation and operation.has_begun:
                self._pass_order(operation)
        elif operation and self._is_alone(operation):
            self._give(operation, news)
        elif operation or key[1] >= self._occurrences[key[0]]:
            self._places += 1
            self._outcomes[key] = (self._places, news)
            if operation:
                heapq.heappush(self._line, (self._places, key))
                self._stir()

    def set_deaf(self, is_deaf: bool) -> None:
        """While no news can come, the attempt ends as soon as the agent needs some."""
        self._is_deaf = is_deaf
        self._stir_if_needed()

    def check_running(self) -> None:
        """Stop code that outlives its attempt, as in a `finally` or a forgotten asyncio task."""
        if self.outbox.is_closed:
            raise asyncio.CancelledError

    def end(self, last_line: bytes = b"") -> None:
        """End the attempt, and cancel whatever is left of the agent. Only the first end counts."""
        if self.outbox.is_closed:
            return
        self.outbox.put(last_line)
        self.outbox.close()
        for branch in {self.root, *(operation.branch for operation in self._open.values())}:
            if branch and branch is not asyncio.current_task():
                branch.cancel()

    def fail(self, error: Error) -> None:
        """End the task with an error that the agent must not catch."""
        if not self.outbox.is_closed:
            log.error("Task %s failed. %s", self._task_id, error)
            self.end(encode({"fail": to_wire(error)}))

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Keep the attempt from going idle."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self._stir_if_needed()

    async def write(self, line: bytes, *, in_step: bool) -> None:
        """Send output, unless a replay could not be trusted to come to it again."""
        if in_step:
            # A step's body is not one of the branches that must come to rest.
            self.outbox.put(line)
            await self.outbox.room()
            return
        if self._open and (asyncio.current_task() in self.branches.strays or not self._is_reacting):
            name = next(iter(self._open))[0]
            self.fail(Misuse(f"The agent wrote output while {name!r} was open. {_UNSAVED_CAUSE}"))
            raise asyncio.CancelledError
        with self.busy():
            self.outbox.put(line)
            # A branch that has had to wait is still acting on the same outcome.
            if await self.outbox.room():
                self._let_react()

    @contextmanager
    def operation(self, name: str, kind: str, **details: object) -> Iterator[Operation]:
        """A step or a wait, from when the agent comes to it until it returns or is canceled."""
        operation = self._enter(name, kind, details)
        try:
            yield operation
        except asyncio.CancelledError:
            if not self._is_reacting:
                cause = "by a timeout or other event that is not in the journal"
                self.fail(Misuse(f"{name!r} was canceled {cause}. {_UNSAVED_TIMEOUT}"))
            raise
        finally:
            del self._open[operation.key]
            self._outcomes.pop(operation.key, None)
            self._exclusive.discard(_claim(name, kind))
            # Even if this attempt has not begun it, an earlier one may have.
            if not operation.has_ended:
                self.outbox.put(encode({"drop": {"key": operation.key}}))
            self._stir_if_needed()

    async def news(self, operation: Operation) -> Json:
        """Wait for the operation's outcome, or for the order to run its body."""
        self.check_running()
        operation.turn = self.loop.create_future()
        if saved := self._outcomes.get(operation.key):
            heapq.heappush(self._line, (saved[0], operation.key))
        elif operation.has_begun:
            self._pass_order(operation)
        elif self._outcomes or self._new:
            self._new.append(operation)
        else:
            self._begin(operation)
        self._stir_if_needed()
        news = await operation.turn
        operation.has_ended = "outcome" in news
        return news

    def _enter(self, name: str, kind: str, details: Json) -> Operation:
        self.check_running()
        if not (isinstance(name, str) and 0 < len(name.encode(errors="replace")) <= _NAME_BYTES):
            raise Misuse(f"A step or a wait needs a name of 1 to {_NAME_BYTES} bytes.")
        claim = _claim(name, kind)
        if claim in self._exclusive:
            raise Misuse(
                f"Two steps named {name!r} are running at once. Give each its own name."
                if claim
                else f"{name!r} was asked while another question is open."
            )
        key = (name, self._occurrences[name])
        try:
            announcement = encode({"begin": {"key": key, "as": {kind: details}}})
        except ValueError as problem:
            raise Misuse(f"What was given for {name!r} {problem}") from problem
        self._occurrences[name] += 1
        if claim is not None:
            self._exclusive.add(claim)
        self._open[key] = Operation(key, kind, announcement, asyncio.current_task())
        if len(self.branches) > 1:
            self._let_react()
        return self._open[key]

    def _is_alone(self, operation: Operation) -> bool:
        """Whether there is nothing that its outcome could overtake."""
        is_sole = len(self._open) == 1 and not self._outcomes
        return is_sole and len(self.branches) == 1 and _is_awaited(operation)

    def _begin(self, operation: Operation) -> None:
        operation.has_begun = True
        self.outbox.put(operation.announcement)
        self._pass_order(operation)
        self.loop.call_soon(self._refuse_timeout, operation)

    def _refuse_timeout(self, operation: Operation) -> None:
        if operation.key in self._open and (place := self.branches.timeout_over(operation.branch)):
            where = f"{operation.key[0]!r} is under a timeout of asyncio's, in {place}."
            self.fail(Misuse(f"{where} {_UNSAVED_TIMEOUT}"))

    def _pass_order(self, operation: Operation) -> None:
        if _is_awaited(operation) and operation.key in self._orders:
            self._give(operation, self._orders.pop(operation.key))

    def _give(self, operation: Operation, news: Json) -> None:
        assert operation.turn
        self._held_since = None
        operation.turn.set_result(news)

    def _is_stuck(self) -> bool:
        """Whether the agent awaits something, and nothing that this attempt can bring."""
        if self._busy or not self._open:
            return False
        # A step that is open in a duplex request is about to be started or saved.
        return self._is_deaf or self._has_only_waits()

    def _has_only_waits(self) -> bool:
        return all(it.kind not in _STEPS for it in self._open.values())

    def _stir_if_needed(self) -> None:
        if self._turns_left or self._line or self._new or self._is_stuck():
            self._stir()

    def _let_react(self) -> None:
        self._is_reacting = True
        self._stir()

    def _stir(self) -> None:
        """Look again, once the agent has come to rest."""
        if not self._turns_left:
            self.loop.call_soon(self._count_down)
        self._turns_left = _QUIET_TURNS

    def _count_down(self) -> None:
        self._turns_left -= 1
        if self._turns_left:
            self.loop.call_soon(self._count_down)
        elif not self.outbox.is_closed:
            self._is_reacting = False
            self._at_rest()

    def _at_rest(self) -> None:
        if self._would_overtake() and self._holds_for_a_branch():
            return
        while self._line:
            _, key = heapq.heappop(self._line)
            if (operation := self._open.get(key)) and _is_awaited(operation):
                self._give(operation, self._outcomes.pop(key)[1])
                return self._let_react()
        if self._new:
            new, self._new = self._new, []
            for operation in filter(_is_awaited, new):
                if operation.key not in self._outcomes and not operation.has_begun:
                    self._begin(operation)
            self._stir()
        elif self._is_stuck() and not (self._has_only_waits() and self._holds_for_a_branch()):
            for operation in list(self._open.values()):
                self._refuse_timeout(operation)
            self.end(encode({"idle": list(self._open)}))

    def _would_overtake(self) -> bool:
        """Whether something is due, while the agent has yet to come to the next saved outcome."""
        first = next(iter(self._outcomes), None)
        return bool(first and first not in self._open and (self._line or self._new))

    def _holds_for_a_branch(self) -> bool:
        """Whether a branch awaits something else, from which it may yet come to a step."""
        place = self.branches.astray()
        if place is None:
            self._held_since = None
            return False
        if self._held_since is None:
            self._held_since = self.loop.time()
        if self.loop.time() - self._held_since > _PATIENCE:
            self.fail(
                Misuse(
                    f"The agent has awaited something outside any step for {_PATIENCE} seconds, in "
                    f"{place}, which keeps the task from going on or parking. Do that in a step, "
                    "or, if it is a lock, take it with `async with`."
                )
            )
        elif not self._glance:
            self._glance = self.loop.call_later(_GLANCE, self._look_again)
        return True

    def _look_again(self) -> None:
        self._glance = None
        if not (self._turns_left or self.outbox.is_closed):
            self._at_rest()


def _is_awaited(operation: Operation) -> bool:
    return operation.turn is not None and not operation.turn.done()


def _claim(name: str, kind: str) -> str | None:
    """What no two open operations may share: a step's name, or "" for being a question."""
    return name if kind in _STEPS else "" if kind in _QUESTIONS else None
