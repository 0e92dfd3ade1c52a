"""`openstackai` on the plain endpoints.

Its `health_check()` is left out: it wants the word "healthy", where its own documents say "ok".
"""

import httpx
import pytest
from openstackai.a2a.client import A2AClient, A2AClientError, RemoteAgent
from openstackai.a2a.protocol import A2AMessage, A2ATask, TaskStatus

from harness import KEY


@pytest.fixture
def client(server):
    return A2AClient(server.url)


def test_the_card_lists_skills_as_strings(client, server):
    card = client.get_card()
    assert card.name != "Unknown"
    assert card.url.rstrip("/") == server.url
    assert {type(skill) for skill in card.skills} == {str}


def test_send_returns_the_tasks_output(client):
    response = client.send("hello", context={"locale": "en"})
    assert (response.status, response.content) == (TaskStatus.COMPLETED, "hello")
    assert response.task_id


def test_the_last_message_of_a_conversation_is_the_request(client):
    turns = [("user", "fail"), ("agent", "That failed."), ("user", "hello")]
    task = A2ATask(messages=[A2AMessage(role=role, content=text) for role, text in turns])
    assert client.submit_task(task).content == "hello"


def test_a_direct_reply_is_a_completed_task(client):
    response = client.send("reply")
    assert response.is_success
    assert response.content


@pytest.mark.parametrize("text", ["fail", "reject"])
def test_a_task_that_ends_badly_says_why(client, text):
    response = client.send(text)
    assert response.status == TaskStatus.FAILED
    assert response.error


def test_a_question_is_pending_until_a_task_of_its_id_answers(client):
    question = client.send("ask")
    assert (question.status, question.content) == (TaskStatus.PENDING, "What is your name?")
    answer = client.submit_task(A2ATask.from_text("Ada", id=question.task_id))
    assert (answer.task_id, answer.content) == (question.task_id, "Hello, Ada")


def test_a_remote_agents_session_is_one_context(server):
    agent = RemoteAgent(server.url)
    session = agent.start_session()
    assert [agent.run(text).output for text in ("one", "two")] == ["one", "two"]
    assert httpx.get(f"{server.url}/tasks", params={"contextId": session}).json()["totalSize"] == 2


def test_a_key_opens_a_tenant(acme):
    assert A2AClient(acme, api_key=KEY).send("hello").content == "hello"
    with pytest.raises(A2AClientError) as raised:
        A2AClient(acme).send("hello")
    assert raised.value.status_code == 401


def test_a_refusal_raises_the_clients_error_with_the_reason(client):
    with pytest.raises(A2AClientError, match="messages") as raised:
        client.submit_task(A2ATask(messages=[]))
    assert raised.value.status_code == 400
