"""`/metrics`, as Prometheus's own parser reads it."""

import asyncio
from contextlib import aclosing

import httpx
import pytest
from a2a.types import CancelTaskRequest, GetTaskRequest
from a2a.utils.errors import TaskNotFoundError
from prometheus_client.parser import text_string_to_metric_families

from calls import request, send, streamed_texts
from harness import GUARDED, KEY, LISTS_GRPC, PATIENCE, Server

ADMIN = "an-admin-key-for-the-client-tests-0123456789"


def scrape(server):
    headers = {"Authorization": f"Bearer {ADMIN}"}
    page = httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False)
    return list(text_string_to_metric_families(page.raise_for_status().text))


def series(server):
    """Each value by its name less the prefix, and then its labels' values in order of name."""
    return {
        (sample.name.removeprefix("taskhold_"), *dict(sorted(sample.labels.items())).values()): (
            sample.value
        )
        for family in scrape(server)
        for sample in family.samples
    }


async def reaches(server, expected):
    """Waits for these values, since a task's work is counted a moment after it is seen."""
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while True:
        values = series(server)
        found = {key: values.get(key) for key in expected}
        if found == expected or asyncio.get_running_loop().time() > deadline:
            assert found == expected
            return values
        await asyncio.sleep(0.05)


async def in_its_step(client):
    """Starts a task, and returns its id once it is in a step that lasts an hour."""
    async with aclosing(client.send_message(request("stream 2 3600000"))) as stream:
        task_id = (await anext(stream)).task.id
        while not streamed_texts([await anext(stream)]):
            pass
    return task_id


def test_every_metric_is_described_and_starts_at_zero(tmp_path):
    with Server(tmp_path) as server:
        families = scrape(server)

    assert {"taskhold_calls", "taskhold_step_seconds"} < {family.name for family in families}
    for family in families:
        assert family.documentation, family.name
        assert family.type in ("counter", "gauge", "histogram"), family.name
        # The scrape has a connection of its own.
        if family.name != "taskhold_open_connections":
            assert {sample.value for sample in family.samples} == {0}, family.name


async def test_the_metrics_agree_with_a_workload(connect, push_server, receiver):
    at_start = series(push_server)
    client = await connect(push_server.url)
    webhook = {"task_push_notification_config": {"url": receiver.url}}
    await send(client, "hello", configuration=webhook)
    for text in ["steps 3 40", "steps 2 40", "fail", "reject", "panic", "ask"]:
        await send(client, text)
    running = await in_its_step(await connect(push_server.url, streaming=True))
    await client.cancel_task(CancelTaskRequest(id=running))
    with pytest.raises(TaskNotFoundError):
        await client.get_task(GetTaskRequest(id="made-up"))

    not_found = ("calls_total", "GetTask", "TASK_NOT_FOUND")
    values = await reaches(
        push_server,
        {
            ("calls_total", "SendMessage", "OK"): 7,
            ("calls_total", "SendStreamingMessage", "OK"): 1,
            ("calls_total", "CancelTask", "OK"): 1,
            not_found: 1,
            ("call_seconds_count", "SendMessage"): 7,
            ("tasks_created_total",): 8,
            ("tasks_finished_total", "TASK_STATE_COMPLETED"): 3,
            ("tasks_finished_total", "TASK_STATE_FAILED"): 2,
            ("tasks_finished_total", "TASK_STATE_REJECTED"): 1,
            ("tasks_finished_total", "TASK_STATE_CANCELED"): 1,
            ("task_seconds_bucket", "+Inf"): 7,
            ("step_attempts_total", "succeeded"): 5,
            ("step_attempts_total", "interrupted"): 1,
            ("step_attempts_total", "failed"): 0,
            ("step_seconds_count",): 6,
            ("webhook_attempts_total", "delivered"): 4,
            ("webhook_seconds_count",): 4,
            ("commits_failed_total",): 0,
            ("tasks", "TASK_STATE_COMPLETED"): 3,
            ("tasks", "TASK_STATE_INPUT_REQUIRED"): 1,
            ("queued_tasks",): 0,
            ("webhooks_pending",): 0,
            ("live_actors",): 0,
            ("open_streams",): 0,
        },
    )
    assert values["step_seconds_sum",] >= 5 * 0.040
    assert values["commit_batch_size_sum",] >= values["commit_seconds_count",] >= 8 + 5
    # No step's name and nothing that a client sent has made a series.
    assert values.keys() - at_start.keys() == {not_found}


async def test_a_restart_after_kill_9_counts_the_running_tasks_as_recovered(connect, tmp_path):
    with Server(tmp_path, LISTS_GRPC) as server:
        streamer = await connect(server.url, streaming=True)
        for _ in range(2):
            await in_its_step(streamer)
        await send(await connect(server.url), "ask")
        server.kill()
        server.start()
        expected = {"tasks_recovered_total": 2, "tasks_taken_over_total": 0, "live_actors": 2}
        await reaches(server, {(name,): value for name, value in expected.items()})


async def test_calls_that_are_not_let_in_are_counted_apart(tmp_path):
    with Server(tmp_path, f'[server]\nadmin_key = "{ADMIN}"\n{GUARDED}') as server:
        for key in ["wrong", "wronger", KEY]:
            headers = {"Authorization": f"Bearer {key}", "A2A-Version": "1.0"}
            httpx.get(f"{server.url}/acme/tasks", headers=headers, trust_env=False)
        refused, served = (
            ("calls_refused_total", "UNAUTHENTICATED"),
            ("calls_total", "ListTasks", "OK"),
        )
        await reaches(server, {refused: 2, served: 1})
