"""The attempts of a shared connection, each of which is known by a number."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

from ._attempt import RunAttempt
from ._connection import Header, ResponseWriter
from ._errors import log
from ._wire import Json
from ._writer import AttemptWriter

_RANDOM_ID = secrets.token_hex(8).encode()
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][]')

Item: TypeAlias = Json | str


def process_header() -> Header:
    """Return the header that tells this process from any other, also from one that it forks."""
    return b"taskhold-process", b"%s-%d" % (_RANDOM_ID, os.getpid())


class SharedAttempts:
    """Starts the attempts of one connection, and passes each of them its own lines."""

    log_name = "A shared connection"

    def __init__(
        self, response: ResponseWriter, start: Callable[[Json, AttemptWriter], RunAttempt]
    ) -> None:
        self._response = response
        self._start = start
        self._attempts: dict[int, RunAttempt] = {}
        self._has_request_ended = False

    def receive(self, line: bytes) -> None:
        for number, item in _parse_items(line):
            try:
                if isinstance(item, Exception):
                    raise item
                self._receive_item(number, item)
            except Exception:
                log.exception("An attempt was stopped, as a line from taskhold could not be used.")
                if attempt := self._attempts.get(number):
                    attempt.run.end()
                else:
                    self._response.put(b"%d \n" % number)

    def _receive_item(self, number: int, item: Item) -> None:
        if attempt := self._attempts.get(number):
            if isinstance(item, dict):
                attempt.act_on(item)
            elif item == "end":
                attempt.end_request()
            elif item == "drop":
                attempt.abort()
        elif isinstance(item, dict) and "task" in item:
            writer = AttemptWriter(self._response, partial(self._forget, number), b"%d " % number)
            self._attempts[number] = self._start(item, writer)

    def _forget(self, number: int) -> None:
        del self._attempts[number]
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._has_request_ended and not self._attempts:
            self._response.close()

    def end_request(self) -> None:
        self._has_request_ended = True
        for attempt in self._attempts.values():
            attempt.end_request()
        self._close_if_done()

    def set_silent(self, is_silent: bool) -> None:
        for attempt in self._attempts.values():
            attempt.set_silent(is_silent)

    def abort(self) -> None:
        for attempt in [*self._attempts.values()]:
            attempt.abort()
        self._response.close()


def _parse_items(line: bytes) -> list[tuple[int, Item | Exception]]:
    """Return the numbers and the items of a line, with an exception for an unreadable item.

    Python refuses some valid JSON, such as a signal with a number of 5,000 digits. That must not
    stop the other attempts in the line.
    """
    try:
        items: list[tuple[int, Item | Exception]] = json.loads(line)
    except (ValueError, RecursionError):
        items = []
        for pair in _inner_lists(line):
            try:
                items.append(json.loads(pair))
            except (ValueError, RecursionError) as problem:
                items.append((int(pair[1 : pair.index(b",")]), problem))
    return items


def _inner_lists(line: bytes) -> Iterator[bytes]:
    """Yield the text of each member of a JSON list of lists."""
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(line):
        if token[0] == b"[":
            depth += 1
            start = token.start() if depth == 2 else start
        elif token[0] == b"]":
            depth -= 1
            if depth == 1:
                yield line[start : token.end()]
