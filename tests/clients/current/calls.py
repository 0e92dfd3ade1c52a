"""Shorthand for the requests that the `a2a-sdk` 1.x tests make."""

from uuid import uuid4

from a2a.types import Message, Part, Role, SendMessageRequest


def request(*parts, configuration=None, **message):
    parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
    return SendMessageRequest(
        message=Message(message_id=str(uuid4()), role=Role.ROLE_USER, parts=parts, **message),
        configuration=configuration,
    )


async def events(client, *parts, **fields):
    return [event async for event in client.send_message(request(*parts, **fields))]


async def send(client, *parts, **fields):
    """The task that a client without streaming gets back."""
    [reply] = await events(client, *parts, **fields)
    assert reply.HasField("task")
    return reply.task


async def start(client, text):
    return await send(client, text, configuration={"return_immediately": True})


def texts(holder):
    return [part.text for part in holder.parts]


def streamed_texts(events):
    return [text for event in events for text in texts(event.artifact_update.artifact)]
