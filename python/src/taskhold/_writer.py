"""Writes the lines of one attempt to a response, which other attempts may share."""

import asyncio
from collections.abc import Callable

from ._connection import ResponseWriter
from ._wire import Key, encode

# An attempt that has written this much waits until it has been sent. So a fast writer neither fills
# the memory nor keeps the other attempts waiting for long.
_BYTES_PER_TURN = 64 << 10

# Claims are buffered for up to this long, so that they can be sent along with the next line.
_CLAIM_DELAY_SECONDS = 0.02
_CLAIMS_PER_LINE = 1000


class AttemptWriter:
    """Writes an attempt's lines, until its last."""

    def __init__(
        self, response: ResponseWriter, on_close: Callable[[], object], prefix: bytes = b""
    ) -> None:
        """On a shared connection, `prefix` says which attempt a line belongs to."""
        self.response = response
        self._on_close = on_close
        self._prefix = prefix
        self._is_closed = False
        self._loop = asyncio.get_running_loop()
        self._bytes_since_wait = 0
        self._has_space: asyncio.Event | None = None
        self._claims: list[Key] = []
        self._claim_timer: asyncio.TimerHandle | None = None

    def claim(self, key: Key) -> None:
        """Tell taskhold that the code has made a call that is already in the journal.

        A replay makes many such claims in a row, so they are batched into one line.
        """
        self._claims.append(key)
        if len(self._claims) >= _CLAIMS_PER_LINE:
            self._flush_claims()
        elif not self._claim_timer:
            self._claim_timer = self._loop.call_later(_CLAIM_DELAY_SECONDS, self._flush_claims)

    def _flush_claims(self) -> None:
        if self._claim_timer:
            self._claim_timer.cancel()
        claims, self._claims, self._claim_timer = self._claims, [], None
        self.put(encode({"claim": claims}, is_plain=True))

    def put(self, line: bytes) -> None:
        if self._claims:
            self._flush_claims()
        if not self._is_closed:
            self._bytes_since_wait += len(line)
            self.response.put(self._prefix + line)

    def close(self, last_line: bytes | None) -> None:
        """Write the attempt's last line, if there is one. A second call does nothing."""
        if self._is_closed:
            return
        if last_line:
            self.put(last_line)
        self._is_closed = True
        self._make_space()
        self._on_close()

    async def wait_for_space(self) -> None:
        if self._bytes_since_wait >= _BYTES_PER_TURN and not self._is_closed:
            if not self._has_space:
                self._has_space = asyncio.Event()
                self.response.after_send(self._make_space)
            await self._has_space.wait()

    def _make_space(self) -> None:
        if self._has_space:
            self._has_space.set()
        self._has_space, self._bytes_since_wait = None, 0
