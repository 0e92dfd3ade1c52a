"""What the helpers of one test share: its server, its clock and its crashes."""

import math
import time
import uuid

from .._checks import to_seconds
from .._content import Content, Message, message_to_wire
from .._wire import Duration, Json
from ._crashes import Crashes, Plan
from ._errors import Held, Stuck
from ._server import Server


class Stage:
    """Sends messages, and waits for the tasks to come to rest."""

    def __init__(self, server: Server, crashes: Crashes, patience: float) -> None:
        self.server, self.crashes = server, crashes
        self._patience = patience
        self._held: set[str] = set()
        self._last_details: dict[str, Json | None] = {}

    def deliver(self, message: Content | Message, plan: Plan | None = None, **ids: object) -> str:
        """Send a message as a client does, and return the id of the task that took it."""
        id = str(uuid.uuid4())
        if plan:
            self.crashes.plans[id] = plan
        wire = message_to_wire(message) | ids | {"messageId": id, "role": "ROLE_USER"}
        body = {"message": wire, "configuration": {"returnImmediately": True}}
        task_id: str = self.server.request("/message:send", body)["task"]["id"]
        return task_id

    def detail(self, id: str) -> Json:
        """Return what the admin API says about a task."""
        return self._last_details.get(id) or self.server.request(f"/admin/tasks/{id}/full")

    def keep(self, id: str) -> None:
        """Note that the test may read this task after the server has stopped."""
        self._last_details.setdefault(id, None)

    def save_details(self) -> None:
        self._last_details = {id: self.detail(id) for id in self._last_details}

    def leap(self, duration: Duration) -> None:
        """Move the clock on at once, and leave it running."""
        self.server.order({"leap": {"span": _millis(duration)}})

    def wait_for_timer(self, id: str) -> None:
        """Return once the task has a timer or stops running. A leap would miss a later timer."""
        __tracebackhide__ = True
        deadline = time.monotonic() + self._patience
        while (detail := self.detail(id))["activity"]["kind"] in ("queued", "running"):
            waits = (item for item in detail["timeline"] if item.get("outcome") == "open")
            if any("until" in wait for wait in waits):
                return
            if time.monotonic() > deadline:
                raise Stuck(f"The task has set no timer to skip. {self._describe([id])}")
            time.sleep(0.005)

    def settle(self, skip: Duration = 0) -> None:
        """Skip this much time, and return once every task has ended or waits."""
        __tracebackhide__ = True
        order = {"skip": {"span": _millis(skip), "patience": _millis(self._patience)}}
        standing = self.server.order(order, self._patience)
        known, self._held = self._held, set(standing["held"])
        if newly_held := sorted(self._held - known):
            raise Held(self._describe(newly_held))
        if not standing["is_at_rest"]:
            doing = self._describe(standing["busy"]) or "There were more timers to end."
            raise Stuck(
                f"The agent did not end or come to a wait within {self._patience:g} seconds. "
                f"{doing} If it only needs longer, pass `patience` to `serve`."
            )

    def _describe(self, ids: list[str]) -> str:
        return " ".join(f"Task {id}: {self.detail(id)['activity']['text']}" for id in ids[:5])


def _millis(duration: Duration) -> int:
    return math.ceil(round(to_seconds("The time", duration) * 1000, 3))
