"""A step's options, and the code that runs one attempt at its body."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

from ._checks import check_count, check_names, check_type, to_seconds, to_seconds_or_none
from ._errors import Misuse, TimedOut, Transient, error_to_wire, first_exception, to_error
from ._exceptions import exception_details
from ._matching import Call
from ._running_bodies import add_body, remove_body, track_body, wait_for_bodies
from ._threads import pool
from ._values import to_json
from ._wire import Duration, Json, encode

_NO_LOOP_ERROR = re.compile("no (current|running) event loop")


@dataclass(frozen=True, slots=True)
class Step:
    """A step's name and options.

    Passing a plain string to `Task.step` is the same as a `Step` with no retries and no timeout.
    """

    name: str
    _: KW_ONLY
    retries: int = 0
    """How many more attempts follow an error or a timeout. `Fail` and `Reject` are not retried."""
    retry_if: Callable[[Exception], bool] | None = None
    """If this is set, only the exceptions for which it returns True are retried."""
    backoff: Duration = 0.2
    """The delay before the first retry. It doubles each time, up to a minute."""
    timeout: Duration | None = None
    """An attempt that takes longer than this is canceled, and fails with `TimedOut`."""
    at_most_once: bool = False
    """Never run the body twice: after an interruption, raise `OutcomeUnknown` instead."""
    input: object = field(default=..., hash=False)
    """The value that identifies the step in the journal, in place of its arguments.

    With None, the step is matched by its name alone.
    """
    was: str | None = None
    """The step's former name. It takes over the outcome and idempotency key saved under that."""
    added: bool = False
    """Marks a step added after some tasks began, so it may run although later steps are saved."""
    _policy: Json = field(init=False, repr=False, compare=False)
    """The options that taskhold needs to know, in the form in which they are sent."""

    def __post_init__(self) -> None:
        check_names(self.name, self.was, self.added)
        check_count("`retries`", self.retries)
        if isinstance(self.retry_if, type) or not callable(self.retry_if or bool):
            raise Misuse("`retry_if` must be a function that takes an exception.")
        backoff = to_seconds_or_none("`backoff`", self.backoff)
        to_seconds_or_none("`timeout`", self.timeout)
        check_type("`at_most_once`", self.at_most_once, bool)
        policy: Json = {"retries": self.retries, "backoff": backoff} if self.retries else {}
        if self.at_most_once:
            policy["at_most_once"] = True
        object.__setattr__(self, "_policy", policy)


@dataclass(slots=True, eq=False)
class StepAttempt:
    """One attempt at a step's body."""

    task_id: str
    call: Call
    number: int
    body: "Body"
    is_exact: bool = False
    """Whether the body has a return annotation, so that a tuple is to come back as a tuple."""
    is_over: bool = False
    is_stopped: bool = False
    """Whether the attempt was stopped early, by its timeout or because nothing awaits it."""
    value_line: bytes = b""
    """The line with the body's result, once it has returned one."""
    running: asyncio.Task[None] | None = None
    thread: Future[tuple[object, BaseException | None]] | None = None
    """The thread that was still running when the attempt was stopped."""

    def start(self, loop: asyncio.AbstractEventLoop, report: Callable[[Self, bytes], None]) -> None:
        """Run the body in an asyncio task of the real loop, and report the line that it gives."""
        # The loop's task factory is bypassed, as an eager one would start the body on the spot.
        self.running = asyncio.Task(self._run(report), loop=loop, context=self.body.context.copy())

    async def _run(self, report: Callable[[Self, bytes], None]) -> None:
        assert self.running
        current_attempt.set(self)
        line = b""
        try:
            if add_body(self.task_id, self.call.key, self.running):
                await wait_for_bodies(self.task_id, self.call.key)
            line = await self.body.run(self)
        finally:
            remove_body(self.task_id, self.call.key, self.running)
            self.running = None
            report(self, line)

    def stop(self) -> None:
        if self.running and self.running.cancel():
            self.is_stopped = True

    def late_value_line(self) -> bytes:
        """Return the line with the result of a body that finished after it was stopped, if any."""
        if self.thread and self.thread.done():
            result, exception = self.thread.result()
            if exception is None:
                with suppress(Misuse):
                    return _value_line(self, result)
        return self.value_line


@dataclass(slots=True)
class Body:
    """What a step runs each time that taskhold orders an attempt at it."""

    run: Callable[[StepAttempt], Awaitable[bytes]]
    """Returns the line that reports the attempt's outcome."""
    context: Context
    """The context variables of the code that called the step."""


current_attempt: ContextVar[StepAttempt | None] = ContextVar("step", default=None)
"""The step attempt that is running this code. The body's asyncio tasks and thread inherit it."""


def is_in_step() -> bool:
    return current_attempt.get() is not None


async def run_function(
    step: Step, function: Callable[[], object], is_exact: bool, attempt: StepAttempt
) -> bytes:
    """Call a step's function, and return the line that reports its result or its error."""
    attempt.is_exact = is_exact
    # `asyncio.timeout(None)` would work too, but it costs several microseconds for each step.
    deadline = (
        None if step.timeout is None else asyncio.timeout(to_seconds("`timeout`", step.timeout))
    )
    try:
        if deadline is None:
            value = await call_function(function)
        else:
            async with deadline:
                value = await call_function(function)
        attempt.value_line = _value_line(attempt, value)
        return attempt.value_line
    except BaseException as exception:
        # Only a stopped attempt counts as canceled. Any other CancelledError came from the body
        # itself, such as from a helper that it canceled, and is reported as an error.
        if attempt.is_stopped:
            raise asyncio.CancelledError from exception
        if deadline and deadline.expired():
            attempt.is_stopped = True
            return error_line(attempt, TimedOut(f"The step {step.name!r} timed out."), step)
        return error_line(attempt, exception, step)
    finally:
        attempt.is_over = True


async def call_function(function: Callable[[], object]) -> object:
    """Call a function and return its result, awaiting the result if it is awaitable.

    A function that is not `async` may block, so it runs in a thread.
    """
    if inspect.iscoroutinefunction(function):
        return await function()
    thread = pool.submit(copy_context().run, _call_and_catch, function)
    try:
        result, exception = await asyncio.wrap_future(thread)
    except asyncio.CancelledError:
        if (attempt := current_attempt.get()) and not thread.cancel():
            attempt.thread = thread
            track_body(attempt.task_id, attempt.call.key, asyncio.wrap_future(thread))
        raise
    if isinstance(exception, RuntimeError) and _NO_LOOP_ERROR.search(str(exception)):
        raise Misuse(
            "A function that is not `async`, such as a lambda, runs in a thread, which has no "
            "event loop. Make it an `async def`."
        ) from exception
    if exception is not None:
        raise exception
    return await result if inspect.isawaitable(result) else result


def _call_and_catch(function: Callable[[], object]) -> tuple[object, BaseException | None]:
    """Return the function's result and its exception as a pair.

    The exception is not raised through the future, because futures convert some exceptions and
    refuse StopIteration.
    """
    try:
        return function(), None
    except BaseException as exception:
        return None, exception


def _value_line(attempt: StepAttempt, value: object) -> bytes:
    key = attempt.call.key
    try:
        saved = to_json(value, is_exact=attempt.is_exact)
        return encode({"value": {"key": key, "value": saved}}, is_plain=type(saved) is str)
    except ValueError as problem:
        raise Misuse(f"The result of the step {key[0]!r} {problem}") from problem


def error_line(attempt: StepAttempt, exception: BaseException, step: Step | None = None) -> bytes:
    """Return the line that reports an attempt's exception."""
    where = f"The step {attempt.call.key[0]!r} of task {attempt.task_id}"
    first = first_exception(exception)
    try:
        error = error_to_wire(to_error(exception, where))
        if details := exception_details(first):
            error["details"] = details
        line: Json = {"key": attempt.call.key, "error": error}
        if isinstance(first, Transient):
            delay = getattr(first, "retry_after", None)
            line["retry_after"] = to_seconds_or_none("`retry_after`", delay)
        if step and step.retry_if and isinstance(first, Exception) and not step.retry_if(first):
            line["final"] = True
        return encode({"error": line})
    except Exception as problem:  # The author's `retry_if`, `retry_after` or `__str__` is wrong.
        error = error_to_wire(to_error(problem, where))
        return encode({"error": {"key": attempt.call.key, "error": error}})
