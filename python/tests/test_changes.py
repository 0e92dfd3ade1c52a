"""Tests what the package tells taskhold about saved calls, changed code and stopped steps."""

import asyncio
import threading
import uuid
from contextlib import suppress

import pytest
from test_app import SECRET, TASK, WorkerRequest, must_not_run, saved

import taskhold
from taskhold import Step

RUN_ORDER = {"key": ["pay", 0], "attempt": 1}


async def response_lines(agent, **first):
    """Send a request that ends after its first line, and return all the lines of the response."""
    exchange, lines = WorkerRequest(agent, **first), []
    exchange.write(more=False)
    while line := await exchange.any_line():
        lines.append(line)
    return lines


def lines_of_kind(kind, lines):
    return [line[kind] for line in lines if kind in line]


async def calls_of(agent):
    """Return the calls that a new task begins at once, in the form that taskhold saves."""
    begun = lines_of_kind("begin", await response_lines(agent))
    return [{"kind": "step"} | {name: it[name] for name in it.keys() - {"as"}} for it in begun]


async def test_abilities_come_first_and_claims_share_a_line_before_the_next():
    async def agent(task):
        for _ in range(3):
            await task.step("add", must_not_run)
        task.removed("gone")
        await task.sleep("nap", 1, added=True)

    lines = await response_lines(agent, journal=[saved("add", 0, n) for n in range(3)])
    assert lines[:3] == [
        {"abilities": ["claims", "stop", "start", "stay"]},
        {"claim": [["add", 0], ["add", 1], ["add", 2]]},
        {"removed": "gone"},
    ]
    assert lines[3]["begin"]["added"] is True


async def test_a_claim_is_written_although_no_line_follows():
    async def agent(task):
        await task.step("first", must_not_run)
        await asyncio.Event().wait()

    exchange = WorkerRequest(agent, journal=[saved("first")])
    await exchange.any_line()
    assert await asyncio.wait_for(exchange.any_line(), 2) == {"claim": [["first", 0]]}


async def test_steps_of_one_name_get_their_own_results_in_whatever_order_they_come():
    def paying(*orders):
        async def agent(task):
            return " ".join(await asyncio.gather(*(task.step("pay", str, it) for it in orders)))

        return agent

    calls = await calls_of(paying("a", "b"))
    journal = [saved("pay", "paid-a", 0), saved("pay", "paid-b", 1)]
    assert (
        await WorkerRequest(paying("b", "a"), calls=calls, journal=journal).result()
        == "paid-b paid-a"
    )


async def test_a_questions_input_is_its_text_and_a_timers_is_its_length():
    async def input_of(call):
        async def agent(task):
            await call(task)

        return (await calls_of(agent))[0].get("input")

    asked = await input_of(lambda task: task.ask("it", "Sure?"))
    assert asked == await input_of(lambda task: task.ask("renamed", "Sure?", timeout=5))
    others = [
        await input_of(lambda task: task.ask("it", "Quite sure?")),
        await input_of(lambda task: task.require_auth("it", "Sure?")),
        await input_of(lambda task: task.sleep("it", 1)),
        await input_of(lambda task: task.sleep("it", 2)),
    ]
    assert len({asked, *others, None}) == 6
    assert await input_of(lambda task: task.wait_for("it", timeout=1)) is None


async def test_the_trace_context_and_the_variables_of_an_agents_factory_are_not_input():
    def make(api_key, url):
        def helper():
            return url

        async def agent(task):
            await task.step("call", lambda _: (api_key, helper()), {"trace": task.traceparent})

        return agent

    async def input_of(agent, traceparent):
        def traced(headers, line):
            headers["traceparent"] = traceparent
            return line

        return lines_of_kind("begin", await response_lines(agent, tamper=traced))[0]["input"]

    assert await input_of(make("old", "a"), "00-1") == await input_of(make("new", "b"), "00-2")


def key_for(text):
    return str(uuid.uuid5(uuid.UUID(TASK["seed"]), text))


@pytest.mark.parametrize(
    ("key_format", "call", "expected"),
    [
        # This is `openssl sha1` of the seed's bytes and `0/pay`, marked as a UUID 5.
        (1, {"input": "abc", "nth": 3}, "98247a7d-5ae0-5ba2-9407-318c7fb7184c"),
        (2, {}, "98247a7d-5ae0-5ba2-9407-318c7fb7184c"),
        (2, {"input": "abc", "nth": 3}, key_for("3/pay/abc")),
    ],
)
async def test_a_step_and_the_cancel_hook_have_the_saved_calls_key(key_format, call, expected):
    @taskhold.agent(secret=SECRET)
    async def app(task):
        await task.step(Step("renamed", was="pay", input=None), lambda: task.idempotency_key)

    seen = []
    app.on_cancel(lambda task: seen.append(task.idempotency_key("pay")))
    first = {
        "task": TASK | {"key_format": key_format},
        "calls": [{"key": ["pay", 0], "kind": "step"} | call],
    }
    assert (
        lines_of_kind("value", await response_lines(app, run=[RUN_ORDER], **first))[0]["value"]
        == expected
    )
    assert await response_lines(app, canceled=True, **first) == [{"complete": {"message": None}}]
    assert seen == [expected]


def agent_from_source(source, then="pass"):
    """Return an agent whose only step runs the function `price` that this source defines."""
    scope = {"taskhold": taskhold}
    exec(
        f"from typing import *\n{source}\n"
        f"async def agent(task):\n result = await task.step('price', price)\n {then}",
        scope,
    )
    return scope["agent"]


async def last_line(old, new, value, **more):
    calls = [call | more for call in await calls_of(old)]
    return (await response_lines(new, calls=calls, journal=[saved("price", value)]))[-1]


@pytest.mark.parametrize(
    ("annotation", "fits", "does_not_fit"),
    [
        ("dict[str, int]", {"a": 1}, {"a": "b"}),
        ("'list[int] | None'", None, {}),
        ("Optional[float]", 60, "60"),
        ("tuple[int, int]", [1, 2], "a"),
        ("bool", True, 1),
        ("None", None, 0),
        ("Literal['a', 'b']", "b", "c"),
        ("Annotated[str, object()]", "a", []),
        ("Awaitable[int]", 1, []),
    ],
)
async def test_a_result_of_the_wrong_type_holds_the_task(annotation, fits, does_not_fit):
    old, new = (
        agent_from_source("def price(): ..."),
        agent_from_source(f"def price() -> {annotation}: ..."),
    )
    assert "complete" in await last_line(old, new, fits)
    assert (await last_line(old, new, does_not_fit))["mismatch"]["keys"] == [["price", 0]]
    assert "complete" in await last_line(old, new, does_not_fit, loose=True)
    again = agent_from_source(f"\n\n# It has only moved.\ndef price() -> {annotation}: ...")
    assert "complete" in await last_line(new, again, does_not_fit)


@pytest.mark.parametrize("annotation", ["Any", "object", "'Missing'", "TypeVar('T')"])
async def test_an_annotation_that_names_no_json_type_rules_nothing_out(annotation):
    old, new = (
        agent_from_source("def price(): ..."),
        agent_from_source(f"def price() -> {annotation}: ..."),
    )
    assert "complete" in await last_line(old, new, "60")


async def test_an_unexpected_exception_holds_the_task_only_after_a_result_of_older_code():
    old, new = "def price(): return 60", "def price(): return {'euros': 60}"
    held = await last_line(agent_from_source(old), agent_from_source(new, "result['euros']"), 60)
    assert held["mismatch"]["keys"] == [["price", 0]]
    assert "TypeError" in held["mismatch"]["message"]

    assert "fail" in await last_line(
        agent_from_source(old), agent_from_source(old, "result['euros']"), 60
    )
    assert "fail" in await last_line(
        agent_from_source(old), agent_from_source(new, "raise taskhold.Fail('No')"), 60
    )
    assert "fail" in await last_line(
        agent_from_source(old), agent_from_source(new, "result['a']"), 60, loose=True
    )


async def test_an_outcome_of_the_wrong_kind_holds_the_task_and_cannot_be_caught():
    async def agent(task):
        with suppress(BaseException):
            await task.wait_for("news")

    journal = [{"key": ["news", 0], "outcome": "elapsed", "at": 0}]
    lines = await response_lines(agent, calls=[{"key": ["news", 0]}], journal=journal)
    assert lines[-1]["mismatch"] == {
        "keys": [["news", 0]],
        "message": "'news' ended with an elapsed timer, but the code expects a signal.",
    }


async def test_a_stop_reports_late_results_and_ends_when_the_bodies_have_stopped():
    started, gate = threading.Semaphore(0), threading.Event()

    def blocking():
        started.release()
        gate.wait(20)
        return "booked"

    async def ignores_cancel():
        started.release()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(3600)
        return "sent"

    async def obeys_cancel():
        started.release()
        await asyncio.sleep(3600)

    bodies = [blocking, ignores_cancel, obeys_cancel]

    async def agent(task):
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*(task.step(body.__name__, body) for body in bodies))
        return "not to be sent"

    exchange = WorkerRequest(
        agent, run=[{"key": [body.__name__, 0], "attempt": 1} for body in bodies]
    )
    for _ in bodies:
        assert "begin" in await exchange.line()
        await asyncio.to_thread(started.acquire)
    exchange.send_line(1, {"stop": True})
    exchange.write(more=False)
    assert await exchange.line() == {"value": {"key": ["ignores_cancel", 0], "value": "sent"}}
    gate.set()
    assert [await exchange.line() for _ in range(3)] == [
        {"value": {"key": ["blocking", 0], "value": "booked"}},
        {"stopped": {}},
        None,
    ]
