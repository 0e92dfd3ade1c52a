"""Running a step, and reading its result."""

import dataclasses
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import lru_cache, partial
from typing import Any, ParamSpec, TypeVar, overload

from ._bodies import annotation_part, body_hash, convert, return_type
from ._calls import CallSpec, Ended
from ._checks import check_names
from ._errors import Misuse
from ._nesting import NestingBody, nesting_body
from ._step import Body, Step, StepAttempt, current_attempt, run_function
from ._task_base import TaskBase
from ._values import Unreadable, from_json

P = ParamSpec("P")
T = TypeVar("T")


class StepCalls(TaskBase):
    """The methods of `Task` that concern steps."""

    @overload
    async def step(
        self, step: str | Step, body: Callable[P, Awaitable[T]], /, *args: P.args, **kw: P.kwargs
    ) -> T: ...

    @overload
    async def step(
        self, step: str | Step, body: Callable[P, T], /, *args: P.args, **kw: P.kwargs
    ) -> T: ...

    async def step(
        self, step: str | Step, body: Callable[..., Any], /, *args: Any, **kw: Any
    ) -> Any:
        """Call `body(*args, **kw)`, and return its result once that is on disk.

        On a replay the body is not called: the step returns the saved result or raises the saved
        exception. A crash can come between the body's effect and the commit, so a body runs *at
        least* once.

        A body that is not `async` runs in a thread. The result may be plain data, a dataclass or a
        Pydantic model. It is saved and read back even the first time, so that every run sees the
        same value. Steps may run concurrently, but one step may not be called inside another.

        A saved result is given only to a step with the same name and input. The input consists of
        the arguments that are plain data and the immutable values that the body captures, unless
        `Step(input=)` sets it.
        """
        step = step if isinstance(step, Step) else _step_from_name(step)
        if not callable(body):
            raise Misuse(f"The step {step.name!r} needs a function, not the result of calling one.")
        function, code = partial(body, *args, **kw), body_hash(body)
        ended = await self._call_step(step, function, code, self._input_of(step, body, args, kw))
        return self._read_result(ended, body, code, function)

    def removed(self, name: str) -> None:
        """Declare that the code no longer runs the steps of this name that older tasks saved."""
        check_names(name)
        self._check_outside_steps(name)
        self._run.check_running()
        self._run.replay.remove(name)

    @property
    def idempotency_key(self) -> str:
        """A UUID that is unique to the current step, and the same each time its body runs.

        It can be read only inside a step's body.
        """
        call, outer = self._current_attempt("idempotency_key").call, nesting_body()
        return self._idempotency_key((outer and outer.first_call) or call)

    @property
    def attempt(self) -> int:
        """The number of the current attempt at a step's body, starting from 1.

        An attempt that a crash interrupted is not counted. It can be read only inside a step's
        body.
        """
        return self._current_attempt("attempt").number

    async def _nesting_step(
        self, step: Step, function: Callable[[], Awaitable[T]], body: NestingBody | None = None
    ) -> T:
        """Run a step whose body may itself make calls. `step.input` must be set.

        Steps that are given one `body` in turn share its idempotency key and its calls' outcomes.
        """
        body, segment = body or NestingBody(), step
        body.function, code = function, body_hash(body.run_segment)
        try:
            while True:
                fingerprint = self._input_of(segment, body.run_segment, (), {})
                ended = await self._call_step(segment, body.run_segment, code, fingerprint)
                body.first_call = body.first_call or ended.call
                stop = self._read_result(ended, body.run_segment, code, function)
                if "result" in stop:
                    result: T = stop["result"]
                    return result
                spec = CallSpec(**stop["call"])
                if step.at_most_once:
                    raise Misuse(
                        f"{step.name!r} is at most once, so it cannot make the call {spec.name!r}: "
                        "it would have to start again after a restart."
                    )
                inner = body.inner_step(spec) if spec.method == "step" else None
                number = body.add_outcome(spec, await self._call(spec, inner))
                input = None if step.input is None else (step.input, number)
                segment = dataclasses.replace(step, input=input)
        finally:
            body.stop()

    def _input_of(
        self, step: Step, body: object, args: tuple[Any, ...], kw: dict[str, Any]
    ) -> str | None:
        if step.input is ...:
            return self._fingerprinter.of_call(body, args, kw)
        return None if step.input is None else self._fingerprinter.of_input(step.input)

    def _call_step(
        self, step: Step, function: Callable[[], object], code: str, input: str | None
    ) -> Awaitable[Ended]:
        """`code` is the hash of the step's body, and `input` is its fingerprint."""
        spec = CallSpec(step.name, "step", step._policy, input, step.was, step.added, code)
        run = partial(run_function, step, function, bool(annotation_part(code)))
        return self._call(spec, Body(run, copy_context()))

    def _read_result(self, ended: Ended, body: object, code: str, origin: object) -> Any:
        """Return a step's result, or raise its exception. `origin` is the function that made it."""
        saved, call = self._unpack(ended, "value", origin), ended.call
        is_changed = ended.is_replayed and call.body != code
        if is_changed and call.body and not call.is_loose:
            self._run.changed_steps.append(call.key)
        try:
            value, problem = from_json(saved, origin), None
        except Unreadable as unreadable:
            value, problem = from_json(saved, origin, is_lenient=True), str(unreadable)
        is_retyped = is_changed and annotation_part(call.body or "") != annotation_part(code)
        if (problem or is_retyped) and (returns := return_type(body)):
            try:
                return convert(value, returns)
            except ValueError:
                # Without a hash, the result may be from this very code, whose annotation is loose.
                if call.body:
                    problem = problem or "the function's return annotation no longer allows it"
        if problem and not call.is_loose:
            reason = f"The saved result of the step {call.key[0]!r} cannot be used: {problem}."
            self._run.hold([call.key], reason)
        return value

    def _current_attempt(self, wanted: str) -> StepAttempt:
        if attempt := current_attempt.get():
            return attempt
        raise Misuse(f"`task.{wanted}` belongs to a step, so read it inside the step's body.")


def _step_from_name(name: str) -> Step:
    return _cached_step(name) if isinstance(name, str) else Step(name)


_cached_step = lru_cache(maxsize=1024)(Step)
