"""A task, as a test sees and drives it."""

from typing import Any, Self

from .._children import ChildResult
from .._content import Artifact, Content, Message
from .._wire import Duration, Json
from ._errors import Refused
from ._stage import Stage

# The server runs this step itself, to read the conversation.
_EARLIER_TASKS = "taskhold.earlier_tasks"


class ServedTask:
    """Its attributes are read from the server each time.

    Each method that acts on the task returns it once every task on the server has ended or waits.
    """

    id: str

    def __init__(self, stage: Stage, id: str) -> None:
        self._stage, self.id = stage, id
        stage.keep(id)

    def __repr__(self) -> str:
        return f"<task {self.id}: {self.error or self.activity}>"

    @property
    def state(self) -> str:
        """Such as "completed", "failed" or "input_required". A task that sleeps is "working"."""
        return self._result.state

    @property
    def activity(self) -> str:
        """What the task is doing, in words."""
        return str(self._detail["activity"]["text"])

    @property
    def context_id(self) -> str:
        """The id of the task's conversation."""
        return str(self._detail["contextId"])

    @property
    def question(self) -> str | None:
        """The text of the question that is open, if one is."""
        question = self._detail.get("question")
        return Message.from_wire(question).text if question else None

    @property
    def text(self) -> str:
        """The text of the artifacts, one on each line, or else that of the last status."""
        return self._result.text

    @property
    def artifacts(self) -> list[Artifact]:
        return list(self._result.artifacts)

    @property
    def history(self) -> list[Message]:
        """The messages of both sides, with the agent's questions and status messages."""
        return [Message.from_wire(it) for it in self._detail["task"].get("history", [])]

    @property
    def metadata(self) -> Json:
        return dict(self._detail["task"].get("metadata", {}))

    @property
    def error(self) -> str | None:
        """Why the task failed or was rejected, with the text that its caller is not shown."""
        for item in self._detail["timeline"]:
            if item.get("state") in ("TASK_STATE_FAILED", "TASK_STATE_REJECTED"):
                return str(item.get("text", ""))
        return None

    @property
    def steps(self) -> list[str]:
        """The name of a step for each time that its body was started, in order."""
        names = (item["name"] for item in self._detail["timeline"] if item["kind"] == "step")
        return [name for name in names if name != _EARLIER_TASKS]

    @property
    def crashes(self) -> list[str]:
        """The name of each step after which `crash_after` has crashed this task's worker."""
        return list(self._stage.crashes.past[self.id])

    @property
    def children(self) -> list["ServedTask"]:
        """The tasks that this one has started, in order."""
        pages = [self._stage.server.request(path := f"/admin/tasks/{self.id}/children")]
        while after := pages[-1]["after"]:
            pages.append(self._stage.server.request(f"{path}?after={after}"))
        return [ServedTask(self._stage, it["id"]) for page in pages for it in page["tasks"]]

    def artifact(self, name: str) -> str:
        """Return the text of the artifact of this name."""
        __tracebackhide__ = True
        texts = {artifact.name or artifact.id: artifact.text for artifact in self.artifacts}
        if name not in texts:
            raise Refused(f"{self!r} has no artifact {name!r}. It has {list(texts)}.")
        return texts[name]

    def export(self) -> Json:
        """Return what `taskhold tasks export` prints, to give to `replay`."""
        return self._stage.server.request(f"/admin/tasks/{self.id}/export")

    def answer(self, message: Content | Message) -> Self:
        """Answer the open question."""
        __tracebackhide__ = True
        if self.question is None:
            raise Refused(f"{self!r} has no open question.")
        return self.steer(message)

    def steer(self, message: Content | Message, *, wait: bool = True) -> Self:
        """Send a message to a task that has asked nothing. The agent needs `steering=True`."""
        __tracebackhide__ = True
        self._stage.deliver(message, taskId=self.id)
        return self._go_on(wait)

    def signal(self, name: str, payload: Any = None, *, wait: bool = True) -> Self:
        """Send the signal that ends a `wait_for` of this name."""
        __tracebackhide__ = True
        body = {"name": name, "payload": payload}
        self._stage.server.request(f"/admin/tasks/{self.id}/signal", body)
        return self._go_on(wait)

    def cancel(self, *, wait: bool = True) -> Self:
        """Cancel the task, and let its cancel hook run."""
        __tracebackhide__ = True
        self._stage.server.request(f"/admin/tasks/{self.id}/cancel", {})
        return self._go_on(wait)

    def skip(self, duration: Duration, *, at_once: bool = False) -> Self:
        """Move the clock on for all tasks. Each timer ends in its turn, and its work is done first.

        With `at_once`, the clock leaps as soon as the task has set a timer, even if a step is
        running. That ends a timeout around the step.
        """
        __tracebackhide__ = True
        if at_once:
            self._stage.wait_for_timer(self.id)
            self._stage.leap(duration)
        else:
            self._stage.settle(duration)
        return self.wait()

    def wait(self) -> Self:
        """Return once every task has ended or waits. This is for use after `wait=False`."""
        __tracebackhide__ = True
        self._stage.settle()
        crashes = self._stage.crashes
        plan = crashes.plans.get(self.id, crashes.default)
        # A name that is misspelled would otherwise give a test that passes without a crash.
        if plan is not crashes.default and plan.unseen() and self.state == "completed":
            raise Refused(
                f"`crash_after` names {plan.unseen()}, but the task ran only {sorted(plan.seen)}."
            )
        return self

    def _go_on(self, wait: bool) -> Self:
        __tracebackhide__ = True
        if wait:
            return self.wait()
        self._stage.leap(0)
        return self

    @property
    def _detail(self) -> Json:
        return self._stage.detail(self.id)

    @property
    def _result(self) -> ChildResult:
        return ChildResult.from_wire(self._detail["task"])
