"""What is particular to Pydantic AI. The worker runs in this process, behind the real server.

An approval parks a task, so whatever came before one is replayed when it is answered.
"""

import asyncio
import json
import socket
import threading
from dataclasses import dataclass

import pytest
import uvicorn
from fastmcp import FastMCP
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    CustomEvent,
    DeferredToolRequests,
    ExternalToolset,
    FunctionToolset,
    ModelHTTPError,
    ModelNotFoundError,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextOutput,
    TextPart,
    Tool,
    ToolCallPart,
    WrapperToolset,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    HandleDeferredToolCalls,
    ModelFallback,
    ProcessHistory,
)
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import CombinedToolset

import taskhold
from hosts import unshared
from model import Model
from rig import ROOT, SECRET, Node, Task, code_block, until
from taskhold._adapter import serve
from taskhold.pydantic_ai import agent
from taskhold.pydantic_ai._durability import TaskholdDurability
from taskhold.pydantic_ai._run import durable_run


class Host:
    """A worker that serves whichever app a test gives it."""

    node: Node

    async def __call__(self, scope, receive, send):
        await self.app(unshared(scope), receive, send)

    def send(self, mine, text="go", *parts, context=None, **options) -> Task:
        self.app = agent(mine, secret=SECRET, **options)
        return self.node.send(text, *parts, **({"contextId": context} if context else {}))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = Host()
    worker = uvicorn.Server(uvicorn.Config(host, lifespan="off", log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=worker.run, args=[[listener]], daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with Node(tmp_path_factory.mktemp("node"), url) as host.node:
            yield host
        worker.should_exit = True
        thread.join()


def steps_of(task: Task, outcomes=("succeeded", "carried")) -> list[str]:
    timeline = task.node.admin(f"tasks/{task.id}")["timeline"]
    return [it["name"] for it in timeline if it["kind"] == "step" and it["outcome"] in outcomes]


def answer_of(task: Task) -> str:
    return task.settled("COMPLETED").artifact("answer")


class Engine:
    """Parks each run at its end, so that an answer replays it. Then it fails, to allow a retry."""

    name = "taskhold"

    def __init__(self, host: Host):
        self.host = host

    def durability(self):
        # One of the suite's models cannot stream. Its scenarios stream regardless.
        return TaskholdDurability(stream=False)

    async def run(self, agent, prompt):
        async def run(turn):
            try:
                with durable_run(turn):
                    self.output = (await agent.run(prompt)).output
            except Exception as error:
                self.output = error
            await turn.task.ask("recover", "Recover?")
            raise taskhold.Fail("Recovered.")

        self.host.app = serve(run, secret=SECRET)
        record = self.record(self.host.node.send(prompt).settled("INPUT_REQUIRED"))
        # The suite would pass an engine that saved nothing. Each of its runs calls a tool.
        assert {"ask the model"} < set(record.units), record
        return record

    async def recover(self, run, *, after=None):
        self.output, task = None, Task(self.host.node, run.id)
        if after is None:
            assert task.answer("yes").failure() == "Recovered."
            return self.record(task)
        assert run.units.index(run.units[after]) == after, "A retry cuts at a name's first step."
        fork = task.node.admin(f"tasks/{task.id}/retry", {"from": run.units[after]})
        return self.record(Task(task.node, fork["task"]["id"]).settled("INPUT_REQUIRED"))

    def record(self, task: Task) -> EngineRun:
        return EngineRun(task.id, self.output, steps_of(task), failed=steps_of(task, ["failed"]))


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, host, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine(host)


def scripted(*calls: str | tuple[str, dict]) -> FunctionModel:
    """Makes these calls, one in each reply, and then says all that it has been told."""

    def reply(messages, info):
        turn = sum(isinstance(it, ModelResponse) and bool(it.tool_calls) for it in messages)
        if turn < len(calls):
            name, arguments = (calls[turn], {}) if isinstance(calls[turn], str) else calls[turn]
            return ModelResponse([ToolCallPart(name, arguments)])
        told = [part for it in messages if not isinstance(it, ModelResponse) for part in it.parts]
        words = [info.instructions, *(getattr(part, "content", None) for part in told)]
        return ModelResponse([TextPart(" | ".join(str(it) for it in words if it))])

    async def stream(messages, info):
        [part] = reply(messages, info).parts
        if isinstance(part, TextPart):
            yield part.content
        else:
            yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args))}

    return FunctionModel(reply, stream_function=stream)


PAUSE = Tool(lambda: "paused", name="pause", requires_approval=True)


def test_the_example_in_the_manual(host, tmp_path, monkeypatch):
    with Model(tmp_path) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        monkeypatch.setenv("WORKER_SECRET", SECRET)
        exec(code_block(ROOT / "docs/pydantic-ai.md", "python"), example := {})
        host.app = example["app"]
        task = host.node.send("refund A-1").answer("yes")
        assert answer_of(task) == "Done: A-1 costs 30 euros; Paid 30 euros for A-1; bye."
    ask = "ask the model"
    assert steps_of(task)[-5:] == [ask, "look_up", ask, "refund", ask]


def test_exceptions_that_steer_a_run_come_out_of_steps_as_themselves(host):
    runs, caught = [], []

    def picky():
        runs.append("picky")
        raise ModelRetry("Try another way.")

    def broken():
        runs.append("broken")
        raise KeyError("shelf")

    def careful(ctx: RunContext):
        runs.append(f"careful {ctx.tool_call_approved}")
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "done"

    class Watch(WrapperToolset):
        async def call_tool(self, *call):
            try:
                return await super().call_tool(*call)
            except ModelRetry as retry:
                caught.append(type(retry))
                raise
            except KeyError as error:
                return f"no {error.args[0]}"

    model = scripted("picky", "broken", "careful")
    task = host.send(Agent(model, toolsets=[Watch(FunctionToolset([picky, broken, careful]))]))
    answer = answer_of(task.answer("yes"))
    assert "Try another way." in answer
    assert answer.endswith("no shelf | done")
    assert runs == ["picky", "broken", "careful False", "careful True"]
    assert caught == [ModelRetry, ModelRetry]


def test_prompt_and_history_functions_are_steps_and_the_agent_is_unchanged(host):
    runs = []

    def shout(messages):
        runs.append("history")
        messages[0].parts[-1].content = messages[0].parts[-1].content.upper()
        return messages

    mine = Agent(scripted("pause"), tools=[PAUSE], capabilities=[ProcessHistory(shout)])

    @mine.instructions
    async def greet(ctx):
        runs.append("instructions")
        return f"for {ctx.deps} in {ctx.run_id == taskhold.current().id}"

    @mine.system_prompt
    def rules():
        runs.append("system")
        return "rules"

    task = host.send(mine, deps=lambda task: task.tenant).answer("yes")
    assert answer_of(task) == "for default in True | rules | GO | paused"
    assert sorted(runs) == ["history", "history", "instructions", "instructions", "system"]
    with pytest.raises(taskhold.Misuse, match=r"current\(\)` was called outside"):
        asyncio.run(mine.run("go"))


def test_a_deploy_adds_a_prompt_function_while_a_task_waits(host):
    mine = Agent(scripted("pause"), tools=[PAUSE])
    task = host.send(mine).settled("INPUT_REQUIRED")

    @mine.instructions
    def greet():
        return "hello"

    host.app = agent(mine, secret=SECRET, steps=[taskhold.Step("prompt greet", added=True)])
    assert answer_of(task.answer("yes")) == "hello | go | paused"


def test_a_later_turn_keeps_the_system_prompt_and_takes_files(host):
    mine = Agent(scripted(), system_prompt="rules")
    context = host.send(mine, "one").settled("COMPLETED").get()["contextId"]
    image = {"raw": "AAAA", "mediaType": "image/png"}
    paper = {"url": "https://example.com/a", "mediaType": "application/pdf"}
    answer = answer_of(host.send(mine, "two", image, paper, context=context))
    assert answer.startswith("rules | one | ['two', BinaryContent(")
    assert "DocumentUrl(url='https://example.com/a'" in answer


class Receipt(BaseModel):
    euros: int


def test_output_functions_and_validators_are_steps_and_inner_agents_are_counted(host):
    runs, totals = [], []
    inner = Agent(scripted())

    async def delegate(ctx: RunContext):
        return (await inner.run("inner words", usage=ctx.usage)).output

    async def pay(ctx: RunContext, euros: int) -> Receipt:
        runs.append(euros)
        await inner.run("more words", usage=ctx.usage)
        if euros == 1:
            raise ModelRetry("Too little.")
        return Receipt(euros=euros)

    class Total(AbstractCapability):
        async def after_run(self, ctx, *, result):
            totals.append(ctx.usage)
            return result

    pays = [("final_result", {"euros": it}) for it in (1, 2, 3)]
    model = scripted("delegate", *pays[:2], "pause", pays[2])
    mine = Agent(model, tools=[delegate, PAUSE], output_type=pay, retries=3, capabilities=[Total()])

    @mine.output_validator
    def enough(receipt):
        if receipt.euros == 2:
            raise ModelRetry("Still too little.")
        return receipt

    done = host.send(mine).answer("yes").settled("COMPLETED").get()
    assert [it["data"] for it in done["artifacts"][0]["parts"]] == [{"euros": 3}]
    assert runs == [1, 2, 3]
    assert totals[0].requests == 5 + 4
    assert done["metadata"]["usage"]["totalTokens"] == totals[0].total_tokens


@pytest.mark.parametrize("check", ["validator", "function"])
def test_text_that_has_yet_to_be_checked_is_not_streamed(host, check):
    def redact(text: str) -> str:
        return text.replace("secret", "***")

    mine = Agent(scripted(), output_type=TextOutput(redact) if check == "function" else str)
    if check == "validator":
        mine.output_validator(redact)
    host.app = agent(mine, secret=SECRET)
    updates = [it["artifactUpdate"] for it in host.node.stream("secret") if "artifactUpdate" in it]
    assert [it["artifact"]["parts"][0]["text"] for it in updates] == ["***"]


def test_toolsets_of_every_kind_need_no_id_and_their_calls_run_once(host):
    runs, connections = [], []

    def tool(name):
        def run() -> str:
            runs.append(name)
            return name

        run.__name__ = name
        return run

    class Server(MCPToolset):
        async def __aenter__(self):
            connections.append(+1)
            return await super().__aenter__()

        async def __aexit__(self, *details):
            await super().__aexit__(*details)
            connections.append(-1)

    class Adds(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([tool("added")])])

    names = ["plain", "first", "second", "dynamic", "added"]
    servers = [Server(FastMCP(name, tools=[tool(name)])) for name in ("first", "second")]
    toolsets = [WrapperToolset(FunctionToolset([tool("plain"), PAUSE])), *servers]
    mine = Agent(scripted(*names, "pause", "first"), toolsets=toolsets, capabilities=[Adds()])
    mine.toolset(lambda ctx: FunctionToolset([tool("dynamic")]))

    task = host.send(mine).settled("INPUT_REQUIRED")
    until(lambda: sum(connections) == 0)
    assert answer_of(task.answer("yes")) == " | ".join(["go", *names, "paused", "first"])
    assert runs == [*names, "first"]
    until(lambda: sum(connections) == 0)


@dataclass(kw_only=True)
class Progress(CustomEvent, name="taskhold_test_progress"):
    pass


def test_a_tool_emits_an_event_while_the_run_streams(host):
    seen = []

    async def work(ctx: RunContext):
        await ctx.emit(Progress())
        return "worked"

    mine = Agent(scripted("work"), tools=[work])
    mine.on_event(Progress)(lambda ctx, event: seen.append(event.tool_name))
    assert answer_of(host.send(mine)) == "go | worked"
    assert seen == ["work"]


def test_a_fallback_sees_an_http_error_and_its_model_needs_no_registration(host):
    def missing(messages, info):
        raise ModelHTTPError.for_category(ModelNotFoundError, status_code=404, model_name="old")

    def is_missing(error: Exception) -> bool:
        return isinstance(error, ModelHTTPError) and isinstance(error, ModelNotFoundError)

    fallback = ModelFallback(scripted(), fallback_on=is_missing)
    mine = Agent(FunctionModel(missing), capabilities=[fallback])
    assert answer_of(host.send(mine, stream=False)) == "go"


def test_a_deferred_call_fails_the_task_and_is_not_taken_for_the_answer(host, caplog):
    def later():
        raise CallDeferred

    mine = Agent(scripted("later"), tools=[later], output_type=[str, DeferredToolRequests])
    assert host.send(mine).failure() == "The agent failed."
    assert "the deferred call of later" in caplog.text


@pytest.mark.parametrize(
    ("mine", "words"),
    [
        (scripted(), "not a FunctionModel"),
        (Agent(), "needs to have a `model`"),
        (Agent(scripted(), toolsets=[ExternalToolset([], id="ui")]), "ExternalToolset 'ui'"),
        (Agent(scripted(), capabilities=[TaskholdDurability()]), "already has TaskholdDurability"),
        (
            Agent(
                scripted(), capabilities=[HandleDeferredToolCalls(lambda ctx, calls, token: None)]
            ),
            "HandleDeferredToolCalls takes a resume token",
        ),
    ],
    ids=["not an agent", "no model", "external tools", "another engine", "resume token"],
)
def test_what_cannot_be_durable_is_refused_at_start_up(mine, words):
    with pytest.raises(Exception, match=words):
        agent(mine, secret=SECRET)
