"""Checks that lines come from the taskhold that has the secret."""

import base64
import hmac
import time
from collections.abc import Mapping, Sequence


class Refusal(Exception):
    """A request that is not served."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Verifier:
    """Checks one request: its headers when it is made, and then each line in turn."""

    def __init__(
        self, headers: Mapping[bytes, bytes], secrets: Sequence[bytes], max_age: float
    ) -> None:
        self._token = headers.get(b"webhook-id", b"")
        self._timestamp = headers.get(b"webhook-timestamp", b"")
        self._first_signature = headers.get(b"webhook-signature", b"")
        self._later_lines = 0

        signature = headers.get(b"taskhold-signature")
        if signature is None:
            raise Refusal(401, "The request is not signed. Only taskhold may call a worker.")
        for self._secret in secrets:
            if self._is_signed(signature, self._token, b""):
                break
        else:
            raise Refusal(401, "The request was signed with another secret than this worker's.")
        if abs(age := time.time() - int(self._timestamp)) > max_age:
            raise Refusal(412, f"The request is {age:.0f} seconds old. Check both clocks.")

    def first(self, line: bytes) -> bytes:
        return self._checked(self._first_signature, self._token, line)

    def later(self, signed_line: bytes) -> bytes:
        self._later_lines += 1
        signature, _, line = signed_line.partition(b" ")
        return self._checked(signature, b"%s/%d" % (self._token, self._later_lines), line)

    def _checked(self, signature: bytes, line_id: bytes, line: bytes) -> bytes:
        if not self._is_signed(signature, line_id, line):
            raise Refusal(400, "A line of the request was changed after it was signed.")
        return line

    def _is_signed(self, signature: bytes, line_id: bytes, line: bytes) -> bool:
        digest = hmac.digest(self._secret, b".".join((line_id, self._timestamp, line)), "sha256")
        return hmac.compare_digest(signature, b"v1," + base64.b64encode(digest))
