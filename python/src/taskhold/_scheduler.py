"""Runs the callbacks of one attempt at an agent, in an order that is the same on every replay.

Callbacks run first in, first out, until none is left. The agent is then *at rest*: each of its
branches waits for something. Only then does its host hand it the next outcome. So what the agent
does depends on the order of its outcomes, which is saved, and never on how long they took.
"""

import asyncio
import itertools
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from typing import Any

from ._branches import Branch, NumberedFuture

# The agent gives way to the worker's other work after running for this long.
_SLICE_SECONDS = 0.02


class Callback:
    """A function that the event loop is to call. It has the methods of `asyncio.Handle`."""

    __slots__ = ("args", "context", "function")

    def __init__(
        self, function: Callable[..., object], args: tuple[Any, ...], context: Context
    ) -> None:
        self.function: Callable[..., object] | None = function
        self.args = args
        self.context = context

    def cancel(self) -> None:
        self.function, self.args = None, ()

    def cancelled(self) -> bool:
        return self.function is None


class Timer(Callback):
    """A callback for later. It has the methods of `asyncio.TimerHandle`."""

    __slots__ = ("delay", "due", "on_cancel")

    delay: float
    due: float
    on_cancel: Callable[[], object] | None

    def when(self) -> float:
        return self.due

    def cancel(self) -> None:
        super().cancel()
        on_cancel, self.on_cancel = self.on_cancel, None
        if on_cancel:
            on_cancel()


class Host:
    """What a scheduler needs from outside. This base serves code that belongs to no task."""

    def now(self) -> float:
        """Return the time that the code sees as `loop.time()`."""
        return time.time()

    def start_timer(self, timer: Timer, scheduler: "Scheduler") -> None:
        timer.on_cancel = scheduler.real_loop.call_later(timer.delay, scheduler.add, timer).cancel

    def on_rest(self) -> bool:
        """Give the code something new if there is anything, and return whether there was."""
        return False

    def on_busy(self, seconds: float) -> None:
        """Note that the code has used this much processor time since it was last at rest."""

    def on_wake_from_outside(self) -> None:
        """Note that other code is adding a callback. This runs in that code's context."""

    def refuse(self, action: str) -> BaseException:
        """Note that the code has tried I/O, and return the exception that stops it."""
        return RuntimeError(f"The event loop of agents does no I/O, and this code {action}.")


class _ThisThread(threading.local):
    scheduler: "Scheduler | None" = None
    """The scheduler whose callbacks this thread is running."""
    on_behalf_of: "Scheduler | None" = None
    """The same, or the scheduler whose code has handed this thread a function."""


this_thread = _ThisThread()

owner: ContextVar["Scheduler"] = ContextVar("scheduler")
"""The scheduler that runs the callbacks of this context."""


class Scheduler:
    """The queue of callbacks behind an `AgentLoop`, for one attempt at one task."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        real_loop: asyncio.AbstractEventLoop,
        host: Host,
        first_number: int = 0,
    ) -> None:
        self.loop = loop
        self.real_loop = real_loop
        self.host = host
        self.branches: dict[Branch, asyncio.Task[Any] | None] = {}
        """The unfinished branches, each with the branch that started it."""
        self.locks: set[object] = set()
        """The locks and semaphores that the code holds or waits for."""
        # A wait for another task's lock makes a future, and must not renumber the branches.
        self._branch_numbers = itertools.count(first_number)
        self._future_numbers = itertools.count(first_number)
        self._ready: deque[Callback] = deque()
        self._jobs: deque[tuple[asyncio.Future[Any], asyncio.Future[Any]]] = deque()
        self._is_awake = False
        self._busy_seconds = 0.0

    def create_future(self) -> asyncio.Future[Any]:
        return NumberedFuture(next(self._future_numbers), self.loop)

    def create_task(
        self, coroutine: Coroutine[Any, Any, Any], context: Context | None = None, **options: Any
    ) -> Branch:
        context = copy_context() if context is None else context
        if context.get(owner) is not self:
            context = context.copy()
            context.run(owner.set, self)
        parent = asyncio.current_task(self.loop)
        branch = Branch(
            next(self._branch_numbers), coroutine, self.loop, context=context, **options
        )
        self.branches[branch] = parent
        branch.add_done_callback(self.branches.pop, context=context)
        return branch

    def add(self, callback: Callback) -> None:
        self._ready.append(callback)
        if this_thread.scheduler is not self:
            self.host.on_wake_from_outside()
            self.wake()

    def add_job(self, job: asyncio.Future[Any]) -> asyncio.Future[Any]:
        """Return a future that the agent can await, for a future of the real loop.

        The agent is not at rest while it has jobs. It gets their results in the order in which it
        started them, each once it has nothing else to do, so their timing makes no difference.
        """
        result = self.create_future()
        self._jobs.append((job, result))
        job.add_done_callback(lambda _: self.wake())
        return result

    def wake(self) -> None:
        """Run the callbacks soon, and ask the host for more."""
        if not self._is_awake:
            self._is_awake = True
            self.real_loop.call_soon(self._run_slice)

    def _run_slice(self) -> None:
        hooks, started = sys.get_asyncgen_hooks(), time.thread_time()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=self._close_generator)
        asyncio._set_running_loop(self.loop)
        this_thread.scheduler = this_thread.on_behalf_of = self
        is_unfinished = False
        try:
            is_unfinished = self._run_until(time.monotonic() + _SLICE_SECONDS)
            if is_unfinished:
                self._busy_seconds += time.thread_time() - started
                self.host.on_busy(self._busy_seconds)
        finally:
            this_thread.scheduler = this_thread.on_behalf_of = None
            asyncio._set_running_loop(self.real_loop)
            sys.set_asyncgen_hooks(*hooks)
            self._is_awake = False
        if is_unfinished:
            self.wake()

    def _run_until(self, deadline: float) -> bool:
        """Run until there is nothing to do, or until the deadline. Return whether work is left."""
        while time.monotonic() < deadline:
            if self._ready:
                self._run(self._ready.popleft())
            elif self._jobs:
                if not self._finish_job():
                    return False
            else:
                self._busy_seconds = 0
                if not (self.host.on_rest() or self._ready):
                    return False
        return True

    def _run(self, callback: Callback) -> None:
        try:
            if callback.function:
                callback.context.run(callback.function, *callback.args)
        except KeyboardInterrupt:
            raise
        except BaseException as exception:
            message = "A callback of an agent raised an exception"
            self.real_loop.call_exception_handler({"message": message, "exception": exception})

    def _finish_job(self) -> bool:
        """Hand over the result of the oldest job. Return False if that job is still running."""
        job, result = self._jobs[0]
        if result.cancelled():
            job.cancel()
        elif not job.done():
            return False
        elif job.cancelled():
            result.cancel()
        elif exception := job.exception():
            result.set_exception(exception)
        else:
            result.set_result(job.result())
        self._jobs.popleft()
        return True

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        """Close an async generator that the code dropped. Any thread may be the one to notice."""

        def close() -> None:
            self.create_task(generator.aclose())

        if this_thread.scheduler is self:
            close()
        elif not self.real_loop.is_closed():
            self.real_loop.call_soon_threadsafe(close, context=Context())
