"""The agents of test_openai_agents.py. One worker serves all, as the framework loads slowly."""

import asyncio
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import agents
from agents import Agent, GuardrailFunctionOutput, RunConfig, RunContextWrapper, function_tool
from agents.mcp import MCPServerStdio
from agents.sandbox import SandboxAgent
from openai import AsyncOpenAI
from openai.types.responses import Response
from pydantic import BaseModel
from uvicorn.importer import import_from_string

import shop
import taskhold
from hosts import unshared
from shop import note
from taskhold.openai_agents import agent


async def app(scope, receive, send):
    """Serves the app that the test has named in a file."""
    if scope["type"] == "http":
        await import_from_string(Path("app.name").read_text())(unshared(scope), receive, send)


look_up = function_tool(shop.look_up)
refund = function_tool(shop.refund, needs_approval=True)


def noting(words: str, result=None):
    note(words)
    return result


# Three agents that hand off in a circle. The second has a model instance of another API.
desk = Agent("Desk")
chat_model = agents.OpenAIChatCompletionsModel("small", AsyncOpenAI())
billing = Agent("Billing", model=chat_model, tools=[look_up])
cashier = Agent("Cashier", tools=[refund], handoffs=[desk])
desk.handoffs.append(billing)
billing.handoffs.append(agents.handoff(cashier, on_handoff=lambda _: note("handed off")))
circle = agent(desk)


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)
    lock: object = field(default_factory=asyncio.Lock)


@function_tool
def add(context: RunContextWrapper[Basket], item: str) -> str:
    context.context.items.append(item)
    if item == "egg":
        raise ValueError("It broke.")
    return "added"


@function_tool(needs_approval=True)
def buy(context: RunContextWrapper[Basket]) -> list[str]:
    return context.context.items


basket = agent(Agent("Basket", tools=[add, buy]), context=lambda task: Basket())


class Hooks(agents.RunHooks):
    async def on_tool_end(self, context, agent, tool, result):
        note(f"hook {tool.name} {agent is careful}")


@agents.input_guardrail
def polite(context, agent, request):
    return noting("input guardrail", GuardrailFunctionOutput(object(), "rude" in request))


@agents.output_guardrail
def discreet(context, agent, output):
    return noting("output guardrail", GuardrailFunctionOutput(None, "secret" in output))


@agents.tool_input_guardrail
def allowed(data):
    return noting("tool guardrail", agents.ToolGuardrailFunctionOutput.allow())


async def is_large(context, arguments, call_id):
    return noting("needs approval?", float(arguments["euros"]) > 10)


careful = Agent(
    "Careful",
    instructions=lambda context, agent: noting("instructions", "Take care."),
    tools=[
        function_tool(shop.look_up, tool_input_guardrails=[allowed]),
        function_tool(shop.refund, needs_approval=is_large),
    ],
    input_guardrails=[polite],
    output_guardrails=[discreet],
)
guarded = agent(careful, hooks=Hooks())


@function_tool(failure_error_function=lambda _, error: noting("told", f"no {error.args[0]}"))
def flaky() -> str:
    note("flaky")
    raise KeyError("stock")


@function_tool(timeout=0.01)
async def slow() -> str:
    await asyncio.Event().wait()


@function_tool
def decline() -> str:
    raise taskhold.Reject("Not for you.")


failing = agent(
    Agent("Failing", tools=[flaky, slow, decline, refund]),
    steps=[taskhold.Step("flaky", retries=1, backoff=0.01)],
)

expert = Agent("Expert", tools=[look_up])
manager = agent(Agent("Manager", tools=[expert.as_tool("expert", "Knows prices."), refund]))


class Price(BaseModel):
    euros: int


structured = agent(
    Agent("Pricer", output_type=Price), run_config=lambda task: RunConfig(chat_model)
)

stock = MCPServerStdio(
    {"command": sys.executable, "args": [str(Path(__file__).with_name("openai_mcp_server.py"))]},
    name="stock",
    client_session_timeout_seconds=120,
    require_approval={"discard": "always"},
)
with_mcp = agent(Agent("Stock", mcp_servers=[stock]))


class Operator(agents.Model):
    """Calls each kind of tool that the mock API lacks, and then repeats what it was told."""

    calls = (
        {"type": "custom_tool_call", "call_id": "1", "name": "sql", "input": "select 1"},
        {
            "type": "apply_patch_call",
            "call_id": "2",
            "status": "completed",
            "operation": {"type": "delete_file", "path": "a.txt"},
        },
        {
            "type": "shell_call",
            "call_id": "3",
            "status": "completed",
            "action": {"commands": ["ls"]},
        },
        {"type": "mcp_approval_request", "server_label": "wiki", "name": "edit", "arguments": "{}"},
    )

    async def get_response(self, input, **request):
        told = [it for it in input if it.get("type", "").endswith(("_output", "_response"))]
        text = {"type": "output_text", "text": json.dumps(told)}
        last = {"type": "message", "role": "assistant", "content": [text]}
        item = [*self.calls, last][len(told)] | {"id": f"item_{len(told)}"}
        return agents.ModelResponse(Response.construct(output=[item]).output, agents.Usage(), None)

    def stream_response(self, **request):
        raise NotImplementedError


class Editor:
    def delete_file(self, operation):
        return noting(f"delete {operation.path}", agents.ApplyPatchResult(output="deleted"))

    create_file = update_file = delete_file


local_tools = [
    agents.CustomTool("sql", "Runs a query.", lambda _, query: noting(query, "one row")),
    agents.ApplyPatchTool(Editor()),
    agents.ShellTool(lambda _: noting("shell", "b.txt"), needs_approval=True),
    agents.HostedMCPTool({"type": "mcp", "server_label": "wiki", "require_approval": "always"}),
    agents.WebSearchTool(),
]
local = agent(Agent("Operator", model=Operator(), tools=local_tools), stream=False)


def behind_a_handoff(**settings):
    return Agent("Front", handoffs=[agents.handoff(Agent("Back", **settings))])


UNSUPPORTED = {
    "object": lambda: agent("Support"),
    "computer": lambda: agent(behind_a_handoff(tools=[agents.ComputerTool(lambda **_: None)])),
    "sandbox": lambda: agent(SandboxAgent("Coder")),
    "approval": lambda: agent(Agent("Boss", tools=[desk.as_tool("desk", "Helps.")])),
    "handoff": lambda: agent(behind_a_handoff(handoffs=[agents.Handoff("go", "", {}, print, "X")])),
}


@taskhold.agent
async def refusals(task):
    """Says why the agent that the message names is refused."""
    try:
        UNSUPPORTED[task.message.text]()
    except TypeError as refusal:
        return str(refusal)
