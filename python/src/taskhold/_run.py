"""One run of an agent's function: its event loop, its calls, its output, and how it ends."""

import asyncio
import zlib
from collections.abc import Coroutine
from contextvars import Context
from itertools import chain
from typing import Any, NoReturn

from . import _shared_locks
from ._calls import CallSpec, Ended
from ._errors import Misuse, error_to_wire, log
from ._locations import Line, authors_line, awaiting_lines, running_lines
from ._loop import agent_loop
from ._replay import Replay
from ._scheduler import Host, Scheduler, Timer, this_thread
from ._step import Body, current_attempt
from ._timers import Timers
from ._wire import Json, Key, encode
from ._writer import AttemptWriter

# Code that never comes to rest never gets an outcome. It is stopped after this much processor time.
_MAX_BUSY_SECONDS = 10

# Code that makes this many calls after it was stopped is in a loop with a bare `except`. It is left
# waiting, so that it does not block the worker.
_MAX_LATE_CALLS = 1000

_BYTES_PER_PAUSE = 1 << 20

IO_ADVICE = (
    "Every replay would do that again. Move it into a function, and run that with "
    '`await task.step("a name", function)`.'
)


class Run(Host):
    """Hosts the agent's code for one attempt, and gives it an outcome whenever it is at rest."""

    def __init__(self, first_line: Json, writer: AttemptWriter) -> None:
        task, real_loop = first_line["task"], asyncio.get_running_loop()
        self.writer = writer
        # asyncio keeps all its tasks in one set, so each agent numbers its own from another start.
        first_number = zlib.crc32(task["seed"].encode())
        self.scheduler = Scheduler(agent_loop(real_loop), real_loop, self, first_number)
        self.replay = Replay(first_line, writer, self.scheduler.wake)
        self.is_over = False
        """Whether the agent has been stopped. The response may stay open for late results."""
        self.changed_steps: list[Key] = []
        """The steps that were given saved results although their bodies have changed."""
        self._task_id: str = task["id"]
        self._began_with_looser_rules: bool = task["key_format"] == 1
        self._timers = Timers(self.replay, self.scheduler, first_line["now"] / 1000)
        self._root: asyncio.Task[None] | None = None
        self._leftovers: list[asyncio.Task[Any]] = []
        """The branches that were unfinished when the agent was stopped."""
        self._bytes_since_pause = 0
        self._late_calls = 0
        self._may_stay: bool = first_line.get("stay", False)
        self._lines_read = 0
        self._is_resting = False
        """Whether taskhold has been told that the agent is resting, and has sent nothing since."""

    def start(self, agent: Coroutine[Any, Any, None], context: Context) -> None:
        self._root = self.scheduler.create_task(agent, context)

    def receive(self, line: Json) -> None:
        """Act on an outcome, a run order or a request to rest."""
        self._lines_read += 1
        self._is_resting = False
        self.replay.is_asked_to_rest = "rest" in line
        if not self.replay.is_asked_to_rest:
            self.replay.receive(line)
        if "outcome" in line or not self.replay.step_attempts:
            self.scheduler.wake()

    def set_can_receive(self, can_receive: bool) -> None:
        if can_receive != self.replay.can_receive:
            self.replay.can_receive = can_receive
            self.scheduler.wake()

    async def call(self, spec: CallSpec, body: Body | None = None) -> Ended:
        """Make a call, and return how it ended."""
        if self.is_over or this_thread.scheduler is not self.scheduler:
            await self._refuse_call(spec.name)
        future: asyncio.Future[Ended] = asyncio.Future(loop=self.scheduler.loop)
        open_call = self.replay.match(spec, future.set_result, body)
        self.replay.open(open_call)
        try:
            return await future
        finally:
            self.replay.drop(open_call)

    async def write(self, line: bytes) -> None:
        """Send a line of output from outside a step."""
        if self.is_over or this_thread.scheduler is not self.scheduler:
            await self._refuse_call("output")
        self.writer.put(line)
        # The code pauses by how much it has written, and not by how full the buffer is, so that a
        # replay pauses at the same place.
        self._bytes_since_pause += len(line)
        if self._bytes_since_pause >= _BYTES_PER_PAUSE:
            self._bytes_since_pause = 0
            space = asyncio.Task(self.writer.wait_for_space(), loop=self.scheduler.real_loop)
            await self.scheduler.add_job(space)

    def check_running(self) -> None:
        """Cancel code that outlives its attempt, as in a `finally` or a leftover asyncio task."""
        if self.is_over:
            raise asyncio.CancelledError

    async def _refuse_call(self, name: str) -> NoReturn:
        """Refuse a call that comes after the attempt, or from code that is not the agent's own."""
        self._late_calls += self.is_over
        if self._late_calls > _MAX_LATE_CALLS:
            log.error("Task %s keeps catching its CancelledError around %r.", self._task_id, name)
            await asyncio.Future()
        self.check_running()
        raise Misuse(
            f"{name!r} came from code that this task's agent did not start, such as a thread or "
            "another task."
        )

    def end(self, last_line: bytes | None = b"\n") -> None:
        """Send the last line and cancel the agent. A second call does nothing.

        A blank last line says that the attempt broke off. None is for when nobody is listening.
        """
        self.writer.close(last_line)
        self.stop()

    def stop(self) -> None:
        """Cancel the agent, so that it writes nothing more, but leave the response open."""
        if not self.is_over:
            self.is_over = True
            self.replay.stop()
            _shared_locks.forget(self.scheduler)
            self._leftovers = [*self.scheduler.branches]
            if self._root:
                self._root.cancel()
            self.scheduler.wake()

    def hold(self, keys: list[Key], reason: str) -> NoReturn:
        """Hold the task, because the code cannot use the outcomes saved under these keys."""
        if not self.is_over:
            log.warning("Task %s is held. %s", self._task_id, reason)
            self.end(mismatch_line(keys, reason))
        raise asyncio.CancelledError

    def break_rule(self, explanation: str) -> None:
        """End the attempt for a mistake that the agent must not catch.

        A task that an earlier release began is held instead, since its code was allowed then.
        """
        if self.is_over:
            return
        if self._began_with_looser_rules:
            log.error("Task %s is held. %s", self._task_id, explanation)
            self.end(mismatch_line([], explanation))
        else:
            log.error("Task %s failed. %s", self._task_id, explanation)
            self.end(encode({"fail": error_to_wire(Misuse(explanation))}))

    def now(self) -> float:
        return self.replay.clock

    def start_timer(self, timer: Timer, scheduler: Scheduler) -> None:
        if self.is_over:
            super().start_timer(timer, scheduler)
        else:
            self._timers.new.append(timer)
            scheduler.wake()

    def on_rest(self) -> bool:
        if self.is_over:
            return self._clean_up()
        self.replay.may_start = False
        self._timers.open_new()
        if self._timers.end_past_sleep() or self.replay.deliver_next():
            return True
        self.replay.begin_new_calls()
        if self.replay.is_idle() and not _shared_locks.waits_for_another_task(self.scheduler):
            if self._can_stay():
                self._rest()
            else:
                self._go_idle()
        return self.is_over

    def _clean_up(self) -> bool:
        """Cancel the branches that outlive the agent's function, and return whether any did."""
        if not self.scheduler.branches:
            # Without these cycles the journal is freed now, and not by a later garbage collection.
            self.scheduler.host, self._root = Host(), None
        # The function has had its chance to cancel its branches in its own order.
        leftovers, self._leftovers = self._leftovers, []
        return any([branch.cancel() for branch in leftovers if not branch.cancelling()])

    def _can_stay(self) -> bool:
        # Other tasks may need a lock that the agent holds, and only its end releases that.
        return (
            (self._may_stay or self.replay.is_asked_to_rest)
            and self.replay.can_receive
            and not self.scheduler.locks
        )

    def _rest(self) -> None:
        """Let taskhold park the task, and keep the agent in memory in case an outcome comes."""
        if not self._is_resting:
            self._is_resting = True
            resting = {"awaits": [*self.replay.open_calls], "read": self._lines_read}
            self.writer.put(encode({"resting": resting}, is_plain=True))

    def _go_idle(self) -> None:
        self.end(encode({"idle": [*self.replay.open_calls]}, is_plain=True))

    def on_busy(self, seconds: float) -> None:
        if seconds > _MAX_BUSY_SECONDS and (self.replay.open_calls or self._timers.new):
            self.break_rule(
                f"The agent has run for {_MAX_BUSY_SECONDS} seconds without waiting, so its open "
                "calls cannot end. If it polls with `asyncio.sleep(0)`, await the call instead. "
                "If it computes, do that in a step."
            )

    def on_wake_from_outside(self) -> None:
        attempt = current_attempt.get()
        if attempt and attempt.task_id == self._task_id:
            self.break_rule(
                f"The body of the step {attempt.call.key[0]!r} passed something to the agent's own "
                "code, through a queue, an event or a callback. A replay does not run the body, so "
                "that would be missing. Return it from the step, or `emit` it inside the step."
            )
        elif self._is_resting and not self.is_over:
            # The task is parked, so its code may go on only with an outcome.
            self._go_idle()

    def refuse(self, action: str) -> BaseException:
        where = authors_line(
            chain(running_lines(Scheduler._run.__qualname__), self._parent_lines())
        )
        explanation = f"The agent {action} outside a step, at {where}. {IO_ADVICE}"
        if this_thread.scheduler:
            self.break_rule(explanation)
        else:
            self.scheduler.real_loop.call_soon_threadsafe(self.break_rule, explanation)
        # Clients retry after an ordinary exception.
        return asyncio.CancelledError()

    def _parent_lines(self) -> list[Line]:
        """The lines at which the branches that started the current one are waiting."""
        lines: list[Line] = []
        parents: dict[Any, asyncio.Task[Any] | None] = self.scheduler.branches
        branch = asyncio.current_task() if this_thread.scheduler else None
        while branch := parents.get(branch):
            lines += awaiting_lines(branch.get_coro())
        return lines or [*awaiting_lines(self._root and self._root.get_coro())]


def mismatch_line(keys: list[Key], reason: str) -> bytes:
    """Return the line that holds a task because the outcomes of these keys cannot be used."""
    return encode({"mismatch": {"keys": keys, "message": reason.encode(errors="replace").decode()}})
