"""`toolnexus` turns each skill into a tool, which sends a message and polls for the result."""

import pytest
from toolnexus.a2a import agent, agent_tools

from harness import KEY


@pytest.fixture
async def tools(server):
    card = f"{server.url}/.well-known/agent-card.json"
    return await agent_tools(agent(card, timeout=20_000, poll_every=20))


async def test_each_skill_becomes_a_tool_of_its_own(tools):
    assert len({tool.name for tool in tools}) == len(tools) > 1
    assert all(tool.description for tool in tools)


async def test_a_tool_returns_the_tasks_output(tools):
    result = await tools[0].execute({"task": "hello"})
    assert (result.is_error, result.output) == (False, "hello")


async def test_a_key_opens_a_tenant(acme):
    card, headers = f"{acme}/.well-known/agent-card.json", {"Authorization": f"Bearer {KEY}"}
    [tool, *_] = await agent_tools(agent(card, headers=headers, poll_every=20))
    assert (await tool.execute({"task": "hello"})).output == "hello"


async def test_a_tool_polls_a_slow_task_to_its_end(tools):
    result = await tools[0].execute({"task": "steps 2 200"})
    assert (result.is_error, result.metadata["state"]) == (False, "completed")
    assert result.metadata["polls"] > 0


async def test_a_direct_reply_is_the_tools_output(tools):
    result = await tools[0].execute({"task": "reply"})
    assert (result.is_error, result.metadata["state"]) == (False, "completed")
    assert result.output


@pytest.mark.parametrize("text", ["fail", "reject"])
async def test_a_task_that_ends_badly_is_an_error_at_once(tools, text):
    result = await tools[0].execute({"task": text})
    assert (result.is_error, result.metadata["state"]) == (True, "failed")
