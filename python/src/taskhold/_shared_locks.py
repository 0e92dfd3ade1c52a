"""Notices when an agent waits for a lock or a semaphore that other tasks are using.

No outcome ends such a wait, so the task must not be parked during it. asyncio does not say who has
a lock, so the methods that take and release one are wrapped. They behave as before.
"""

import asyncio
from collections import Counter
from functools import cache, wraps
from typing import Any

from ._scheduler import Scheduler, this_thread

# For each lock that agents are using: how many branches of each hold it or wait for it.
_users: dict[object, Counter[Scheduler]] = {}
# For each agent: how many of its branches wait for each lock.
_waiters: dict[Scheduler, Counter[object]] = {}


class PrivateLock(asyncio.Lock):
    """A lock that only one task can reach, and that is therefore not watched."""

    acquire, release = asyncio.Lock.acquire, asyncio.Lock.release


def waits_for_another_task(scheduler: Scheduler) -> bool:
    """Whether the agent waits for a lock that other tasks use, and that it does not hold itself."""
    return scheduler in _waiters and any(
        len(users := _users.get(lock, Counter())) > 1 and users[scheduler] == waiting
        for lock, waiting in _waiters[scheduler].items()
    )


def forget(scheduler: Scheduler) -> None:
    """Let go of an agent that has ended, and may not have released what it held."""
    for lock in scheduler.locks:
        _count(_users, lock, scheduler, -_users.get(lock, Counter())[scheduler])


def _stop_using(lock: object, scheduler: Scheduler) -> None:
    _count(_users, lock, scheduler, -1)
    if scheduler not in _users.get(lock, ()):
        scheduler.locks.discard(lock)


def _count(table: dict[Any, Counter[Any]], row: object, column: object, change: int) -> None:
    counts = table.setdefault(row, Counter())
    counts[column] += change
    if counts[column] <= 0:
        del counts[column]
    if not counts:
        del table[row]


def _watch(kind: Any) -> None:
    acquire, release = kind.acquire, kind.release

    @wraps(acquire)
    async def watched_acquire(lock: object) -> Any:
        if not (scheduler := this_thread.scheduler):
            return await acquire(lock)
        scheduler.locks.add(lock)
        _count(_users, lock, scheduler, 1)
        _count(_waiters, scheduler, lock, 1)
        try:
            return await acquire(lock)
        except BaseException:
            _stop_using(lock, scheduler)
            raise
        finally:
            _count(_waiters, scheduler, lock, -1)

    @wraps(release)
    def watched_release(lock: object) -> None:
        release(lock)
        if scheduler := this_thread.scheduler:
            _stop_using(lock, scheduler)

    kind.acquire, kind.release = watched_acquire, watched_release


@cache
def watch_locks() -> None:
    """Wrap the methods. A second call does nothing."""
    _watch(asyncio.Lock)
    _watch(asyncio.Semaphore)
