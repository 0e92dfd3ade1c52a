"""The server and the worker that run on a store, and how its tasks are taken to their end."""

import copy
import json
from pathlib import Path

from format_1.runs import Runs
from format_1.services import ADDRESS, URL
from harness import Server
from rig import SECRET, WAITING, Node, Task, Worker, until

# Each has an agent of its own, under the same key.
TENANTS = ["rust", "limited", "python", "stranded", "llm", "remote", "resending"]


def config(agents: dict[str, str]) -> str:
    """A configuration that gives each tenant in `agents` the agent of that key."""
    tenants = (
        f'tenants.{it}.agent = "{key}"\ntenants.{it}.open = true\n' for it, key in agents.items()
    )
    return f'server.secret_key = "{"5e" * 32}"\n{"".join(tenants)}'


def without_agents() -> str:
    """Has none of the stored tasks' agents and reaches no webhook, so every task stays as it is."""
    return config(dict.fromkeys([*TENANTS, "default"], "demo"))


def with_agents(python: Worker, stranded: Worker) -> str:
    agents = f"""
        push.allow = "{ADDRESS[0]}"
        tenants.limited.deadline = "876000h"
        [agents]
        limited = {{ kind = "demo" }}
        rust = {{ kind = "demo" }}
        python = {{ kind = "http", url = "{python.url}", secret = "{SECRET}" }}
        stranded = {{ kind = "http", url = "{stranded.url}", secret = "{SECRET}" }}
        llm = {{ kind = "llm", base_url = "{URL}/model", model = "any", tools = ["shop", "peer"] }}
        shop = {{ kind = "mcp", url = "{URL}/mcp", approve = ["erase"], read_only = ["read"] }}
        peer = {{ kind = "a2a", card = "{URL}" }}
        remote = {{ kind = "a2a", card = "{URL}" }}
        resending = {{ kind = "a2a", card = "{URL}", resend = true }}
    """
    return config({tenant: tenant for tenant in TENANTS}) + agents


def worker(home: Path, runs: Runs, is_writing: bool = False) -> Worker:
    env = {"FORMAT_1_RUNS": str(runs.path), "FORMAT_1_WRITING": str(int(is_writing))}
    return Worker(home, "format_1.agents:app", **env)


class Site(Node):
    """`taskhold serve` with several tenants."""

    rpc_path = None

    def __init__(self, home: Path, database: str, config: str):
        Server.__init__(self, home, config)
        self.flags[1] = database

    def of(self, tenant: str, version: str = "1.0") -> "Site":
        """The same server, as a client of that tenant calls it."""
        site = copy.copy(self)
        site.rpc_path = f"/{tenant}?A2A-Version={version}"
        return site

    def task(self, case: dict) -> Task:
        return Task(self.of(case["tenant"]), case["id"])

    def http(self, method: str, path: str, body=None) -> str:
        return super().http(method, self.rpc_path if path == "/" else path, body)

    def detail(self, task: Task) -> dict:
        return json.loads(self.http("GET", f"/admin/tasks/{task.id}/full"))

    def wait_until(self, task: Task, activity: str):
        until(lambda: self.detail(task)["activity"]["kind"] == activity)

    def webhooks(self, task: Task) -> dict:
        return task.node.rpc("ListTaskPushNotificationConfigs", taskId=task.id)

    def wait_for_webhooks(self, task: Task):
        until(lambda: not any(it["pending"] for it in self.detail(task)["webhooks"]))

    def signal(self, task: Task):
        self.http("POST", f"/admin/tasks/{task.id}/signal", {"name": "paid", "payload": "in cash"})

    def retry(self, task: Task) -> Task:
        reply = json.loads(self.http("POST", f"/admin/tasks/{task.id}/retry", {}))
        return Task(task.node, reply["task"]["id"])

    def go_on(self, case: dict) -> Task:
        """Gives a task what it waits for. Returns it, or its retry."""
        task = self.task(case)
        match case["needs"]:
            case "answer":
                task.node.send("yes", taskId=task.id)
            case "signal":
                self.signal(task)
            case "retry":
                return self.retry(task)
        return task

    def ending(self, task: Task) -> dict:
        """Waits for a task and its cancel hook to end. Returns what its client sees, less ids."""
        self.wait_until(task, "finished")
        got = task.get()
        history = map(all_text, got["history"])
        return {
            "state": task.state(),
            "status": task.status(),
            "history": [text for text in history if not text.startswith(WAITING)],
            "artifacts": {it["artifactId"]: all_text(it) for it in got.get("artifacts", [])},
            "metadata": got.get("metadata", {}),
        }


def all_text(holder: dict) -> str:
    return "".join(part.get("text", "") for part in holder["parts"])
