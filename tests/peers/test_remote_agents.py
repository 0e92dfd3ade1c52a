"""Peers behind a taskhold server: as the tool of an LLM agent, and as a tenant's own agent."""

from contextlib import contextmanager

import pytest

from command import Taskhold
from harness import Server

CONFIG = """
[tenants.default]
agent = "{agent}"

[agents.helper]
kind = "llm"
base_url = "{model}"
model = "scripted"
instructions = "Ask the librarian."
tools = ["librarian"]

[agents.librarian]
kind = "a2a"
card = "{peer}/.well-known/agent-card.json"
poll_every = "50ms"
"""


@pytest.fixture
def serve(tmp_path, model):
    @contextmanager
    def serve(agent: str, peer: Taskhold):
        with Server(tmp_path, CONFIG.format(agent=agent, model=model, peer=peer.url)) as server:
            yield Taskhold(server.url)

    return serve


def test_librarian_lookup_returns_the_minimal_peers_text(serve, minimal):
    with serve("helper", minimal) as helper:
        assert helper.text("send", "Dune") == "The librarian says: Dune is on shelf 42.\n"


def test_librarian_lookup_returns_the_text_of_toolnexus(serve, toolnexus):
    with serve("helper", toolnexus) as helper:
        assert helper.text("send", "Dune") == "The librarian says: You said: Dune\n"


def test_a_tools_question_reaches_the_person(serve, official):
    with serve("helper", official) as helper:
        stdout, stderr = helper.run("send", "ask", "--prompt", "always", typed="Ada\n")
    assert (stdout, stderr.count("Who asks?")) == ("The librarian says: Hello, Ada\n", 1)


def test_a_tenant_gives_a_peer_stored_tasks_and_lists(serve, official):
    with serve("librarian", official) as front:
        assert front.text("send", "count") == "1\n2\n3\n"
        [task] = front.json("tasks", "list")
        assert task["status"]["state"] == "TASK_STATE_COMPLETED"


def test_init_writes_a_working_llm_agent(tmp_path, model):
    Taskhold(model).run("init", tmp_path, "--model", "scripted", "--base-url", model)
    with Server(tmp_path, (tmp_path / "taskhold.toml").read_text()) as server:
        assert Taskhold(server.url).text("send", "Hello") == "You said: Hello\n"
