"""The `Task` class, through which an agent runs steps, waits and writes output."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from ._calls import CallSpec
from ._checks import check_type, to_seconds, to_seconds_or_none
from ._children import ChildCalls
from ._content import Content, Message, message_to_wire, part_to_wire
from ._conversation import ConversationCalls
from ._errors import Misuse
from ._fingerprint import Fingerprinter
from ._nesting import nesting_body
from ._run import Run
from ._step import current_attempt
from ._task_steps import StepCalls
from ._wire import Duration, Json, encode

T = TypeVar("T")


class Task(StepCalls, ConversationCalls, ChildCalls):
    """The task that an agent is running. The agent's function gets it as its only argument."""

    preamble: list[Message]
    """Earlier turns that the client sent with its message, if its protocol allows that."""
    agent_version: str
    """The version of the agent under which the task began."""

    def __init__(
        self, task: Json, traceparent: str | None, run: Run, fingerprinter: Fingerprinter
    ) -> None:
        super().__init__(task, traceparent, run, fingerprinter)
        self.preamble = [Message.from_wire(message) for message in task.get("preamble", [])]
        self.agent_version = task["agent_version"]

    @overload
    async def ask(
        self, name: str, question: Content | Message, *, was: str | None = None, added: bool = False
    ) -> Message: ...

    @overload
    async def ask(
        self,
        name: str,
        question: Content | Message,
        *,
        timeout: Duration | None,
        was: str | None = None,
        added: bool = False,
    ) -> Message | None: ...

    async def ask(
        self,
        name: str,
        question: Content | Message,
        *,
        timeout: Duration | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> Message | None:
        """Move the task to input required, and return the answer, or None after `timeout`.

        The client sees the question once no step is running. Questions from several branches take
        turns. A saved answer is used only for a question with the same content, so a reworded
        question is asked again. In this and the other waits, `was` and `added` mean the same as in
        `Step`.
        """
        wire_message = message_to_wire(question)
        details = {"message": wire_message, "timeout": to_seconds_or_none("`timeout`", timeout)}
        input = self._fingerprinter.of_values("ask", wire_message["parts"])
        answer = await self._wait(CallSpec(name, "ask", details, input, was, added), "answer")
        return answer and Message.from_wire(answer["message"], answer["request"])

    async def require_auth(
        self, name: str, prompt: Content | Message, *, was: str | None = None, added: bool = False
    ) -> Message:
        """Move the task to auth required, and return the client's next message."""
        wire_message = message_to_wire(prompt)
        input = self._fingerprinter.of_values("require_auth", wire_message["parts"])
        spec = CallSpec(name, "require_auth", {"message": wire_message}, input, was, added)
        answer = await self._wait(spec, "answer")
        return Message.from_wire(answer["message"], answer["request"])

    async def sleep(
        self, name: str, duration: Duration, *, was: str | None = None, added: bool = False
    ) -> None:
        """Sleep on a timer that survives restarts."""
        length = to_seconds("A sleep", duration)
        input = self._fingerprinter.of_values(length)
        await self._wait(CallSpec(name, "sleep", {"seconds": length}, input, was, added), "elapsed")

    async def wait_for(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> Any:
        """Return the payload of the next signal of this name, or None after `timeout`."""
        details = {"timeout": to_seconds_or_none("`timeout`", timeout)}
        return await self._wait(CallSpec(name, "wait_for", details, None, was, added), "signal")

    async def emit(
        self,
        name: str,
        *parts: Content,
        append: bool = False,
        last: bool = False,
        description: str | None = None,
        metadata: Json | None = None,
    ) -> None:
        """Write the artifact of this name, or `append` to it. Set `last` on its final chunk.

        Outside a step, a write happens once however often the agent is replayed. Inside a step, the
        write belongs to that step, and is withdrawn if the step has to run again.
        """
        check_type("An artifact's name", name, str)
        if not (name and parts):
            raise Misuse('`emit` takes a name and then content, as in `emit("answer", "Hello")`.')
        check_type("`append`", append, bool)
        check_type("`last`", last, bool)
        artifact: Json = {"artifactId": name, "name": name, "parts": [*map(part_to_wire, parts)]}
        if description is not None:
            check_type("`description`", description, str)
            artifact["description"] = description
        if metadata is not None:
            check_type("`metadata`", metadata, dict)
            artifact["metadata"] = metadata
        chunk: Json = {"artifact": artifact, "append": append}
        if last:
            chunk["lastChunk"] = True
        is_text = len(parts) == 1 and type(parts[0]) is str and metadata is None
        await self._output("emit", {"chunk": chunk}, is_plain=is_text)

    async def status(self, message: Content | Message) -> None:
        """Tell the client how the work is going. The message enters the task's history."""
        await self._output("status", {"message": message_to_wire(message)})

    async def set_metadata(self, key: str, value: object) -> None:
        """Set one key of the task's metadata."""
        check_type("A key of the metadata", key, str)
        await self._output("metadata", {"key": key, "value": value})

    def from_thread(self, call: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine from a step's thread, as in `task.from_thread(task.emit("log", line))`.

        Once the step has been stopped, writing output raises `asyncio.CancelledError`.
        """
        is_async = False
        with suppress(RuntimeError):
            is_async = bool(asyncio.get_running_loop())
        if is_async or not current_attempt.get():
            call.close()
            raise Misuse("`from_thread` is for blocking steps. In async code, use `await`.")
        try:
            return asyncio.run_coroutine_threadsafe(call, self._run.scheduler.real_loop).result()
        except concurrent.futures.CancelledError:
            # This CancelledError is an `Exception`, which the body might catch by accident.
            # asyncio's is not, so that one is raised instead.
            raise asyncio.CancelledError from None

    async def _output(self, kind: str, fields: Json, *, is_plain: bool = False) -> None:
        if attempt := current_attempt.get():
            self._run.check_running()
            if (outer := nesting_body()) and not (attempt := await outer.writing_segment()):
                return
            if attempt.is_stopped:
                raise asyncio.CancelledError
            if attempt.is_over:
                raise Misuse(f"The step {attempt.call.key[0]!r} wrote after it had ended.")
            fields["step"] = attempt.call.key
        try:
            line = encode({kind: fields}, is_plain=is_plain)
        except ValueError as problem:
            raise Misuse(f"The agent's output {problem}") from problem
        if attempt:
            self._run.writer.put(line)
            await self._run.writer.wait_for_space()
        else:
            await self._run.write(line)


current_task: ContextVar[Task] = ContextVar("task")


def current() -> Task:
    """Return the task that this code is running for. Use it in a tool, a node or a helper."""
    if (task := current_task.get(None)) is None:
        raise Misuse("`taskhold.current()` was called outside an agent's task.")
    return task
