"""What the adapters share: the page about them, and their check of a framework's version."""

import sys
from importlib import import_module, metadata

import pytest

from rig import ROOT
from stack import Stack
from taskhold._adapter import require

PAGE = ROOT / "docs/frameworks.md"
EXTRAS = {
    "langgraph": "langgraph",
    "pydantic_ai": "pydantic-ai",
    "openai_agents": "openai-agents",
    "adk": "adk",
    "a2a": "a2a",
}


def test_the_pages_agent_and_its_tool_that_asks(tmp_path):
    first, tool = (it.split("```")[0] for it in PAGE.read_text().split("```python\n")[1:])
    helpers = """
import taskhold
def search_orders(caller, order):
    print("searched", file=open("calls.notes", "a"), flush=True)
    return ["A-1", "A-2"]
asking = Agent("openai:gpt-6.1-sol", tools=[look_up])
"""
    app = """
plain, asks = app, agent(asking)
async def app(scope, receive, send):
    await (asks if os.path.exists("ask") else plain)(scope, receive, send)
"""
    (tmp_path / "page.py").write_text("\n".join(["import os", first, tool, helpers, app]))
    with Stack(tmp_path, "page:app", shared=False) as stack:
        task = stack.node.send("refund A-1").answer("yes").settled("COMPLETED")
        assert task.artifact("answer") == "Done: A-1 costs 30 euros; paid 30 euros; bye."

        (tmp_path / "ask").touch()
        task = stack.node.send("price A")
        assert task.settled("INPUT_REQUIRED").status() == "Which of ['A-1', 'A-2']?"
        assert task.answer("A-2").settled("COMPLETED").artifact("answer") == "Done: A-2; bye."
        assert stack.calls().count("searched") == 1


@pytest.mark.parametrize(("module", "extra"), EXTRAS.items())
def test_a_missing_framework_says_which_extra_to_install(module, extra, monkeypatch):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.delitem(sys.modules, f"taskhold.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install 'taskhold\[{extra}\]'"):
        import_module(f"taskhold.{module}")
    assert f"\n{extra} = [" in (ROOT / "python/pyproject.toml").read_text()


def test_a_context_that_all_callers_would_share_is_refused():
    from agents import Agent
    from langgraph.graph import MessagesState, StateGraph
    from pydantic_ai import Agent as PydanticAgent

    graph = StateGraph(MessagesState).add_node("it", lambda _: None).set_entry_point("it").compile()
    for module, mine, option in [
        ("openai_agents", Agent("Shop"), "context"),
        ("langgraph", graph, "context"),
        ("pydantic_ai", PydanticAgent("test"), "deps"),
    ]:
        with pytest.raises(TypeError, match=f"{option}=lambda task"):
            import_module(f"taskhold.{module}").agent(mine, secret="any", **{option: {"cart": []}})


def test_an_untested_version_says_which_to_install(monkeypatch):
    def require_with(installed):
        monkeypatch.setattr(metadata, "version", lambda _: installed)
        require("extra", "framework", "2.10")

    advice = r"pip install 'framework==2\.10\.\*'"
    for refused in ("2.9.7", "3.0.0"):
        with pytest.raises(ImportError, match=advice):
            require_with(refused)
    with pytest.warns(UserWarning, match=advice):
        require_with("2.11.0rc1")
