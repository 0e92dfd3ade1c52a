"""Tests the package without a server. Each test plays the part of taskhold."""

import asyncio
import base64
import hmac
import json
import time
from datetime import timedelta

import pytest

import taskhold

SECRET = "a secret for the tests"
TASK = {
    "id": "task",
    "first_id": "task",
    "context_id": "context",
    "tenant": "default",
    "caller": "me",
    "agent_version": "1",
    "seed": "6ba7b810-9dad-11d1-80b4-00c04fd430c8",
    "key_format": 2,
    "created_at": 0,
    "message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]},
    "request": {"method": "SendMessage", "added_later": True},
}


def saved(name, value=None, occurrence=0):
    return {"key": [name, occurrence], "outcome": {"value": value}, "at": 0}


class WorkerRequest:
    """Sends one signed request to an agent's app, and reads the lines of the response."""

    def __init__(
        self,
        function,
        *,
        secrets=SECRET,
        signing_secret=SECRET,
        age=0,
        tamper=None,
        host=None,
        **first_line,
    ):
        self.signing_secret, self.time = signing_secret, str(int(time.time()) - age)
        self.requests, self.responses = asyncio.Queue(), asyncio.Queue()
        self.lines = []
        first_line = {
            "protocol": 1,
            "task": TASK,
            "journal": [],
            "run": [],
            "canceled": False,
            "now": 0,
        } | first_line
        # Unless a test passes `calls`, every outcome and run order belongs to a step with no input.
        steps = [
            {"key": content["key"], "kind": "step"}
            for content in first_line["journal"] + first_line["run"]
        ]
        first_line.setdefault("calls", steps)
        if first_line["now"] is None:
            del first_line["now"]
        line = json.dumps({"heartbeat": 5} | first_line) + "\n"
        headers = {
            "webhook-id": "token",
            "webhook-timestamp": self.time,
            "webhook-signature": self.sign("token", line),
            "taskhold-signature": self.sign("token", ""),
        }
        line = tamper(headers, line) if tamper else line
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "method": "POST", "headers": pairs}
        is_app = isinstance(function, taskhold.Agent)
        app = function if is_app else taskhold.agent(secret=secrets)(function)
        self.serving = asyncio.create_task(
            (host or app)(scope, self.requests.get, self.responses.put)
        )
        # The line is sent in two chunks, because a real one can be split anywhere.
        self.write(line[:10])
        self.write(line[10:])

    def sign(self, line_id, text):
        mac = hmac.digest(
            self.signing_secret.encode(), f"{line_id}.{self.time}.{text}".encode(), "sha256"
        )
        return f"v1,{base64.b64encode(mac).decode()}"

    def write(self, text="", more=True):
        self.requests.put_nowait({"type": "http.request", "body": text.encode(), "more_body": more})

    def send_line(self, number, content):
        line = (content if isinstance(content, str) else json.dumps(content)) + "\n"
        self.write(f"{self.sign(f'token/{number}', line)} {line}")

    async def status(self):
        return (await self.responses.get())["status"]

    async def line(self):
        """Return the next line other than abilities and claims, or None at the response's end."""
        while (line := await self.any_line()) and line.keys() & {"abilities", "claim"}:
            pass
        return line

    async def any_line(self):
        while not self.lines:
            event = await self.responses.get()
            self.lines += map(self.parse, filter(None, event.get("body", b"").split(b"\n")))
            if "body" in event and not event["more_body"]:
                self.lines.append(None)
        return self.lines.pop(0)

    def parse(self, line):
        return json.loads(line)

    async def result(self):
        while "complete" not in (line := await self.line()):
            assert "drop" in line
        return line["complete"]["message"]["parts"][0]["text"]


async def echo(task):
    return task.message.text


async def must_not_run(_):
    pytest.fail("the agent ran")


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"signing_secret": "another secret"}, 401),
        ({"tamper": lambda headers, line: headers.clear() or line}, 401),
        ({"tamper": lambda headers, line: headers.update({"webhook-timestamp": "x"}) or line}, 401),
        ({"tamper": lambda _, line: line.replace("hello", "jello")}, 400),
        ({"age": 400}, 412),
        ({"age": -400}, 412),
        ({"protocol": 2}, 426),
        ({"now": None}, 426),
    ],
)
async def test_a_request_is_refused(request_, status):
    assert await WorkerRequest(must_not_run, **request_).status() == status


async def test_a_probe_is_told_when_the_process_started_and_is_not_logged(caplog):
    start = await WorkerRequest(must_not_run, protocol=0, task={}).responses.get()
    assert start["status"] == 426
    assert 0 <= time.time() - int(dict(start["headers"])[b"taskhold-started"]) / 1000 < 3600
    assert not caplog.text


async def test_a_wrong_signature_is_refused_before_any_of_the_body_is_read():
    exchange = WorkerRequest(must_not_run, signing_secret="another secret")
    await exchange.serving
    assert exchange.requests.qsize() == 2


@pytest.mark.parametrize("secrets", [[SECRET, "new"], ["old", SECRET]])
async def test_any_of_several_secrets_is_accepted(secrets):
    assert await WorkerRequest(echo, secrets=secrets).result() == "hello"


async def test_the_secret_comes_from_the_environment_if_it_is_left_out(monkeypatch):
    monkeypatch.setenv("WORKER_SECRET", SECRET)
    assert await WorkerRequest(taskhold.agent(echo)).result() == "hello"


async def test_the_next_secret_is_accepted_too_but_not_halfway_through_a_request(monkeypatch):
    async def agent(task):
        return await task.step("pay", must_not_run, task)

    monkeypatch.setenv("WORKER_SECRET", "old")
    monkeypatch.setenv("WORKER_SECRET_NEXT", SECRET)
    assert await WorkerRequest(taskhold.agent(echo)).result() == "hello"
    assert await WorkerRequest(taskhold.agent(echo), signing_secret="old").result() == "hello"
    assert await WorkerRequest(echo, secrets="old").status() == 401

    exchange = WorkerRequest(taskhold.agent(agent))
    await exchange.line()
    exchange.signing_secret = "old"
    exchange.send_line(1, saved("pay", "forged"))
    assert await exchange.line() is None


@pytest.mark.parametrize("secret", ["", [], [SECRET, ""], None])
def test_an_agent_needs_a_secret(secret, monkeypatch):
    monkeypatch.delenv("WORKER_SECRET", raising=False)
    with pytest.raises(ValueError, match="secret"):
        taskhold.agent(secret=secret)(echo)


def test_an_agent_is_async():
    with pytest.raises(TypeError, match="async def"):
        taskhold.agent(secret=SECRET)(lambda task: None)


async def test_an_agent_is_given_the_trace_context():
    async def agent(task):
        return str(task.traceparent)

    def traced(headers, line):
        headers["traceparent"] = "00-trace-span-01"
        return line

    assert await WorkerRequest(agent, tamper=traced).result() == "00-trace-span-01"
    assert await WorkerRequest(agent).result() == "None"


async def test_a_step_runs_on_an_order_and_returns_with_its_outcome():
    async def agent(task):
        return await task.step("join", "-".join, ["a", "b"])

    exchange = WorkerRequest(agent)
    assert (await exchange.line())["begin"]["key"] == ["join", 0]
    exchange.send_line(1, {"key": ["join", 0], "attempt": 1})
    assert await exchange.line() == {"value": {"key": ["join", 0], "value": "a-b"}}
    exchange.send_line(2, saved("join", "what was saved"))
    assert await exchange.result() == "what was saved"


async def test_a_line_out_of_sequence_stops_the_attempt():
    async def agent(task):
        await task.step("pay", must_not_run, task)

    exchange = WorkerRequest(agent)
    await exchange.line()
    exchange.send_line(2, {"key": ["pay", 0], "attempt": 1})
    assert await exchange.line() is None


async def test_at_the_end_of_the_request_running_steps_report_before_the_attempt_ends():
    async def agent(task):
        await asyncio.gather(
            task.step("slow", asyncio.sleep, 0.05, 7), task.step("new", must_not_run, 0)
        )

    exchange = WorkerRequest(agent, run=[{"key": ["slow", 0], "attempt": 1}])
    exchange.write(more=False)
    lines = [await exchange.line() for _ in range(5)]
    assert lines[2:] == [
        {"value": {"key": ["slow", 0], "value": 7}},
        {"idle": [["slow", 0], ["new", 0]]},
        None,
    ]


@pytest.mark.parametrize("order", ["abc", "cab", "bca"])
async def test_a_replayed_race_has_the_same_winner_however_deeply_it_is_nested(order):
    async def nested(levels, call):
        if not levels:
            return await call
        async with asyncio.TaskGroup() as group:
            inner = group.create_task(nested(levels - 1, call))
        return inner.result()

    async def agent(task):
        branches = [
            asyncio.create_task(nested(levels, task.step(name, must_not_run, task)))
            for name, levels in {"a": 0, "b": 9, "c": 4, "unsaved": 0}.items()
        ]
        [winner], _ = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
        return winner.result()

    assert (
        await WorkerRequest(agent, journal=[saved(name, name) for name in order]).result()
        == order[0]
    )


async def test_a_saved_step_that_the_agent_no_longer_has_is_skipped():
    async def agent(task):
        return await task.step("kept", must_not_run, task)

    assert (
        await WorkerRequest(agent, journal=[saved("gone"), saved("kept", "yes")]).result() == "yes"
    )


@pytest.mark.parametrize("is_parked", [True, False], ids=["park", "hang-up"])
async def test_an_exception_handler_cannot_make_calls_after_the_attempt_ends(is_parked):
    seen = asyncio.Queue()

    async def agent(task):
        for _ in range(2):
            try:
                await (task.sleep("nap", timedelta(days=1)) if is_parked else task.step("a", int))
            except Exception:
                seen.put_nowait("swallowed")
            except BaseException as stop:
                seen.put_nowait(type(stop))

    exchange = WorkerRequest(agent)
    begin = await exchange.line()
    if is_parked:
        assert begin["begin"]["as"] == {"sleep": {"seconds": 86400}}
        assert await exchange.line() == {"idle": [["nap", 0]]}
    else:
        exchange.requests.put_nowait({"type": "http.disconnect"})
    assert [await seen.get(), await seen.get()] == [asyncio.CancelledError] * 2
    assert await exchange.line() is None


MISTAKES = {
    "`retries`": lambda task: task.step(taskhold.Step("s", retries=-1), int),
    "`timeout`": lambda task: task.step(taskhold.Step("s", timeout="10"), int),
    "`retry_if`": lambda task: task.step(taskhold.Step("s", retry_if=KeyError), int),
    "`was`": lambda task: task.step(taskhold.Step("s", was="s"), int),
    "had before, not 1": lambda task: task.ask("s", "?", was=1),
    "`added`": lambda task: task.sleep("s", 1, added="yes"),
    "needs a name": lambda task: task.removed(["s"]),
    "object is not": lambda task: task.step(taskhold.Step("s", input=[object()]), int),
    "not None": lambda task: task.sleep("s", None),
    "not 1e+30": lambda task: task.sleep("s", 1e30),
    "not nan": lambda task: task.wait_for("s", timeout=float("nan")),
    "`limit`": lambda task: task.earlier_tasks(-1),
    "artifact's name": lambda task: task.emit(1, "a"),
    "a name and then content": lambda task: task.emit("Hello there"),
    "`append`": lambda task: task.emit("a", "b", append=1),
    "part's `text`": lambda task: task.status(taskhold.Part(text=1)),
    "one part or more": lambda task: task.status(taskhold.Message([])),
    "key of the metadata": lambda task: task.set_metadata(1, 2),
}


@pytest.mark.parametrize("cause", MISTAKES)
async def test_an_authors_mistake_is_raised_where_it_is_made(cause, caplog):
    async def agent(task):
        await MISTAKES[cause](task)

    error = (await WorkerRequest(agent).line())["fail"]
    assert error["kind"] == "misuse"
    assert cause in error["message"]
    assert "in agent" in caplog.text
