"""Tests the abilities `start`, `stay` and `share`. Each test plays the part of taskhold."""

import asyncio
import gc
import json
import weakref
from contextlib import suppress

import pytest
from test_app import SECRET, TASK, WorkerRequest, echo, must_not_run, saved
from test_changes import lines_of_kind, response_lines

import taskhold
from taskhold import Step

PERMIT = {"start": True}


async def shout(text):
    return text.upper()


def signal(name, number=0):
    return {"key": [name, number], "outcome": {"signal": number}, "at": 0}


def resting(read, *names):
    return {"resting": {"awaits": [[name, 0] for name in names], "read": read}}


async def test_a_step_starts_under_a_permit_and_otherwise_waits_for_its_order():
    async def agent(task):
        for text in "abc":
            await task.step(text, shout, text)

    exchange = WorkerRequest(agent, start=True)
    for number, text in enumerate("ab", 1):
        assert (await exchange.line())["begin"]["started"] is True
        assert (await exchange.line())["value"]["value"] == text.upper()
        exchange.send_line(number, saved(text) | (PERMIT if text == "a" else {}))
    assert "started" not in (await exchange.line())["begin"]
    exchange.write(more=False)
    assert await exchange.line() == {"idle": [["c", 0]]}


async def test_a_permit_covers_neither_a_saved_step_nor_one_that_is_at_most_once():
    async def agent(task):
        steps = ["saved", Step("once", at_most_once=True)]
        await asyncio.gather(*(task.step(it, must_not_run, task) for it in steps))

    lines = await response_lines(agent, start=True, calls=[{"key": ["saved", 0], "kind": "step"}])
    assert [it.get("started") for it in lines_of_kind("begin", lines)] == [None, None]
    assert "idle" in lines[-1]


async def test_a_permit_ends_when_the_code_comes_to_rest():
    async def late(task):
        await has_rested.wait()
        await task.step("late", must_not_run, task)

    async def agent(task):
        await asyncio.gather(task.step("first", must_not_run, task), late(task))

    has_rested = asyncio.Event()
    exchange = WorkerRequest(agent, start=True, calls=[{"key": ["first", 0], "kind": "step"}])
    await exchange.line()
    has_rested.set()
    assert "started" not in (await exchange.line())["begin"]


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_body_starts_only_once_its_line_is_sent_and_never_after_a_stop(is_stopped):
    ran, is_sending, may_send = [], asyncio.Event(), asyncio.Event()

    async def pay():
        ran.append(may_send.is_set())

    @taskhold.agent(secret=SECRET)
    async def app(task):
        try:
            await task.step("pay", pay)
        finally:
            may_send.set()

    async def slow_socket(scope, receive, send):
        async def send_slowly(event):
            if b"begin" in event.get("body", b""):
                is_sending.set()
                await may_send.wait()
            await send(event)

        await app(scope, receive, send_slowly)

    exchange = WorkerRequest(app, host=slow_socket, start=True)
    await is_sending.wait()
    if is_stopped:
        exchange.send_line(1, {"stop": True})
    else:
        for _ in range(10):
            await asyncio.sleep(0)
        may_send.set()
    assert "begin" in await exchange.line()
    assert ("stopped" if is_stopped else "value") in await exchange.line()
    assert ran == ([] if is_stopped else [True])


async def test_a_run_that_stays_rests_once_for_each_line_and_is_idle_when_the_request_ends():
    async def agent(task):
        await task.wait_for("first")
        await task.wait_for("second")

    exchange = WorkerRequest(agent, stay=True)
    assert [await exchange.line() for _ in range(2)][1] == resting(0, "first")
    exchange.write("\n")
    exchange.send_line(1, signal("first"))
    assert [await exchange.line() for _ in range(2)][1] == resting(1, "second")
    exchange.send_line(2, signal("first"))
    assert await exchange.line() == resting(2, "second")
    exchange.write(more=False)
    assert [await exchange.line() for _ in range(2)] == [{"idle": [["second", 0]]}, None]


async def test_a_request_to_rest_waits_for_the_running_body_and_ends_with_the_next_line():
    async def agent(task):
        await task.step("slow", asyncio.sleep, 0.01)
        await task.step("next", must_not_run, task)

    exchange = WorkerRequest(agent, stay=True, start=True)
    assert "begin" in await exchange.line()
    exchange.send_line(1, {"rest": True})
    assert "value" in await exchange.line()
    assert await exchange.line() == resting(1, "slow")
    exchange.send_line(2, saved("slow"))
    assert "begin" in await exchange.line()
    exchange.write(more=False)
    assert await exchange.line() == {"idle": [["next", 0]]}


async def test_a_run_stays_for_a_question_but_not_while_it_holds_a_lock():
    lock = asyncio.Lock()

    async def agent(task):
        async with lock:
            if task.id == "holder":
                await task.ask("name", "Name?")
        await task.ask("name", "Name?")

    holder = WorkerRequest(agent, stay=True, task=TASK | {"id": "holder"})
    assert [await holder.line() for _ in range(2)][1] == {"idle": [["name", 0]]}
    other = WorkerRequest(agent, stay=True)
    assert [await other.line() for _ in range(2)][1] == resting(0, "name")


async def test_resting_code_that_is_woken_from_outside_does_not_go_on():
    event = asyncio.Event()

    async def agent(task):
        async def write():
            await event.wait()
            await task.emit("log", "while parked")

        await asyncio.gather(task.wait_for("news"), write())

    exchange = WorkerRequest(agent, stay=True)
    assert [await exchange.line() for _ in range(2)][1] == resting(0, "news")
    event.set()
    assert [await exchange.line() for _ in range(2)] == [{"idle": [["news", 0]]}, None]


async def test_share_is_announced_once_the_host_has_passed_on_a_later_line():
    @taskhold.agent(secret=SECRET)
    async def app(task):
        await task.wait_for("news")

    for _ in range(2):
        assert "share" not in (await response_lines(app))[0]["abilities"]
    exchange = WorkerRequest(app)
    exchange.send_line(1, signal("news"))
    await exchange.serving
    assert "share" in (await response_lines(app))[0]["abilities"]


class SharedRequest(WorkerRequest):
    """A shared connection. Its lines are pairs of an attempt's number and a line or None."""

    def __init__(self, function, **more):
        super().__init__(function, shared=True, now=None, **more)
        self.lines_sent = 0

    def send(self, *items):
        self.lines_sent += 1
        self.send_line(self.lines_sent, items)

    def parse(self, line):
        number, _, rest = line.partition(b" ")
        return int(number), json.loads(rest) if rest else None

    async def kinds(self, count):
        """Return the number and the kind of each of the next lines."""
        lines = [await self.any_line() for _ in range(count)]
        return [(number, line and next(iter(line))) for number, line in lines]


def opening(**more):
    first = {"protocol": 1, "task": TASK, "calls": [], "journal": [], "run": [], "now": 0}
    return first | {"canceled": False, "heartbeat": 5} | more


async def test_attempts_share_a_write_and_the_reply_ends_after_the_last_of_them():
    async def agent(task):
        await task.step("it", shout, "a")

    connection = SharedRequest(agent)
    assert dict((await connection.responses.get())["headers"])[b"taskhold-process"]
    connection.send([1, opening()], [2, opening()], [3, opening()])
    assert await connection.kinds(1) == [(1, "begin")]
    assert len(connection.lines) == 2
    connection.lines.clear()
    connection.send([2, saved("it")], [1, "end"])
    assert await connection.kinds(2) == [(2, "complete"), (1, "idle")]
    connection.send([2, saved("it")], [1, "drop"])
    connection.write(more=False)
    assert await connection.kinds(1) == [(3, "idle")]
    assert await connection.any_line() is None


async def test_a_dropped_or_broken_attempt_ends_alone_and_a_disconnect_ends_them_all():
    stopped = asyncio.Queue()

    async def agent(task):
        try:
            await task.step("it", must_not_run, task)
        finally:
            stopped.put_nowait(task.id)

    connection = SharedRequest(agent)
    connection.send(*([n, opening(task=TASK | {"id": str(n)})] for n in range(1, 5)))
    await connection.kinds(4)
    connection.send([1, "drop"], [2, {"key": None}], [5, opening(task={})])
    assert await connection.kinds(2) == [(2, None), (5, None)]
    assert [await stopped.get() for _ in range(2)] == ["1", "2"]
    connection.requests.put_nowait({"type": "http.disconnect"})
    assert [await stopped.get() for _ in range(2)] == ["3", "4"]
    assert await connection.any_line() is None


@pytest.mark.parametrize("payload", ["1" * 5000, "[" * 10**5 + "]" * 10**5], ids=["long", "deep"])
async def test_json_that_python_refuses_breaks_only_its_own_attempt(payload):
    async def agent(task):
        return await task.step("it", must_not_run, task)

    connection = SharedRequest(agent)
    connection.send([1, opening()], [2, opening()])
    await connection.kinds(2)
    line = json.dumps([[1, saved("it", "PAYLOAD")], [2, saved("it", '"]\\')]])
    connection.send_line(2, line.replace('"PAYLOAD"', payload))
    assert await connection.any_line() == (1, None)
    assert await connection.any_line() == (
        2,
        {"complete": {"message": {"parts": [{"text": '"]\\'}]}}},
    )


async def test_a_shared_connection_that_falls_silent_lets_its_attempts_go_idle_and_then_ends():
    async def agent(task):
        await task.step("it", must_not_run, task)

    connection = SharedRequest(agent, heartbeat=0.005)
    connection.send([1, opening()])
    assert await connection.kinds(2) == [(1, "begin"), (1, "idle")]
    assert await connection.any_line() is None


async def test_each_attempt_of_a_shared_connection_has_its_own_trace():
    from opentelemetry.trace import get_current_span

    async def agent(task):
        return f"{task.traceparent and 'traced'} {get_current_span().get_span_context().trace_id}"

    connection = SharedRequest(agent)
    connection.send([1, opening(traceparent=f"00-{7:032x}-{9:016x}-01")], [2, opening()])
    parts = [(await connection.any_line())[1]["complete"]["message"]["parts"] for _ in range(2)]
    assert parts == [[{"text": "traced 7"}], [{"text": "None 0"}]]


async def test_a_step_that_writes_without_pause_lets_other_attempts_through():
    async def agent(task):
        async def flood():
            with suppress(asyncio.CancelledError):
                while True:
                    await task.emit("log", "." * 1000, append=True)

        return await (task.step("flood", flood) if task.id == "flood" else echo(task))

    connection = SharedRequest(agent)
    connection.send([1, opening(task=TASK | {"id": "flood"}, start=True)])
    assert await connection.kinds(2) == [(1, "begin"), (1, "emit")]
    connection.send([2, opening()])
    while await connection.kinds(1) != [(2, "complete")]:
        pass
    connection.send([1, "drop"])
    connection.write(more=False)
    await connection.serving


async def test_an_ended_run_is_freed_without_the_garbage_collector():
    is_freed = asyncio.Event()

    async def agent(task):
        weakref.finalize(task, is_freed.set)
        await task.step("it", must_not_run, task)

    connection = SharedRequest(agent)
    gc.disable()
    try:
        connection.send([1, opening()], [1, saved("it")])
        await asyncio.wait_for(is_freed.wait(), 20)
    finally:
        gc.enable()
