"""Does what a scenario's caller does, and checks what it sees.

A caller is a generator, so that one thread can play all the scenarios at once. It yields None while
it waits for something to show, and the name of a kill when it is ready for that kill.
"""

import json
import time
import uuid
from collections.abc import Iterator

from harness import PATIENCE
from rig import WAITING, Task, text_of
from stages import Stage

# The cancel hook runs after a task is canceled, so that state is not the last thing to happen.
FINAL_STATES = {"completed", "failed", "rejected"}


class Caller:
    def __init__(self, stage: Stage):
        self.stage, self.context_id, self.task_id = stage, str(uuid.uuid4()), ""

    @property
    def task(self) -> Task:
        return Task(self.stage.node, self.task_id)

    def play(self, actions: list[dict]) -> Iterator[str | None]:
        for action in actions:
            match action:
                case {"send": program}:
                    sent = self.stage.node.send(json.dumps(program), contextId=self.context_id)
                    self.task_id = sent.id
                case {"reply": text}:
                    self.stage.node.send(text, taskId=self.task_id)
                case {"signal": name, "payload": payload}:
                    body = {"name": name, "payload": payload}
                    self.stage.node.admin(f"tasks/{self.task_id}/signal", body)
                case {"cancel": True}:
                    self.task.cancel()
                case {"open": name}:
                    (self.stage.home / f"{self.task_id}.{name}").touch()
                case {"kill": whom}:
                    yield whom
                case {"see": expected}:
                    yield from self.see(expected)
                case _:
                    raise ValueError(f"there is no action {action}")

    def see(self, expected: dict) -> Iterator[None]:
        if "ran" in expected:
            expected = expected | {"ran": sorted(expected["ran"])}
        deadline = time.monotonic() + 3 * PATIENCE
        while True:
            view = self.view("activity" in expected)
            seen = {key: view[key] for key in expected}
            if seen == expected:
                return
            can_change = view["state"] not in FINAL_STATES and time.monotonic() < deadline
            assert can_change, f"expected {expected}, but saw {view}"
            yield

    def view(self, with_activity: bool) -> dict:
        task = self.task.get()
        notes = self.stage.home / f"{self.task_id}.notes"
        lines = notes.read_text().splitlines() if notes.exists() else []
        runs = [line.partition(" ") for line in lines]
        said = [text_of(it) for it in task["history"] if it["role"] == "ROLE_AGENT"]
        return {
            "state": task["status"]["state"].removeprefix("TASK_STATE_").lower(),
            "text": text_of(task["status"].get("message", {})),
            "said": [text for text in said if not text.startswith(WAITING)],
            "artifacts": {it["artifactId"]: text_of(it) for it in task.get("artifacts", [])},
            "metadata": task.get("metadata", {}),
            "ran": sorted(name for name, _, _ in runs),
            "keys": len({key for _, _, key in runs if key}),
            "activity": self.task.activity()["kind"] if with_activity else None,
        }
