"""A call, from how the agent's code makes it to how it ended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._errors import Misuse
from ._matching import Call, Kind
from ._step import Body, StepAttempt
from ._wire import Json, encode

_KIND_BY_METHOD: dict[str, Kind] = {
    "step": "step",
    "earlier_tasks": "step",
    "ask": "question",
    "require_auth": "question",
    "sleep": "timer",
    "wait_for": "signal",
    "get_state": "state",
    "set_state": "state",
    "messages": "messages",
    "start": "child",
    "result": "child_end",
}


@dataclass(slots=True)
class CallSpec:
    """A call as the agent's code makes it, before it is matched to the journal."""

    name: str
    method: str
    """The name of the `Task` method that was called. The protocol uses the same name."""
    details: Json
    input: str | None = None
    was: str | None = None
    added: bool = False
    body: str | None = None
    """The hash of a step's function."""

    @property
    def kind(self) -> Kind:
        return _KIND_BY_METHOD[self.method]

    @property
    def is_repeatable(self) -> bool:
        """Whether this is a step whose body may run more than once."""
        return self.method == "step" and not self.details.get("at_most_once")

    def begin_line(self, call: Call, is_started: bool) -> bytes:
        """Return the line that tells taskhold of this call."""
        details = self.details
        if self.method == "wait_for" and self.was:
            details = details | {"alias": self.was if call.key[0] == self.name else self.name}
        begin: Json = {"key": call.key, "as": {self.method: details}}
        if call.input is not None:
            begin["input"], begin["nth"] = call.input, call.nth
        if self.body:
            begin["body"] = self.body
        if self.added:
            begin["added"] = True
        if is_started:
            begin["started"] = True
        return encode_or_misuse({"begin": begin}, self.name, is_plain=self.method == "step")


@dataclass(slots=True)
class Ended:
    """How a call ended."""

    call: Call
    outcome: Any
    """The outcome, as taskhold sent it."""
    is_replayed: bool
    """Whether an earlier attempt, which may have run other code, got this outcome."""


@dataclass(slots=True, eq=False)
class OpenCall:
    """A step or a wait that the agent is awaiting."""

    spec: CallSpec
    call: Call
    is_saved: bool
    made_at: float
    on_end: Callable[[Ended], object]
    body: Body | None = None
    begin_line: bytes = b""
    has_begun: bool = False
    is_eager: bool = False
    """Whether the first attempt at its body starts with no order."""
    attempt: StepAttempt | None = None
    """The attempt at its body that is running."""


def encode_or_misuse(line: Json, name: str, *, is_plain: bool = False) -> bytes:
    try:
        return encode(line, is_plain=is_plain)
    except ValueError as problem:
        raise Misuse(f"What was given for {name!r} {problem}") from problem
