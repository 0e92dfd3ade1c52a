"""The graphs of test_langgraph.py. One worker serves whichever the file `chosen` names."""

import asyncio
import operator
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph import func
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

import shop
import taskhold
from hosts import unshared
from shop import note
from taskhold.langgraph import agent

model = ChatOpenAI(model="mock", stream_usage=True)
APPS = {}


async def app(scope, receive, send):
    chosen = Path("chosen").read_text() if scope["type"] == "http" else "guide"
    await APPS[chosen](unshared(scope), receive, send)


class Text(TypedDict):
    text: str
    items: Annotated[list[str], operator.add]


def chain(*nodes, state=Text) -> StateGraph:
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes)))


def on_text(builder: StateGraph, **options):
    return agent(builder.compile(), input="text", output="text", **options)


def pause(_):
    """The answer to a question always comes to a replay."""
    interrupt("Go on?")


def from_guide(number: int, **names):
    page = Path(__file__).parents[2] / "docs/langgraph.md"
    exec(page.read_text().split("```python\n")[number].split("```")[0], names)
    return names


APPS["guide"] = from_guide(1)["app"]

own = from_guide(2, taskhold=taskhold, model=model)


async def confirm(state):
    return {"text": (await taskhold.current().ask("confirm", state["text"])).text}


own["graph"] = chain(own["draft"], confirm).compile()
APPS["updates"] = own["app"]


@taskhold.agent
async def values(task):
    async for state in own["graph"].astream({"text": task.message.text}, stream_mode="values"):
        await task.status(state["text"])


APPS["values"] = values


def fan_out(state):
    note("route")
    words = state["text"].split()
    return [Send("each", {"text": it}) for it in random.sample(words, len(words))]


async def shout(state):
    note(f"start shout {state['text']}")
    while shop.is_held_back(f"shout {state['text']}"):
        await asyncio.sleep(0.02)
    return {"text": state["text"].upper()}


def check(state):
    answer = interrupt({"word": state["text"]})
    update = {"items": [f"{state['text']}={answer}"]}
    return Command(graph=Command.PARENT, update=update, goto="join")


def join(state):
    return {"text": " ".join(sorted(state["items"]))}


APPS["fan out"] = on_text(
    StateGraph(Text)
    .add_node("each", chain(shout, check).compile())
    .add_node(join)
    .add_conditional_edges(START, fan_out)
)


class Address(BaseModel):
    city: str


@func.task
def book(text):
    note("book")
    return f"booked {text}"


def form(state):
    note(f"form {taskhold.current().idempotency_key}")
    booked = book(state["text"]).result()
    is_sure = interrupt("Sure?", response_schema=bool)
    address = interrupt("Where?", response_schema=Address)
    return {"text": f"{booked}, {is_sure}, {address.city}, {interrupt({'more': 1})}"}


APPS["form"] = on_text(chain(form))


@func.entrypoint()
def workflow(state):
    booked = book(state["text"]).result()
    return {"text": f"{booked}, {interrupt('Sure?')}"}


APPS["entrypoint"] = on_text(StateGraph(Text).add_node("it", workflow).add_edge(START, "it"))
APPS["endless"] = on_text(chain(join).add_edge("join", "join"), config={"recursion_limit": 3})


def scribble(state):
    state["messages"][0].content = "changed in place"
    return {"messages": [("assistant", "first"), {"role": "assistant", "content": "second"}]}


def forget(state):
    return {"messages": [RemoveMessage(it.id) for it in state["messages"][1:2]]}


def recite(state):
    note(" | ".join(it.text for it in state["messages"]))
    return {"messages": [RemoveMessage(state["messages"][0].id)]}


APPS["ids"] = agent(chain(scribble, forget, recite, pause, state=MessagesState).compile())


def talk(state):
    model.with_config(tags=["nostream"]).invoke("recall")
    model.invoke("anything")
    return {"messages": [model.invoke(state["messages"])]}


APPS["talk"] = agent(chain(talk, state=MessagesState).compile())


async def think(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


@tool("look_up")
def out_of_stock(order: str):
    """Fails for one order."""
    note(f"look_up {order}")
    if order == "B":
        raise LookupError("B is gone")
    return interrupt(f"Price of {order}?")


APPS["tool node"] = agent(
    chain(think, state=MessagesState)
    .add_node("tools", ToolNode([out_of_stock, shop.refund], handle_tool_errors=True))
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)


class Busy(Exception):
    pass


async def flaky(state):
    task = taskhold.current()
    note(f"flaky {task.idempotency_key}")
    if state["text"] == "hang":
        await asyncio.Event().wait()
    if state["text"] == "other":
        raise LookupError
    if task.attempt < int(state["text"]):
        raise Busy
    return {"text": "done"}


def recover(state, error: NodeError):
    return {"text": type(error.error).__name__}


def with_policies(**policies):
    builder = StateGraph(Text).add_node(flaky, error_handler=recover, **policies)
    return on_text(builder.add_edge(START, "flaky"))


APPS["retry"] = with_policies(retry_policy=RetryPolicy(initial_interval=0.01, retry_on=Busy))
APPS["timeout"] = with_policies(timeout=0.05)


def clerk(refund=True, **settings):
    approval = HumanInTheLoopMiddleware({"refund": refund}, **settings)
    return create_agent(model, [shop.look_up, shop.refund], middleware=[approval])


APPS["per call"] = agent(clerk(interrupt_mode="per_call"))
APPS["respond"] = agent(clerk({"allowed_decisions": ["respond"], "description": "What now?"}))


def tidy(state):
    return {"messages": [RemoveMessage(it.id) for it in state["messages"] if it.type == "tool"]}


APPS["tidy"] = agent(chain(clerk(), tidy, pause, state=MessagesState).compile())
inner = clerk()


@tool("look_up")
async def delegate(order: str) -> str:
    """Hands the order to another agent."""
    return (await inner.ainvoke({"messages": [("user", f"refund {order}")]}))["messages"][-1].text


APPS["delegate"] = agent(create_agent(model, [delegate]))


@wrap_model_call
def around_model(request, handler):
    note("around model")
    return handler(request)


@wrap_tool_call
def around_tool(request, handler):
    note("around tool")
    return handler(request)


APPS["sync middleware"] = agent(
    create_agent(model, [out_of_stock], middleware=[around_model, around_tool])
)
redaction = PIIMiddleware("planet", detector="world", apply_to_output=True)
APPS["redacted"] = agent(create_agent(model, middleware=[redaction]))


class look_up(BaseModel):
    """The mock calls a tool of this name."""

    order: str


APPS["structured"] = agent(create_agent(model, response_format=ToolStrategy(look_up)))


class OutOfStock(Exception):
    def __init__(self, *, order: str):
        super().__init__(f"No {order}")


def with_fallback():
    """LangGraph's customer support tutorial handles the errors of its tools in this way."""

    def look_up(order: str) -> str:
        """Returns the price of an order."""
        note(f"look_up {order}")
        if order == "gone":
            raise OutOfStock(order=order)
        return interrupt("Price?") if order == "unclear" else "5"

    def apologize(state):
        note("fallback")
        calls, error = state["messages"][-1].tool_calls, str(state["error"])
        return {"messages": [ToolMessage(error, tool_call_id=it["id"]) for it in calls]}

    tools = ToolNode([look_up]).with_fallbacks([RunnableLambda(apologize)], exception_key="error")
    ask = ("ask", lambda state: {"messages": [model.invoke(state["messages"])]})
    return agent(chain(ask, ("tools", tools), pause, state=MessagesState).compile())


APPS["fallback"] = with_fallback()


def report(state):
    """Workers in LangGraph's multi-agent tutorials report in the role of the user."""
    replies = {"named": [HumanMessage("Found it.", name="researcher")], "plain": ["Found it."]}
    return {"messages": replies.get(state["messages"][-1].text, [])}


APPS["report"] = agent(chain(report, pause, state=MessagesState).compile())


@dataclass
class Customer:
    tenant: str


class Listener(BaseCallbackHandler):
    def on_chat_model_start(self, *_, **__):
        note("heard model")

    def on_chain_start(self, *_, **__):
        note("heard chain")


def visit(state, config, runtime: Runtime[Customer]):
    place = (runtime.context.tenant, config["configurable"]["thread_id"])
    visits = len(runtime.store.search(place)) + 1
    runtime.store.put(place, str(visits), {})
    return {"messages": [("assistant", f"visit {visits} to {runtime.context.tenant}")]}


class UnusedSaver(InMemorySaver):
    async def aget_tuple(self, config):
        raise AssertionError("The graph's own checkpointer was read.")


APPS["compiled in"] = agent(
    chain(think, visit, pause, state=MessagesState).compile(UnusedSaver(), store=InMemoryStore()),
    context=lambda task: Customer(task.tenant),
    config={"callbacks": [Listener()]},
)
