"""What an agent's author writes against."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from ._checks import count, expect, seconds, seconds_or_none
from ._content import Content, Message, message_to_wire, part_to_wire
from ._errors import Fail, Misuse, from_wire
from ._facts import Facts
from ._replay import Replay
from ._running import outwait
from ._step import Step, Try, current, start
from ._wire import Duration, Json, encode

P = ParamSpec("P")
T = TypeVar("T")


class Task(Facts):
    """An agent's handle on the task that it is doing."""

    preamble: list[Message]
    """Earlier turns that the client sent along with its message, in the dialects that can."""
    agent_version: str
    """The version of the agent under which the task began."""

    def __init__(self, task: Json, traceparent: str | None, replay: Replay) -> None:
        super().__init__(task, traceparent)
        self.preamble = [Message.from_wire(message) for message in task.get("preamble", [])]
        self.agent_version = task["agent_version"]
        self._replay = replay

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

        A replay gets the saved result, or the saved `Error`, and does not call the body. A crash
        can come between the body's effect and the commit, so a body runs *at least* once.

        A body that is not `async` runs in a thread. Its result must be JSON, and is read back even
        the first time. Steps of different names may run side by side. They may not nest.
        """
        step = step if isinstance(step, Step) else Step(step)
        self._check_outside_steps(step.name)
        if not callable(body):
            raise Misuse(f"The step {step.name!r} needs a function, not the result of calling one.")
        replay = self._replay
        with replay.operation(
            step.name,
            "step",
            retries=step.retries,
            backoff=seconds_or_none("`backoff`", step.backoff),
            at_most_once=step.at_most_once,
        ) as operation:
            while "outcome" not in (news := await replay.news(operation)):
                this = Try(self.id, operation.key, news["attempt"])
                with replay.busy():
                    await self._try(step, this, partial(body, *args, **kw))
        return self._read(step.name, news["outcome"], "value")

    @property
    def idempotency_key(self) -> str:
        """In a step, a UUID that is the same each time its body runs, and is no other step's."""
        return self._idempotency_key(*self._this_try("idempotency_key").key)

    @property
    def attempt(self) -> int:
        """In a step, which try this is, from 1. One that a crash interrupted is not counted."""
        return self._this_try("attempt").number

    @overload
    async def ask(self, name: str, question: Content | Message) -> Message: ...

    @overload
    async def ask(
        self, name: str, question: Content | Message, *, timeout: Duration | None
    ) -> Message | None: ...

    async def ask(
        self, name: str, question: Content | Message, *, timeout: Duration | None = None
    ) -> Message | None:
        """Move the task to input required, and return the answer, or None after `timeout`.

        The client sees the question once no step is running. One question is open at a time.
        """
        words = message_to_wire(question)
        timeout = seconds_or_none("`timeout`", timeout)
        outcome = await self._wait(name, "ask", message=words, timeout=timeout)
        if outcome == "elapsed" and timeout is not None:
            return None
        return self._answer(name, outcome)

    async def require_auth(self, name: str, prompt: Content | Message) -> Message:
        """Move the task to auth required, and return the client's next message."""
        outcome = await self._wait(name, "require_auth", message=message_to_wire(prompt))
        return self._answer(name, outcome)

    async def sleep(self, name: str, duration: Duration) -> None:
        """Sleep on a timer that survives restarts."""
        outcome = await self._wait(name, "sleep", seconds=seconds("A sleep", duration))
        if outcome != "elapsed":
            self._read(name, outcome, "elapsed")

    async def wait_for(self, name: str, *, timeout: Duration | None = None) -> Any:
        """Return the payload of the next signal of this name, or None after `timeout`."""
        outcome = await self._wait(name, "wait_for", timeout=seconds_or_none("`timeout`", timeout))
        if outcome == "elapsed" and timeout is not None:
            return None
        return self._read(name, outcome, "signal")

    async def earlier_tasks(self, limit: int) -> list[Json]:
        """The last `limit` tasks before this one in its conversation, as A2A 1.0 writes them."""
        name, limit = "taskhold.earlier_tasks", count("`limit`", limit)
        return list(self._read(name, await self._wait(name, "earlier_tasks", limit=limit), "value"))

    async def emit(
        self,
        name: str,
        *parts: Content,
        append: bool = False,
        last: bool = False,
        description: str | None = None,
        metadata: Json | None = None,
    ) -> None:
        """Write the artifact of this name, or `append` to it. The `last` chunk closes it.

        Outside a step, a write happens once however often the agent is replayed. Inside a step it
        belongs to that step, and is withdrawn if the step has to run again.
        """
        expect("An artifact's name", name, str)
        if not (name and parts):
            raise Misuse('`emit` takes a name and then content, as in `emit("answer", "Hello")`.')
        expect("`append`", append, bool)
        expect("`last`", last, bool)
        expect("`description`", description, str, or_none=True)
        expect("`metadata`", metadata, dict, or_none=True)
        artifact = {
            "artifactId": name,
            "name": name,
            "description": description,
            "parts": [part_to_wire(part) for part in parts],
            "metadata": metadata,
        }
        await self._output(
            "emit", chunk={"artifact": artifact, "append": append, "lastChunk": last}
        )

    async def status(self, message: Content | Message) -> None:
        """Tell the client how the work is going. The message enters the task's history."""
        await self._output("status", message=message_to_wire(message))

    async def set_metadata(self, key: str, value: object) -> None:
        """Set one key of the task's metadata."""
        expect("A key of the metadata", key, str)
        await self._output("metadata", key=key, value=value)

    def from_thread(self, call: Coroutine[Any, Any, T]) -> T:
        """Await from a blocking step, as in `task.from_thread(task.emit("log", line))`.

        Output raises `asyncio.CancelledError` once the step has been stopped.
        """
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            call.close()
            raise Misuse("`from_thread` is for blocking steps. In async code, use `await`.")
        try:
            return asyncio.run_coroutine_threadsafe(call, self._replay.loop).result()
        except concurrent.futures.CancelledError:
            # Unlike asyncio's, that is an `Exception`, which the step might swallow.
            raise asyncio.CancelledError from None

    async def _try(self, step: Step, this: Try, body: partial[Any]) -> None:
        await outwait(self.id, this.key)
        running = start(step, this, body)
        try:
            self._replay.outbox.put(await asyncio.shield(running))
        except asyncio.CancelledError:
            # The agent goes on at once, as it will on a replay, while the body tidies up.
            this.is_stopped = True
            running.cancel()
            raise

    async def _wait(self, name: str, kind: str, **details: object) -> Any:
        self._check_outside_steps(name)
        with self._replay.operation(name, kind, **details) as operation:
            return (await self._replay.news(operation))["outcome"]

    async def _output(self, kind: str, **fields: object) -> None:
        self._replay.check_running()
        this = current.get()
        if this and this.is_stopped:
            raise asyncio.CancelledError
        if this and this.is_over:
            raise Misuse(f"The step {this.key[0]!r} wrote after it had ended.")
        try:
            line = encode({kind: {"step": this and this.key, **fields}})
        except ValueError as problem:
            raise Misuse(f"The agent's output {problem}") from problem
        await self._replay.write(line, in_step=this is not None)

    def _answer(self, name: str, outcome: Any) -> Message:
        answer = self._read(name, outcome, "answer")
        return Message.from_wire(answer["message"], answer["request"])

    def _read(self, name: str, outcome: Any, expected: str) -> Any:
        if isinstance(outcome, dict) and expected in outcome:
            return outcome[expected]
        if isinstance(outcome, dict) and "error" in outcome:
            raise from_wire(outcome["error"])
        # The agent must not catch this: going on would take another path than the journal's.
        mismatch = Fail(
            f"What was saved for {name!r} does not fit what the agent expects there. "
            f"The task began under version {self.agent_version} of the agent."
        )
        self._replay.fail(mismatch)
        raise asyncio.CancelledError

    def _check_outside_steps(self, name: str) -> None:
        if outer := current.get():
            raise Misuse(
                f"{name!r} was called inside the step {outer.key[0]!r}. "
                "Steps, questions and waits do not nest."
            )

    def _this_try(self, wanted: str) -> Try:
        if this := current.get():
            return this
        raise Misuse(f"`task.{wanted}` belongs to a step, so read it inside the step's body.")
