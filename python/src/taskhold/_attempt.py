"""One attempt at a run: it runs the agent or its cancel hook, and acts on taskhold's lines."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any

from ._content import Content, Message, message_to_wire
from ._errors import Error, Misuse, error_to_wire, first_exception, to_error
from ._locations import authors_line, raising_lines
from ._run import IO_ADVICE, Run, mismatch_line
from ._running_bodies import wait_for_bodies
from ._step import StepAttempt
from ._wire import Json, encode
from ._writer import AttemptWriter

# These limit the message that an operator sees for a held task.
_MAX_ERROR_CHARS = 300
_MAX_STEP_NAMES = 5

_COMPLETED_WITHOUT_MESSAGE = encode({"complete": {"message": None}})

# asyncio says this when the agent's own code awaits something that belongs to the real loop.
_OTHER_LOOP_ERROR = re.compile("(attached|bound) to a different (event )?loop")

# The event loop holds only weak references to asyncio tasks. This set keeps a canceled helper, such
# as a hook, alive until it has finished cleaning up.
_helpers: set[asyncio.Task[None]] = set()

Work = Callable[[], Awaitable[Content | Message | None]]


class RunAttempt:
    """Serves one attempt, from its first line to its last."""

    def __init__(self, first_line: Json, writer: AttemptWriter) -> None:
        self.run = Run(first_line, writer)
        self._task_id: str = first_line["task"]["id"]
        self.log_name = f"Task {self._task_id}"
        self._helpers: list[asyncio.Task[None]] = []
        self._has_request_ended = False

    def start_agent(self, agent: Work, context: Context) -> None:
        self.run.start(self._run_to_end(agent), context)

    def start_cancel_hook(self, hook: Work, context: Context) -> None:
        """A hook has no journal and may do I/O, so it runs on the real loop."""
        self._start_helper(self._run_to_end(hook), context)

    def receive(self, line: bytes) -> None:
        self.act_on(json.loads(line))

    def act_on(self, line: Json) -> None:
        if self.run.is_over:
            return
        if "stop" in line:
            step_attempts = [*self.run.replay.step_attempts]
            self.run.stop()
            self._start_helper(self._report_stop(step_attempts))
        else:
            self.run.receive(line)

    def end_request(self) -> None:
        self._has_request_ended = True
        self.run.set_can_receive(False)

    def set_silent(self, is_silent: bool) -> None:
        self.run.set_can_receive(not (is_silent or self._has_request_ended))

    def abort(self) -> None:
        self.run.end(None)
        while self._helpers:
            self._helpers.pop().cancel()

    def _start_helper(
        self, work: Coroutine[Any, Any, None], context: Context | None = None
    ) -> None:
        """Run a coroutine on the real loop, until it ends or the attempt is aborted."""
        helper = asyncio.create_task(work, context=context)
        self._helpers.append(helper)
        _helpers.add(helper)
        helper.add_done_callback(_helpers.discard)

    async def _run_to_end(self, work: Work) -> None:
        last_line: bytes | None
        try:
            last_line = _completion_line(await work())
        except BaseException as exception:
            if self.run.is_over and isinstance(exception, asyncio.CancelledError):
                raise
            self._check_for_io(first_exception(exception))
            last_line = None if self.run.is_over else self._failure_line(exception)
        if not self.run.is_over:
            self.run.end(last_line)

    def _check_for_io(self, exception: BaseException) -> None:
        if type(exception) is RuntimeError and _OTHER_LOOP_ERROR.search(str(exception)):
            self.run.break_rule(
                "The agent awaited a connection or a future of the worker's own event loop outside "
                f"a step, at {authors_line(raising_lines(exception))}. {IO_ADVICE}"
            )

    def _failure_line(self, exception: BaseException) -> bytes:
        error, changed = to_error(exception, self.log_name), self.run.changed_steps
        if not changed or isinstance(first_exception(exception), Error):
            return encode({"fail": error_to_wire(error)})
        names = [*dict.fromkeys(repr(name) for name, _ in changed)]
        return mismatch_line(
            changed,
            f"The agent raised {str(error)[:_MAX_ERROR_CHARS]} after it was given results that "
            f"older code had saved for {', '.join(names[:_MAX_STEP_NAMES])}"
            f"{' and others' if names[_MAX_STEP_NAMES:] else ''}. Resuming the task runs "
            "those steps again, unless they are at most once or you keep their results.",
        )

    async def _report_stop(self, step_attempts: list[StepAttempt]) -> None:
        """Report the results that bodies return after a stop, so the cancel hook can undo them."""

        async def report(attempt: StepAttempt) -> None:
            await wait_for_bodies(self._task_id, attempt.call.key)
            if line := attempt.late_value_line():
                self.run.writer.put(line)

        await asyncio.gather(*map(report, step_attempts))
        if await wait_for_bodies(self._task_id):
            self.run.end(encode({"stopped": {}}))
        else:
            self.run.end()


def _completion_line(returned: Content | Message | None) -> bytes:
    if returned is None:
        return _COMPLETED_WITHOUT_MESSAGE
    message = message_to_wire(returned)
    try:
        return encode({"complete": {"message": message}})
    except ValueError as problem:
        raise Misuse(f"What the agent returned {problem}") from problem
