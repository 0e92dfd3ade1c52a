"""Keeps a request going after its first line: reads taskhold's lines, and sends heartbeats."""

import asyncio
from contextlib import suppress
from typing import Protocol

from ._connection import Disconnected, RequestReader, ResponseWriter
from ._errors import log
from ._signature import RequestRefused, Verifier

# After the first number of heartbeats without a line from taskhold, an attempt ends as soon as the
# agent needs one. After the second, taskhold is assumed to be gone and the attempt ends at once.
_MISSED_HEARTBEATS_BEFORE_IDLE = 2
_MISSED_HEARTBEATS_BEFORE_STOP = 12


class Recipient(Protocol):
    """What the lines of a request are for: one attempt, or those of a shared connection."""

    log_name: str

    def receive(self, line: bytes) -> None:
        """Act on a line from taskhold."""

    def end_request(self) -> None:
        """Note that no more lines will come."""

    def set_silent(self, is_silent: bool) -> None:
        """Note whether taskhold has been silent for so long that no more lines may come."""

    def abort(self) -> None:
        """Stop at once, and close the response. A second call does nothing."""


class Exchange:
    """Serves one request from taskhold, from its second line to the end of the response."""

    def __init__(
        self,
        reader: RequestReader,
        verifier: Verifier,
        response: ResponseWriter,
        recipient: Recipient,
        heartbeat_seconds: float,
    ) -> None:
        self.has_read_a_line = False
        self._reader = reader
        self._verifier = verifier
        self._response = response
        self._recipient = recipient
        self._heartbeat_seconds = heartbeat_seconds
        self._loop = asyncio.get_running_loop()
        self._missed_heartbeats: int | None = 0
        """This is None once the request has ended, because no more lines are expected then."""

    async def run(self) -> None:
        reading = asyncio.create_task(self._read_lines())
        self._heartbeat_timer = self._loop.call_later(self._heartbeat_seconds, self._on_heartbeat)
        try:
            # Some ASGI servers raise OSError when the other side has disconnected.
            with suppress(OSError):
                await self._response.send_until_closed()
        finally:
            self._recipient.abort()
            self._heartbeat_timer.cancel()
            reading.cancel()

    async def _read_lines(self) -> None:
        try:
            while (line := await self._reader.read_line()) is not None:
                self._missed_heartbeats = 0
                if not line.isspace():
                    self._recipient.receive(self._verifier.verify_next(line))
                    self.has_read_a_line = True
            self._missed_heartbeats = None
            self._recipient.end_request()
            await self._reader.wait_for_disconnect()
        except Disconnected:
            pass
        except RequestRefused as refusal:
            log.warning("%s was stopped. %s", self._recipient.log_name, refusal)
        finally:
            self._recipient.abort()

    def _on_heartbeat(self) -> None:
        """Send a heartbeat, and check how long taskhold has been silent.

        Silence is counted in heartbeats rather than in seconds, so that a blocked event loop is not
        mistaken for a silent server.
        """
        self._response.put(b"\n")
        self._heartbeat_timer = self._loop.call_later(self._heartbeat_seconds, self._on_heartbeat)
        if self._missed_heartbeats is None:
            return
        self._missed_heartbeats += 1
        if self._missed_heartbeats > _MISSED_HEARTBEATS_BEFORE_STOP:
            log.warning("%s was stopped, as taskhold has fallen silent.", self._recipient.log_name)
            self._recipient.abort()
        else:
            self._recipient.set_silent(self._missed_heartbeats > _MISSED_HEARTBEATS_BEFORE_IDLE)
