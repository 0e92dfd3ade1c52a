"""`taskhold copy` moves a SQLite store to Postgres, with its tasks in flight."""

import json
import os
import sqlite3
import subprocess
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

from format_1.stores import Postgres
from harness import Receiver
from rig import ConfiguredNode, Task, until

SETTINGS = f'server.secret_key = "{"5e" * 32}"\npush.allow = "127.0.0.1"\n'
STALL = """
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
    CREATE TRIGGER stall BEFORE INSERT ON words EXECUTE FUNCTION stall()
"""
STALLED = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'PgSleep'
"""


class Refuser(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(503)

    def log_message(self, *_):
        pass


def copy(source: str, target: str) -> subprocess.Popen:
    command = [os.environ["TASKHOLD_BIN"], "copy", source, target]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def refusal(source: str, target: str) -> str:
    said = (copying := copy(source, target)).communicate()[0]
    assert copying.returncode != 0, said
    return said


def send(node, text: str, **configuration) -> dict:
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    params = {"message": message, "configuration": configuration}
    return params | node.rpc("SendMessage", **params)


def test_after_a_copy_tasks_read_the_same_and_finish_and_webhooks_arrive(tmp_path, running):
    postgres, receiver = Postgres(tmp_path), running(Receiver())
    node = running(ConfiguredNode(tmp_path, SETTINGS))
    source = node.flags[1]
    texts = ["tab\tand \\N and\r\nünï\0code", "large " * 20_000, "stream 3000", "fail", "ask"]
    sent = [send(node, text) for text in texts]
    tasks = [Task(node, it["task"]["id"]) for it in sent]
    sleeping, stepping = node.send("sleep 2"), node.send("steps 4 400")
    before = [task.get() for task in tasks]
    assert node.admin("tasks?q=large")["totalSize"] == 1

    # The receiver is down, so the server owes it this task's events.
    receiver.http.RequestHandlerClass, accept = Refuser, receiver.http.RequestHandlerClass
    owed = send(node, "owed", taskPushNotificationConfig={"url": receiver.url})["task"]["id"]
    until(lambda: node.admin("tasks?webhooks=failing")["tasks"])
    assert "another server is using it" in refusal(source, postgres.url)
    node.kill()
    receiver.http.RequestHandlerClass = accept

    # A trigger stalls the first copy near its end, and there it is killed.
    subprocess.run([os.environ["TASKHOLD_BIN"], "migrate", "--database", postgres.url], check=True)
    postgres.execute(STALL)
    first = copy(source, postgres.url)
    until(lambda: postgres.number(STALLED))
    first.kill()
    first.communicate()
    postgres.execute(
        f"{STALLED.replace('count(*)', 'pg_terminate_backend(pid)')}; DROP FUNCTION stall CASCADE"
    )

    assert copy(source, postgres.url).communicate()[0].startswith("Copied 8 tasks.")
    assert "the target is not empty" in refusal(source, postgres.url)
    node.flags[1] = postgres.url
    node.start()
    assert [task.get() for task in tasks] == before
    assert node.admin("tasks?q=large")["totalSize"] == 1
    assert node.admin("tasks")["totalSize"] == 8
    resent = node.rpc("SendMessage", message=sent[0]["message"])
    assert resent["task"]["id"] == tasks[0].id

    for task in [tasks[-1].answer("Ada"), sleeping, stepping]:
        task.settled("COMPLETED")
    assert node.admin("tasks?q=ada")["totalSize"] == 1
    last = next(it.body for it in receiver if "COMPLETED" in json.dumps(it.body))
    assert last["statusUpdate"]["taskId"] == owed


@pytest.mark.parametrize("source", ["sqlite://missing.db", "postgres://x"])
def test_a_wrong_source_is_refused_and_not_created(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = refusal(source, "postgres:///unused")
    assert "no database at missing.db" in said or "from sqlite://PATH" in said
    assert not list(tmp_path.iterdir())


def test_another_programs_database_is_refused_and_left_alone(tmp_path):
    other = tmp_path / "other.db"
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE notes (text)")
    before = other.read_bytes()
    assert "that taskhold wrote" in refusal(f"sqlite://{other}", "postgres:///unused")
    assert other.read_bytes() == before
