"""What a framework is told of a conversation: its earlier requests and answers, and the new one."""

import base64
import json
from dataclasses import dataclass
from typing import Literal

from .._content import Artifact, Message, Part
from .._errors import Reject
from .._task import Task
from .._wire import Json

ANSWER = "answer"

# The answer's metadata holds the id of its request under this key. A position in the history would
# not do, because the history also holds approvals, and earlier turns that the client sent along.
IN_REPLY_TO = "inReplyTo"


@dataclass(frozen=True, slots=True)
class File:
    """An image or a document for the model. It has either `data` or a `url` on the web."""

    media_type: str
    name: str | None = None
    data: bytes | None = None
    url: str | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def address(self) -> str:
        """The file's `url`, or else a `data:` URL."""
        return self.url or (
            f"data:{self.media_type};base64,{base64.b64encode(self.data or b'').decode()}"
        )


@dataclass(frozen=True, slots=True)
class Utterance:
    """One message of the conversation."""

    role: Literal["user", "assistant"]
    content: list[str | File]

    @property
    def text(self) -> str:
        return "\n".join(it for it in self.content if isinstance(it, str))

    @property
    def files(self) -> list[File]:
        return [it for it in self.content if isinstance(it, File)]


async def recall(task: Task, tasks: int) -> list[Utterance]:
    """Return the conversation, oldest first. The last item is the task's own message."""
    request = _utterance(task.message)
    # A client that sends the earlier messages keeps track of the conversation itself.
    if task.preamble or not tasks:
        return [*map(_utterance, task.preamble), request]
    return [*(it for old in await task.earlier_tasks(tasks) for it in _exchange(old)), request]


def _exchange(task: Json) -> list[Utterance]:
    """Return the request and the answer of a task that completed, or the note in their place."""
    match task.get("history"), task.get("artifacts", []):
        case [{"parts": [{"metadata": {"leftOut": True}}]} as note], []:
            return [_utterance(Message.from_wire(note))]
    answers = (it for it in task.get("artifacts", []) if it["artifactId"] == ANSWER)
    if task["status"]["state"] != "TASK_STATE_COMPLETED" or not (saved := next(answers, None)):
        return []
    answer = Artifact.from_wire(saved)
    text = "".join(json.dumps(it.data) if it.text is None else it.text for it in answer.parts)
    for message in task.get("history", []):
        # Some providers refuse a conversation that has an empty message.
        if text and message["messageId"] == answer.metadata.get(IN_REPLY_TO):
            return [_utterance(Message.from_wire(message)), Utterance("assistant", [text])]
    return []


def _utterance(message: Message) -> Utterance:
    if message.role == "ROLE_USER":
        return Utterance("user", [_content(part) for part in message.parts])
    return Utterance("assistant", [message.text])


def _content(part: Part) -> str | File:
    media_type = (part.media_type or "application/octet-stream").split(";")[0].strip().lower()
    name = part.filename or "A file"
    if part.text is not None:
        return part.text
    if part.url is not None:
        # A framework might open a `file:` URL on the worker's own disk.
        if not part.url.startswith(("http://", "https://")):
            raise Reject(f"{name} cannot be given to the model: its URL is not on the web.")
        return File(media_type, part.filename, url=part.url)
    if part.raw is None:
        return json.dumps(part.data, ensure_ascii=False)
    if not (media_type.startswith("text/") or media_type == "application/json"):
        return File(media_type, part.filename, data=part.raw)
    try:
        text = part.raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Reject(f"{name} cannot be given to the model: it is not UTF-8.") from None
    return f"File {part.filename}:\n{text}" if part.filename else text
