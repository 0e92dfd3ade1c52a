"""`a2a-sdk` 1.x through the push config operations, and the webhooks that they bring."""

import pytest
from a2a.types import (
    DeleteTaskPushNotificationConfigRequest,
    GetTaskPushNotificationConfigRequest,
    ListTaskPushNotificationConfigsRequest,
    StreamResponse,
    TaskPushNotificationConfig,
    TaskState,
)
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import ParseDict

from calls import send


async def test_a_push_config_is_created_read_listed_and_deleted(connect, push_server, receiver):
    client = await connect(push_server.url)
    task = await send(client, "ask")
    created = await client.create_task_push_notification_config(
        TaskPushNotificationConfig(task_id=task.id, url=receiver.url)
    )
    assert (created.task_id, created.url) == (task.id, receiver.url)

    get = GetTaskPushNotificationConfigRequest(task_id=task.id, id=created.id)
    every = ListTaskPushNotificationConfigsRequest(task_id=task.id)
    assert await client.get_task_push_notification_config(get) == created
    assert list((await client.list_task_push_notification_configs(every)).configs) == [created]

    await client.delete_task_push_notification_config(
        DeleteTaskPushNotificationConfigRequest(task_id=task.id, id=created.id)
    )
    assert not (await client.list_task_push_notification_configs(every)).configs
    with pytest.raises(TaskNotFoundError):
        await client.get_task_push_notification_config(get)


async def test_an_inline_config_gets_events_that_the_sdk_can_parse(connect, push_server, receiver):
    config = TaskPushNotificationConfig(
        url=receiver.url, token="mine", authentication={"scheme": "Bearer", "credentials": "key"}
    )
    task = await send(await connect(push_server.url, push_notification_config=config), "hi")

    for delivery in receiver:
        assert delivery.headers["Authorization"] == "Bearer key"
        assert delivery.headers["X-A2A-Notification-Token"] == "mine"
        update = ParseDict(delivery.body, StreamResponse()).status_update
        if update.status.state == TaskState.TASK_STATE_COMPLETED:
            break
    assert update.task_id == task.id
