"""What all of a task's calls share: waiting for an outcome, and reading it."""

from collections.abc import Awaitable
from typing import Any

from ._calls import CallSpec, Ended
from ._checks import check_names
from ._errors import Misuse
from ._exceptions import error_from_wire
from ._fingerprint import Fingerprinter
from ._nesting import nesting_body
from ._run import Run
from ._shared_locks import PrivateLock
from ._step import Body, current_attempt
from ._task_info import TaskInfo
from ._wire import Json

_OUTCOME_DESCRIPTIONS = {
    "value": "a step's result",
    "answer": "an answer",
    "signal": "a signal",
    "elapsed": "an elapsed timer",
}


class TaskBase(TaskInfo):
    """The base of the classes that together make up `Task`."""

    def __init__(
        self, task: Json, traceparent: str | None, run: Run, fingerprinter: Fingerprinter
    ) -> None:
        super().__init__(task, traceparent)
        self._run = run
        self._fingerprinter = fingerprinter
        self._question_lock = PrivateLock()

    def _call(self, spec: CallSpec, body: Body | None = None) -> Awaitable[Ended]:
        """Make a call, and return how it ended."""
        if current_attempt.get():
            if outer := nesting_body():
                self._run.check_running()
                return outer.call(spec, body)
            self._check_outside_steps(spec.name)
        return self._ask_in_turn(spec) if spec.kind == "question" else self._run.call(spec, body)

    async def _ask_in_turn(self, spec: CallSpec) -> Ended:
        # A client can answer only one question at a time.
        async with self._question_lock:
            return await self._run.call(spec)

    async def _wait(self, spec: CallSpec, expected: str) -> Any:
        """Make a call that has no body, and return its outcome's value, or None if time ran out."""
        check_names(spec.name, spec.was, spec.added)
        ended = await self._call(spec)
        can_elapse = expected == "elapsed" or spec.details.get("timeout") is not None
        if ended.outcome == "elapsed" and can_elapse:
            return None
        return self._unpack(ended, expected)

    def _unpack(self, ended: Ended, expected: str, body: object = None) -> Any:
        """Return an outcome's value or raise its error. Hold the task if it is of another kind."""
        key, outcome = ended.call.key, ended.outcome
        if isinstance(outcome, dict) and expected in outcome:
            return outcome[expected]
        if isinstance(outcome, dict) and "error" in outcome:
            raise error_from_wire(outcome["error"], body)
        saved = next(iter(outcome)) if isinstance(outcome, dict) else outcome
        actual, wanted = _OUTCOME_DESCRIPTIONS[saved], _OUTCOME_DESCRIPTIONS[expected]
        self._run.hold([key], f"{key[0]!r} ended with {actual}, but the code expects {wanted}.")

    def _check_outside_steps(self, name: str) -> None:
        if outer := current_attempt.get():
            raise Misuse(
                f"{name!r} was called inside the step {outer.call.key[0]!r}. "
                "Steps, questions and waits do not nest."
            )
