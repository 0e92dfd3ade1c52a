"""A server whose config file and tenants a test changes while it runs."""

import json
import os
import subprocess
import uuid
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from harness import PATIENCE, Server

ADMIN = "the-admin-key-0123456789"
OLD_KEY, NEW_KEY = "5e" * 32, "a7" * 32
BASE = f"""
server.admin_key = "{ADMIN}"
server.secret_key = "{OLD_KEY}"
push.allow = "127.0.0.0/8"
tenants.default.agent = "demo"
"""


def message(text: str, **fields) -> dict:
    parts = [{"text": text}]
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}


class Operated(Server):
    def __init__(self, home: Path, config: str = BASE, database: str | None = None):
        home.mkdir(exist_ok=True)
        super().__init__(home, config)
        if database:
            self.flags[1] = database

    @property
    def log(self) -> str:
        return (self.home / "stderr.log").read_text()

    def connect(self) -> HTTPConnection:
        return HTTPConnection(self.url.removeprefix("http://"), timeout=3 * PATIENCE)

    def open(self, method: str, path: str, body=None, key=None, on=None) -> HTTPResponse:
        """Makes a request, on a new connection unless one is given."""
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        headers |= {} if on else {"Connection": "close"}
        connection = on or self.connect()
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()

    def call(self, *request, **options) -> tuple[int, dict]:
        with self.open(*request, **options) as response:
            return response.status, json.load(response)

    def admin(self, method: str, path: str, body=None) -> dict:
        status, reply = self.call(method, f"/admin/{path}", body, ADMIN)
        assert status == 200, reply
        return reply

    def refusal(self, method: str, path: str, body=None) -> str:
        status, reply = self.call(method, f"/admin/{path}", body, ADMIN)
        assert status in {400, 404}, reply
        return reply["error"]["message"]

    def write(self, config: str):
        (self.home / "taskhold.toml").write_text(config)

    def reload(self, config: str):
        self.write(config)
        self.admin("POST", "reload")

    def refuses(self, config: str) -> str:
        self.write(config)
        return self.refusal("POST", "reload")

    def add_tenant(self, name: str, **settings) -> dict:
        """Stores a tenant, and returns a key for it, with the key's id."""
        self.admin("PUT", f"tenants/{name}", {"agent": "demo"} | settings)
        return self.admin("POST", f"tenants/{name}/keys", {"caller": "web"})

    def send(self, tenant: str, key=None, text="hello", **configuration) -> tuple[int, dict]:
        body = {"message": message(text), "configuration": configuration}
        return self.call("POST", f"/{tenant}/message:send", body, key)

    def status_for(self, tenant: str, key=None) -> int:
        return self.call("GET", f"/{tenant}/tasks", None, key)[0]

    def command(self, *words: str, stdin: str = "") -> str:
        env = os.environ | {"TASKHOLD_URL": self.url, "TASKHOLD_TOKEN": ADMIN}
        command = [os.environ["TASKHOLD_BIN"], *words]
        return subprocess.check_output(command, env=env, input=stdin, text=True)
