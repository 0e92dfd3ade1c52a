"""`a2a-sdk` 0.3, through every operation that it has, on JSON-RPC and on REST."""

from base64 import b64encode
from contextlib import AsyncExitStack
from uuid import uuid4

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.types import (
    DataPart,
    FilePart,
    FileWithBytes,
    FileWithUri,
    GetTaskPushNotificationConfigParams,
    Message,
    PushNotificationConfig,
    Role,
    Task,
    TaskArtifactUpdateEvent,
    TaskIdParams,
    TaskPushNotificationConfig,
    TaskQueryParams,
    TaskState,
    TextPart,
)

from harness import KEY, chunks


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"], ids=["jsonrpc", "rest"])
def transport(request):
    return request.param


@pytest.fixture
async def connect(transport):
    async with AsyncExitStack() as clients:

        async def connect(url, *, streaming=False, **config):
            config = ClientConfig(streaming=streaming, supported_transports=[transport], **config)
            client = await ClientFactory.connect(url, config)
            return await clients.enter_async_context(client)

        yield connect


@pytest.fixture
async def client(connect, server):
    return await connect(server.url)


@pytest.fixture
async def streamer(connect, server):
    return await connect(server.url, streaming=True)


async def events(client, *parts, **fields):
    parts = [TextPart(text=part) if isinstance(part, str) else part for part in parts]
    message = Message(message_id=str(uuid4()), role=Role.user, parts=parts, **fields)
    return [event async for event in client.send_message(message)]


async def send(client, *parts, **fields):
    """The task as the client has assembled it when the call ends."""
    task, _ = (await events(client, *parts, **fields))[-1]
    return task


def texts(holder):
    return [part.root.text for part in holder.parts]


async def test_the_card_reads_as_0_3(client):
    card = await client.get_card()
    assert card.protocol_version == "0.3.0"
    assert card.capabilities.streaming
    assert card.skills


async def test_a_key_opens_a_tenant_and_its_extended_card(connect, acme):
    with pytest.raises(A2AClientHTTPError, match="401"):
        await send(await connect(acme), "hi")

    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {KEY}"})
    client = await connect(acme, httpx_client=http)
    assert (await send(client, "hi")).status.state == TaskState.completed
    card = await client.get_card()
    assert card.description == "For callers with a key."
    required = [card.security_schemes[name].root for choice in card.security for name in choice]
    assert "http" in {scheme.type for scheme in required}


async def test_a_blocking_send_returns_every_kind_of_part_unchanged(client):
    inline = FileWithBytes(bytes=b64encode(bytes(range(256))).decode(), name="all.bin")
    linked = FileWithUri(uri="urn:isbn:0451450523", mime_type="application/pdf")
    task = await send(
        client, "héllo", FilePart(file=inline), FilePart(file=linked), DataPart(data={"n": [0.5]})
    )
    assert task.status.state == TaskState.completed
    text, first, second, data = (part.root for part in task.artifacts[0].parts)
    assert (text.text, first.file, second.file, data.data) == (
        "héllo",
        inline,
        linked,
        {"n": [0.5]},
    )


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("fail", TaskState.failed),
        ("reject", TaskState.rejected),
        ("auth", TaskState.auth_required),
    ],
)
async def test_a_task_that_does_not_complete_is_still_a_task(client, text, state):
    assert (await send(client, text)).status.state == state


async def test_a_direct_reply_is_one_message(client, streamer):
    for sender in (client, streamer):
        [reply] = await events(sender, "reply")
        assert reply.role == Role.agent
        assert not reply.task_id


async def test_the_client_assembles_a_stream_into_the_whole_task(streamer):
    seen = await events(streamer, "stream 50")
    task, last = seen[-1]
    assert (task.status.state, last.final) == (TaskState.completed, True)
    assert texts(task.artifacts[0]) == chunks(50)
    assert not any(getattr(update, "final", False) for _, update in seen[:-1])


async def test_keep_alives_disturb_neither_a_stream_nor_a_subscription(connect, server, streamer):
    sleeper = await send(await connect(server.url, polling=True), "sleep 9")
    subscription = streamer.resubscribe(TaskIdParams(id=sleeper.id))
    await anext(subscription)

    assert (await send(streamer, "sleep 6")).status.state == TaskState.completed
    task, _ = [event async for event in subscription][-1]
    assert task.status.state == TaskState.completed


async def test_an_answer_continues_the_task_that_asked(client, streamer):
    for sender in (client, streamer):
        asked = await send(sender, "ask")
        assert asked.status.state == TaskState.input_required
        assert texts(asked.status.message) == ["What is your name?"]

        done = await send(sender, "Ada", task_id=asked.id, context_id=asked.context_id)
        assert (done.id, done.status.state) == (asked.id, TaskState.completed)
        assert texts(done.artifacts[0]) == ["Hello, Ada"]


@pytest.mark.parametrize(
    ("length", "history"), [(None, ["ask", "What is your name?", "Ada"]), (1, ["Ada"])]
)
async def test_get_returns_as_much_history_as_was_asked_for(client, length, history):
    asked = await send(client, "ask")
    await send(client, "Ada", task_id=asked.id)
    task = await client.get_task(TaskQueryParams(id=asked.id, history_length=length))
    assert [texts(message)[0] for message in task.history] == history


async def test_a_subscription_follows_a_parked_task_to_its_end(client, streamer):
    asked = await send(client, "ask")
    subscription = streamer.resubscribe(TaskIdParams(id=asked.id))
    snapshot, _ = await anext(subscription)
    assert snapshot.status.state == TaskState.input_required

    await send(client, "Ada", task_id=asked.id)
    updates = [update async for _, update in subscription]
    written = [texts(u.artifact) for u in updates if isinstance(u, TaskArtifactUpdateEvent)]
    assert written == [["Hello, Ada"]]
    assert (updates[-1].status.state, updates[-1].final) == (TaskState.completed, True)


async def test_a_polling_client_gets_a_live_task_and_cancels_it(connect, server):
    client = await connect(server.url, polling=True)
    task = await send(client, "sleep 600")
    assert task.status.state in (TaskState.submitted, TaskState.working)
    assert (await client.cancel_task(TaskIdParams(id=task.id))).status.state == TaskState.canceled


async def test_each_refusal_carries_its_code(transport, client, streamer):
    done = await send(client, "hi")
    refusals = [
        (-32001, 404, lambda: client.get_task(TaskQueryParams(id="missing"))),
        (-32001, 404, lambda: send(streamer, "hi", task_id="missing")),
        (-32002, 400, lambda: client.cancel_task(TaskIdParams(id=done.id))),
        (-32004, 400, lambda: send(client, "again", task_id=done.id)),
    ]
    for code, status, call in refusals:
        with pytest.raises((A2AClientJSONRPCError, A2AClientHTTPError)) as raised:
            await call()
        if transport == "JSONRPC":
            assert raised.value.error.code == code
        else:
            assert raised.value.status_code == status


async def test_a_callback_is_set_and_read_back(connect, push_server, receiver):
    client = await connect(push_server.url)
    task = await send(client, "ask")
    config = PushNotificationConfig(id="mine", url=receiver.url)
    created = await client.set_task_callback(
        TaskPushNotificationConfig(task_id=task.id, push_notification_config=config)
    )
    assert created.task_id == task.id
    assert created.push_notification_config.url == receiver.url
    assert created == await client.get_task_callback(
        GetTaskPushNotificationConfigParams(id=task.id, push_notification_config_id="mine")
    )


async def test_a_callback_gets_whole_tasks_that_the_sdk_can_parse(connect, push_server, receiver):
    config = PushNotificationConfig(url=receiver.url, token="mine")
    sent = await send(await connect(push_server.url, push_notification_configs=[config]), "hi")

    for delivery in receiver:
        assert delivery.headers["X-A2A-Notification-Token"] == "mine"
        task = Task.model_validate(delivery.body)
        if task.status.state == TaskState.completed:
            break
    assert (task.id, texts(task.artifacts[0])) == (sent.id, ["hi"])
