"""One attempt: the agent, and beside it what keeps it in touch with taskhold."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ._content import Content, Message, message_to_wire
from ._errors import Misuse, caught, log, to_wire
from ._link import HungUp, Inbox, Outbox, Send
from ._replay import Replay
from ._signature import Refusal, Verifier
from ._wire import Json, encode

# In heartbeats: when to stop counting on news, and when to give taskhold up for dead.
_DEAF_AFTER = 2
_DEAD_AFTER = 12

# The loop keeps no task alive by itself, and a canceled agent may take a while to tidy up.
_tasks: set[asyncio.Task[None]] = set()


class Attempt:
    """Runs from a request's first line to the end of its reply."""

    def __init__(self, first_line: Json, inbox: Inbox, verifier: Verifier) -> None:
        self.replay = Replay(first_line, Outbox())
        self._name = f"Task {first_line['task']['id']}"
        self._heartbeat: float = first_line["heartbeat"]
        self._inbox = inbox
        self._verifier = verifier
        self._silent_beats: int | None = 0
        """None once the request has ended, after which silence is as it should be."""

    async def run(
        self, work: Callable[[], Awaitable[Content | Message | None]], send: Send
    ) -> None:
        outbox = self.replay.outbox
        await outbox.open(send)
        self.replay.root = self.replay.branches.start(self._conclude(work))
        _tasks.add(self.replay.root)
        self.replay.root.add_done_callback(_tasks.discard)
        listener = asyncio.create_task(self._listen())
        self._timer = self.replay.loop.call_later(self._heartbeat, self._beat)
        try:
            # This is how some servers say that the other side has hung up.
            with suppress(OSError):
                await outbox.write(send)
        finally:
            self.replay.end()
            self._timer.cancel()
            listener.cancel()

    async def _conclude(self, work: Callable[[], Awaitable[Content | Message | None]]) -> None:
        try:
            last_line = _completion(await work())
        except BaseException as exception:
            if self.replay.outbox.is_closed and isinstance(exception, asyncio.CancelledError):
                raise
            last_line = encode({"fail": to_wire(caught(exception, self._name))})
        self.replay.end(last_line)

    async def _listen(self) -> None:
        try:
            while (line := await self._inbox.line()) is not None:
                self._silent_beats = 0
                if line.strip():
                    self.replay.hear(json.loads(self._verifier.later(line)))
            self._silent_beats = None
            self.replay.set_deaf(True)
            await self._inbox.hang_up()
        except HungUp:
            pass
        except Refusal as refusal:
            log.warning("%s was stopped. %s", self._name, refusal)
        finally:
            self.replay.end()

    def _beat(self) -> None:
        """Counts beats and not seconds, so that a blocked loop does not look like silence."""
        self.replay.outbox.put(b"\n")
        self._timer = self.replay.loop.call_later(self._heartbeat, self._beat)
        if self._silent_beats is None:
            return
        self._silent_beats += 1
        if self._silent_beats > _DEAD_AFTER:
            log.warning("%s was stopped, as taskhold has fallen silent.", self._name)
            self.replay.end()
        else:
            self.replay.set_deaf(self._silent_beats > _DEAF_AFTER)


def _completion(last_word: Content | Message | None) -> bytes:
    message = None if last_word is None else message_to_wire(last_word)
    try:
        return encode({"complete": {"message": message}})
    except ValueError as problem:
        raise Misuse(f"What the agent returned {problem}") from problem
