"""`a2a-sdk` 1.x, the official Python client, through every task operation on every binding."""

from uuid import uuid4

import pytest
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Part,
    Role,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import (
    InvalidParamsError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from google.protobuf.json_format import ParseDict

from calls import events, send, start, streamed_texts, texts
from harness import chunks


async def test_a_blocking_send_returns_every_kind_of_part_unchanged(client):
    parts = [
        Part(text="héllo", metadata={"lang": "fr"}),
        Part(raw=bytes(range(256)), filename="all.bin", media_type="application/octet-stream"),
        Part(url="urn:isbn:0451450523", media_type="application/pdf"),
        ParseDict({"data": {"list": [1, 0.5, None, True]}}, Part()),
    ]
    task = await send(client, *parts)
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert [(artifact.name, list(artifact.parts)) for artifact in task.artifacts] == [
        ("echo", parts)
    ]


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("fail", TaskState.TASK_STATE_FAILED),
        ("panic", TaskState.TASK_STATE_FAILED),
        ("reject", TaskState.TASK_STATE_REJECTED),
        ("auth", TaskState.TASK_STATE_AUTH_REQUIRED),
    ],
)
async def test_a_task_that_does_not_complete_is_still_a_task(client, text, state):
    assert (await send(client, text)).status.state == state


async def test_a_direct_reply_is_one_message_and_no_task(client, streamer):
    for sender in (client, streamer):
        [reply] = await events(sender, "reply")
        assert reply.message.role == Role.ROLE_AGENT
        assert reply.message.context_id
        assert not reply.message.task_id


async def test_a_stream_opens_with_the_task_and_carries_each_chunk_once(streamer):
    seen = await events(streamer, "stream 50")
    assert seen[0].HasField("task")
    assert streamed_texts(seen) == chunks(50)
    assert seen[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED


async def test_a_quiet_stream_outlasts_the_clients_five_second_timeout(streamer):
    seen = await events(streamer, "sleep 6")
    assert seen[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED


async def test_an_answer_continues_the_task_that_asked(client):
    asked = await send(client, "ask")
    assert asked.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert texts(asked.status.message) == ["What is your name?"]

    done = await send(client, "Ada", task_id=asked.id, context_id=asked.context_id)
    assert (done.id, done.status.state) == (asked.id, TaskState.TASK_STATE_COMPLETED)
    assert texts(done.artifacts[0]) == ["Hello, Ada"]


async def test_a_stream_closes_at_a_question_and_the_answer_opens_another(streamer):
    asked = (await events(streamer, "ask"))[-1].status_update
    assert asked.status.state == TaskState.TASK_STATE_INPUT_REQUIRED

    seen = await events(streamer, "Ada", task_id=asked.task_id)
    assert streamed_texts(seen) == ["Hello, Ada"]
    assert seen[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED


@pytest.mark.parametrize(
    ("length", "history"),
    [(None, ["ask", "What is your name?", "Ada"]), (1, ["Ada"]), (0, [])],
)
async def test_get_returns_as_much_history_as_was_asked_for(client, length, history):
    asked = await send(client, "ask")
    await send(client, "Ada", task_id=asked.id)
    task = await client.get_task(GetTaskRequest(id=asked.id, history_length=length))
    assert [message.parts[0].text for message in task.history] == history


async def test_list_pages_through_a_context_newest_first(client):
    context = str(uuid4())
    sent = [(await send(client, "hi", context_id=context)).id for _ in range(3)]

    first = await client.list_tasks(ListTasksRequest(context_id=context, page_size=2))
    last = await client.list_tasks(
        ListTasksRequest(context_id=context, page_size=2, page_token=first.next_page_token)
    )
    assert [task.id for task in [*first.tasks, *last.tasks]] == sent[::-1]
    assert (first.total_size, last.total_size, last.next_page_token) == (3, 3, "")
    assert not first.tasks[0].artifacts


async def test_list_filters_by_state_and_time_and_can_include_artifacts(client):
    context = str(uuid4())
    done = await send(client, "hi", context_id=context)
    await send(client, "ask", context_id=context)

    query = ListTasksRequest(
        context_id=context,
        status=TaskState.TASK_STATE_COMPLETED,
        status_timestamp_after=done.status.timestamp,
        include_artifacts=True,
    )
    assert list((await client.list_tasks(query)).tasks) == [done]
    query.status_timestamp_after.seconds += 1
    assert not (await client.list_tasks(query)).tasks


async def test_a_subscription_follows_a_parked_task_to_its_end(client, streamer):
    asked = await send(client, "ask")
    subscription = streamer.subscribe(SubscribeToTaskRequest(id=asked.id))
    assert (await anext(subscription)).task == asked

    await send(client, "Ada", task_id=asked.id)
    seen = [event async for event in subscription]
    assert streamed_texts(seen) == ["Hello, Ada"]
    assert seen[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED


async def test_a_cancel_ends_the_task_and_its_subscription(client, streamer):
    task = await start(client, "sleep 600")
    subscription = streamer.subscribe(SubscribeToTaskRequest(id=task.id))
    await anext(subscription)

    canceled = await client.cancel_task(CancelTaskRequest(id=task.id))
    assert canceled.status.state == TaskState.TASK_STATE_CANCELED
    assert [event async for event in subscription][-1].status_update.status == canceled.status
    assert await client.cancel_task(CancelTaskRequest(id=task.id)) == canceled


async def test_each_refusal_raises_the_clients_own_exception(client, streamer):
    done = await send(client, "hi")
    with pytest.raises(TaskNotFoundError):
        await client.get_task(GetTaskRequest(id="missing"))
    with pytest.raises(TaskNotFoundError):
        await anext(streamer.subscribe(SubscribeToTaskRequest(id="missing")))
    with pytest.raises(TaskNotCancelableError):
        await client.cancel_task(CancelTaskRequest(id=done.id))
    with pytest.raises(UnsupportedOperationError):
        await send(client, "again", task_id=done.id)
    with pytest.raises(UnsupportedOperationError):
        await anext(streamer.subscribe(SubscribeToTaskRequest(id=done.id)))
    with pytest.raises(InvalidParamsError):
        await client.list_tasks(ListTasksRequest(page_size=101))
