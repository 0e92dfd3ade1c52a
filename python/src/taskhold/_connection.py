"""Reads the lines of one ASGI request, and writes the lines of its response."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, TypeAlias

AsgiEvent: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[AsgiEvent]]
Send: TypeAlias = Callable[[AsgiEvent], Awaitable[None]]
Header: TypeAlias = tuple[bytes, bytes]

_HEADERS = [(b"content-type", b"application/x-ndjson"), (b"x-accel-buffering", b"no")]


class Disconnected(Exception):
    """taskhold has closed the connection."""


class RequestReader:
    """Reads the request's body one line at a time."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._buffer = bytearray()
        self._has_more = True

    async def read_line(self) -> bytes | None:
        """Return the next line with its line break, or None at the end of the request."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if not self._has_more:
                return None
            searched = len(self._buffer)
            await self._receive_chunk()
        line = bytes(self._buffer[: end + 1])
        del self._buffer[: end + 1]
        return line

    async def wait_for_disconnect(self) -> None:
        """Wait until taskhold closes the connection, and then raise `Disconnected`."""
        while True:
            await self._receive_chunk()

    async def _receive_chunk(self) -> None:
        event = await self._receive()
        if event["type"] == "http.disconnect":
            raise Disconnected
        self._buffer += event.get("body", b"")
        self._has_more = event.get("more_body", False)


class ResponseWriter:
    """Writes the response. What is queued in one turn of the event loop goes out in one write."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._is_closed = False
        self._lines: list[bytes] = []
        self._after_send: list[Callable[[], object]] = []
        self._has_work = asyncio.Event()

    async def open(self, first_line: bytes = b"\n", headers: Iterable[Header] = ()) -> None:
        """Start the response.

        A first line is sent at once, because some servers and middleware do not send the headers
        until there is a body.
        """
        await self._send(
            {"type": "http.response.start", "status": 200, "headers": [*_HEADERS, *headers]}
        )
        await self._send({"type": "http.response.body", "body": first_line, "more_body": True})

    def put(self, line: bytes) -> None:
        if not self._lines:
            self._has_work.set()
        self._lines.append(line)

    def after_send(self, callback: Callable[[], object]) -> None:
        """Call a function once the lines that are queued now have been handed to the socket."""
        self._after_send.append(callback)
        self._has_work.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_work.set()

    async def send_until_closed(self) -> None:
        """Send the queued lines as they arrive, until the writer is closed."""
        more = True
        while more:
            await self._has_work.wait()
            self._has_work.clear()
            body, self._lines = b"".join(self._lines), []
            callbacks, self._after_send = self._after_send, []
            more = not self._is_closed
            await self._send({"type": "http.response.body", "body": body, "more_body": more})
            for callback in callbacks:
                callback()
