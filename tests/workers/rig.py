"""A worker under uvicorn, the real binary in front of it, and what a test does to both."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

from harness import PATIENCE, Server

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SECRET = "any long string will do, even with ü in it"
WAITING = "Waiting for the agent's worker."
HELD = "Waiting for a fix to the agent."
IS_FULL = os.environ.get("TASKHOLD_TEST_FULL") == "1"


def until(holds):
    """Polls, for what has no signal to wait on, and returns what was found."""
    deadline = time.monotonic() + 6 * PATIENCE
    while not (found := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def code_block(page: Path, language: str) -> str:
    """The first block of that language on a page of the docs."""
    return page.read_text().split(f"```{language}\n")[1].split("```")[0]


class Process:
    """A program that listens on `port`. A kill gets its whole process group."""

    def __init__(self, command: list, home: Path, port: int, env: dict | None = None):
        self.command, self.home, self.port = command, home, port
        self.env = os.environ | (env or {})
        self.url = f"http://127.0.0.1:{port}/"
        self.log = home / f"{port}.log"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.home, env=self.env, stdout=log, stderr=log, process_group=0
            )
        until(self.is_listening)

    def is_listening(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


class Worker(Process):
    def __init__(self, home: Path, app: str = "behaviours:app", *flags: str, **env: str):
        port = free_port()
        path = os.pathsep.join(map(str, [HERE, ROOT / "python/src", ROOT / "python/examples"]))
        command = [sys.executable, "-m", "uvicorn", app, "--port", str(port), *flags]
        super().__init__(command, home, port, {"PYTHONPATH": path, "WORKER_SECRET": SECRET} | env)

    def restart(self, **env: str):
        self.kill()
        self.env |= env
        self.start()

    def notes(self, task: "Task") -> list[str]:
        """What the agents in behaviours.py have noted about a task."""
        notes = self.home / f"{task.id}.notes"
        return notes.read_text().splitlines() if notes.exists() else []

    def shared_notes(self) -> list[str]:
        """What the agents in relatives.py have noted about all their tasks."""
        notes = self.home / "shared.notes"
        return notes.read_text().splitlines() if notes.exists() else []

    def wait_for_note(self, task: "Task", start: str, times: int = 1):
        until(lambda: sum(note.startswith(start) for note in self.notes(task)) >= times)

    def open_gate(self, task: "Task"):
        (self.home / f"{task.id}.gate").touch()

    def check_that_the_hook_waits_for_the_booking(self, task: "Task"):
        """For a `slow_booking` that has been stopped while its thread is at the gate."""
        time.sleep(1.5)
        self.open_gate(task)
        self.wait_for_note(task, "undo")
        start, end, undo = self.notes(task)
        assert (start, end) == ("start", "end")
        assert undo.startswith("undo ['seat 7']")


class Node(Server):
    """`taskhold serve`, with the worker at `url` as its agent."""

    def __init__(self, home: Path, url: str, database: str | None = None, config="", **settings):
        settings = {"kind": "http", "url": url, "secret": SECRET} | settings
        config += f"""
            server.secret_key = "{"5e" * 32}"
            tenants.default.agent = "mine"
            [agents.mine]
        """
        config += "\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
        super().__init__(home, config)
        if database:
            self.flags[1] = database

    def kill(self):
        if not self.process.stdout.closed:
            super().kill()

    @property
    def log(self) -> str:
        return (self.home / "stderr.log").read_text()

    def http(self, method: str, path: str, body=None) -> str:
        connection = HTTPConnection(self.url.removeprefix("http://"))
        body = None if body is None else json.dumps(body)
        connection.request(method, path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            text = response.read().decode()
        connection.close()
        assert response.status < 300, text
        return text

    def admin(self, path: str, body=None) -> dict:
        """Gets a path of the admin API, or posts `body` to it."""
        return json.loads(self.http("GET" if body is None else "POST", f"/admin/{path}", body))

    def is_ready(self) -> bool:
        with suppress(AssertionError):
            self.http("GET", "/ready")
            return True
        return False

    def command(self, *words: str) -> subprocess.CompletedProcess:
        """Runs `taskhold tasks ...` against this node."""
        command = [os.environ["TASKHOLD_BIN"], "tasks", *words]
        env = os.environ | {"TASKHOLD_URL": self.url}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def rpc(self, method: str, **params) -> dict:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = json.loads(self.http("POST", "/", call))
        assert "result" in reply, reply
        return reply["result"]

    def stream(self, text: str, **fields) -> list[dict]:
        """Sends a message, and returns the events of its stream once that has ended."""
        parts = [{"text": text}]
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage"}
        lines = self.http("POST", "/", call | {"params": {"message": message}}).split("\n")
        return [json.loads(it[5:])["result"] for it in lines if it.startswith("data:")]

    def send(self, text: str, *more_parts: dict, **fields) -> "Task":
        parts = [{"text": text}, *more_parts]
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
        sent = self.rpc("SendMessage", message=message, configuration={"returnImmediately": True})
        return Task(self, sent["task"]["id"])


class ConfiguredNode(Node):
    """A node whose config file is given in full."""

    def __init__(self, home: Path, config: str):
        Server.__init__(self, home, config)


def text_of(holder: dict) -> str:
    return "".join(part["text"] for part in holder.get("parts", []))


class Task:
    """A task, as its client sees it."""

    def __init__(self, node: Node, task_id: str):
        self.node, self.id = node, task_id

    def get(self) -> dict:
        return self.node.rpc("GetTask", id=self.id)

    def answer(self, text: str) -> "Task":
        return self.settled("INPUT_REQUIRED").node.send(text, taskId=self.id)

    def cancel(self):
        self.node.rpc("CancelTask", id=self.id)

    def at_rest(self) -> "Task":
        until(lambda: self.state() not in {"SUBMITTED", "WORKING"})
        return self

    def settled(self, state: str) -> "Task":
        assert self.at_rest().state() == state, self.get()
        return self

    def activity(self) -> dict:
        return self.node.admin(f"tasks/{self.id}")["activity"]

    def children(self) -> list["Task"]:
        pages = [self.node.admin(f"tasks/{self.id}/children")]
        while after := pages[-1]["after"]:
            pages.append(self.node.admin(f"tasks/{self.id}/children?after={after}"))
        return [Task(self.node, it["id"]) for page in pages for it in page["tasks"]]

    def held(self) -> str:
        """Waits until the task is held, and returns the reason that operators are given."""

        def reason():
            assert self.state() == "WORKING", self.get()
            activity = self.activity()
            return activity["kind"] == "mismatch" and activity["text"]

        return until(reason)

    def state(self) -> str:
        return self.get()["status"]["state"].removeprefix("TASK_STATE_")

    def status(self) -> str:
        return text_of(self.get()["status"].get("message", {}))

    def said(self) -> list[str]:
        """The agent's side of the history."""
        return [text_of(it) for it in self.get()["history"] if it["role"] == "ROLE_AGENT"]

    def artifact(self, name: str) -> str:
        artifacts = self.get().get("artifacts", [])
        return "".join(text_of(it) for it in artifacts if it["artifactId"] == name)

    def result(self) -> str:
        return self.settled("COMPLETED").status()

    def failure(self) -> str:
        return self.settled("FAILED").status()

    def cause(self) -> str:
        """What operators are told of a failure whose cause is kept from the client."""
        assert self.failure() == "The agent failed."
        timeline = self.node.admin(f"tasks/{self.id}/full")["timeline"]
        return next(it["text"] for it in timeline if it.get("state") == "TASK_STATE_FAILED")
