"""Crashes a worker just after a step's outcome is saved, and before the agent has seen it.

The crash cuts the attempt's connection. The server sees a dead worker, and the agent loses all its
local variables and running steps. The process itself lives on, as it is the test's own.
"""

import enum
import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from .._app import UNDER_TEST
from .._connection import AsgiEvent, Receive, Send
from .._wire import Json, Key, key_of
from ._worker import App


class _EveryStep(enum.Enum):
    EVERY_STEP = enum.auto()


EVERY_STEP: Final = _EveryStep.EVERY_STEP
"""As `crash_after`, this crashes the worker after each step in turn."""

CrashAfter: TypeAlias = str | Collection[str] | _EveryStep


@dataclass
class Plan:
    """The steps after which a task and its descendants crash."""

    names: frozenset[str] | _EveryStep
    seen: set[str] = field(default_factory=set)
    """The names of the steps that have ended."""

    @classmethod
    def of(cls, crash_after: CrashAfter) -> "Plan":
        if isinstance(crash_after, _EveryStep):
            return cls(crash_after)
        return cls(frozenset([crash_after] if isinstance(crash_after, str) else crash_after))

    def includes(self, name: str) -> bool:
        return isinstance(self.names, _EveryStep) or name in self.names

    def unseen(self) -> list[str]:
        return [] if isinstance(self.names, _EveryStep) else sorted(self.names - self.seen)


class Crashes:
    """The plans of one server's tasks, and the crashes that they have had."""

    def __init__(self, default: CrashAfter) -> None:
        self.default = Plan.of(default)
        self.plans: dict[str, Plan] = {}
        """Each is found by the id of its task, or at first by that of the task's message."""
        self.past: defaultdict[str, list[str]] = defaultdict(list)
        """For each task, the names of the steps that it has crashed after."""

    def wrap(self, app: App) -> App:
        async def crashing(scope: AsgiEvent, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            connection = _Connection(self, receive, send)
            await app({**scope, UNDER_TEST: True}, connection.receive, connection.send)

        return crashing

    def plan_for(self, task: Json) -> Plan:
        ids = (task["id"], task["message"]["messageId"], task.get("parent_id"))
        plan = next((self.plans[id] for id in ids if id in self.plans), self.default)
        return self.plans.setdefault(task["id"], plan)


class _Lines:
    """Cuts a body into lines as its chunks pass by."""

    def __init__(self) -> None:
        self._rest = b""

    def of(self, event: AsgiEvent) -> list[bytes]:
        *lines, self._rest = (self._rest + event.get("body", b"")).split(b"\n")
        return [line for line in lines if line]


class _Connection:
    """Stands between the server and the app for one attempt, and reads what they say."""

    def __init__(self, crashes: Crashes, receive: Receive, send: Send) -> None:
        self._crashes, self._receive, self._send = crashes, receive, send
        self._from_server, self._from_app = _Lines(), _Lines()
        self._task: Json | None = None
        self._reported: set[Key] = set()
        self._has_crashed = False

    async def receive(self) -> AsgiEvent:
        if not self._has_crashed:
            event = await self._receive()
            for line in self._from_server.of(event):
                self._read(line)
            if not self._has_crashed:
                return event
        return {"type": "http.disconnect"}

    async def send(self, event: AsgiEvent) -> None:
        if self._has_crashed:
            # The reply ends without its last line, as that of a dead process does.
            event = {**event, "body": b""}
        for line in self._from_app.of(event):
            if self._task and line.startswith((b'{"value":', b'{"error":')):
                [report] = json.loads(line).values()
                self._reported.add(key := key_of(report))
                self._crashes.plan_for(self._task).seen.add(key[0])
        await self._send(event)

    def _read(self, line: bytes) -> None:
        if self._task is None:
            self._task = json.loads(line)["task"]
            self._crashes.plan_for(self._task)
            return
        update = json.loads(line.partition(b" ")[2])
        if "outcome" not in update or (key := key_of(update)) not in self._reported:
            return
        if self._crashes.plan_for(self._task).includes(key[0]):
            self._crashes.past[self._task["id"]].append(key[0])
            self._has_crashed = True
