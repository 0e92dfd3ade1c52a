"""A step's options, and one try at its body."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import partial

from ._errors import Error, Misuse, TimedOut, Transient, caught, to_wire
from ._wire import Duration, Key, encode, seconds

# asyncio's own pool has a few threads for each core, which suits computing and not waiting.
_threads = ThreadPoolExecutor(256, thread_name_prefix="taskhold")


@dataclass(frozen=True, slots=True)
class Step:
    """A step's name, and how to run it. A plain name stands for one with no retry or timeout."""

    name: str
    _: KW_ONLY
    retries: int = 0
    """Further tries after an error or a timeout. `Fail` and `Reject` are final."""
    backoff: Duration = 0.2
    """The delay before the first retry. It doubles each time, up to a minute."""
    timeout: Duration | None = None
    """A try that takes longer is canceled, with `TimedOut`."""
    at_most_once: bool = False
    """Never run the body twice: after an interruption, raise `OutcomeUnknown` instead."""


@dataclass(slots=True)
class Try:
    """One try at a step's body."""

    task_id: str
    key: Key
    number: int
    is_over: bool = False


current: contextvars.ContextVar[Try | None] = contextvars.ContextVar("step", default=None)
"""The try that this code is part of. Its asyncio tasks and its thread inherit it."""


async def perform(step: Step, this: Try, body: partial[object]) -> bytes:
    """Run the body, and return the line that reports on it."""
    token = current.set(this)
    deadline = asyncio.timeout(seconds(step.timeout))
    try:
        async with deadline:
            value = await call(body)
        return _value(this.key, value)
    except (Exception, SystemExit) as exception:
        if deadline.expired():
            return _error(this.key, TimedOut(f"The step {step.name!r} timed out."))
        return _error(this.key, caught(exception, f"The step {step.name!r} of task {this.task_id}"))
    finally:
        this.is_over = True
        current.reset(token)


async def call(function: Callable[[], object]) -> object:
    """Call a function that may block in a thread, and await whatever is to be awaited."""
    if inspect.iscoroutinefunction(function):
        return await function()
    context = contextvars.copy_context()
    result = await asyncio.get_running_loop().run_in_executor(_threads, context.run, function)
    return await result if inspect.isawaitable(result) else result


def _value(key: Key, value: object) -> bytes:
    try:
        return encode({"value": {"key": key, "value": value}})
    except ValueError as problem:
        raise Misuse(f"The result of the step {key[0]!r} {problem}") from problem


def _error(key: Key, error: Error) -> bytes:
    delay = seconds(error.retry_after) if isinstance(error, Transient) else None
    return encode({"error": {"key": key, "error": to_wire(error), "retry_after": delay}})
