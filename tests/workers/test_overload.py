"""A server that is given more than it can take refuses the excess, and goes on serving.

The floods are small by default, and so are the budgets. With TASKHOLD_TEST_FULL=1 they are full
size against the default budgets, and the tests also check time and memory.
"""

import json
import os
import resource
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPResponse
from pathlib import Path

import pytest

from harness import PATIENCE, Receiver
from rig import IS_FULL, Process, free_port, until

OPEN_FILES, CONNECTIONS = (1024, 5000) if IS_FULL else (256, 300)
CLIENTS, MESSAGE_BYTES = (100, 15_000_000) if IS_FULL else (4, 400_000)
BUDGET = "" if IS_FULL else "server.max_buffered_bytes = 4_000_000"
MOST_MEMORY = 512_000_000
# The kind of part, whether the send blocks, and whether its body is chunked.
SENDS = [("text", True, False), ("raw", False, True), ("text", False, False), ("raw", True, False)]

KEY = "a-key-for-the-tenant-named-"
LONE = f'tenants.noisy = {{ agent = "demo", keys.app = "{KEY}noisy" }}\n'
SHARED = LONE + f'tenants.quiet = {{ agent = "demo", keys.app = "{KEY}quiet" }}\n'


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @classmethod
    def read(cls, response: HTTPResponse) -> "Reply":
        return cls(response.status, response.headers, response.read())

    @property
    def task(self) -> dict:
        assert self.status == 200, self.body
        reply = json.loads(self.body)
        return reply.get("task", reply)

    def says_to_retry(self) -> bool:
        return self.status in {429, 503} and int(self.headers["Retry-After"]) > 0


def headers(tenant: str | None) -> dict:
    key = {"Authorization": f"Bearer {KEY}{tenant}"} if tenant else {}
    return {"Content-Type": "application/json", "A2A-Version": "1.0"} | key


def head(line: str, tenant: str | None = "noisy", length: int = 0) -> bytes:
    fields = headers(tenant) | {"Host": "localhost", "Content-Length": length}
    lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def message(part: dict, **configuration) -> bytes:
    sent = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [part]}
    return json.dumps({"message": sent, "configuration": configuration}).encode()


class Server(Process):
    """The real binary, with a hard limit on its open files and a soft one that is far too low."""

    def __init__(self, home: Path, config: str):
        port = free_port()
        (home / "taskhold.toml").write_text(config)
        limit = f'ulimit -n {OPEN_FILES} && ulimit -S -n 32 && exec "$@"'
        serve = [os.environ["TASKHOLD_BIN"], "serve", "--listen", f"127.0.0.1:{port}"]
        super().__init__(["sh", "-c", limit, "sh", *serve, "--config", "taskhold.toml"], home, port)
        self.sockets = ExitStack()

    def __exit__(self, *_):
        self.kill()
        self.sockets.close()

    def call(self, line: str, tenant: str | None = "noisy", body=None) -> Reply:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=6 * PATIENCE)) as connection:
            connection.request(*line.split(), body, headers(tenant))
            return Reply.read(connection.getresponse())

    def send(self, tenant: str, text: str, **configuration) -> dict:
        body = message({"text": text}, **configuration)
        return self.call("POST /message:send", tenant, body).task

    def hold(self, sent: bytes) -> socket.socket:
        """Opens a connection, sends these bytes, and reads nothing."""
        held = self.sockets.enter_context(socket.socket())
        held.settimeout(6 * PATIENCE)
        # Small segments and a small window keep the kernel from taking a reply off the server.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        held.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        held.connect(("127.0.0.1", self.port))
        with suppress(ConnectionError):
            held.sendall(sent)
        return held

    def check_memory(self):
        if IS_FULL:
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
            print(f"peak memory: {peak // 1_000_000} MB")
            assert peak < MOST_MEMORY


def status_of(held: socket.socket) -> int:
    return int(held.recv(len("HTTP/1.1 200"), socket.MSG_PEEK | socket.MSG_WAITALL).split()[1])


@pytest.fixture
def serve(tmp_path, running):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    return lambda config: running(Server(tmp_path, config))


@pytest.mark.parametrize("kind", ["silent", "keep-alive", "half a head", "half a body", "stream"])
def test_one_tenants_idle_connections_leave_room_for_another(serve, running, kind):
    server, receiver = serve(SHARED + 'push.allow = ["127.0.0.1"]'), running(Receiver())
    parked = server.send("noisy", "ask")["id"]
    sent = {
        "silent": b"",
        "keep-alive": head("GET /tasks/none"),
        "half a head": head("GET /tasks")[:-9],
        "half a body": head("POST /message:send", length=100) + b"{",
        "stream": head(f"GET /tasks/{parked}:subscribe"),
    }[kind]

    slowest = 0.0
    for _ in range(5):
        for _ in range(CONNECTIONS // 5):
            server.hold(sent)
        started = time.monotonic()
        assert server.send("quiet", "hello")["status"]["state"] == "TASK_STATE_COMPLETED"
        slowest = max(slowest, time.monotonic() - started)

    task = server.send("quiet", "hello", taskPushNotificationConfig={"url": receiver.url})
    assert task["id"] in json.dumps(next(iter(receiver)).body)
    assert server.call("GET /ready", None).status == 200
    assert "could not accept" not in server.log.read_text()
    if IS_FULL:
        print(f"slowest send: {slowest:.3f} s")
        assert slowest < 1


@pytest.mark.parametrize(
    ("config", "places", "status"), [(SHARED, 4, 429), (LONE, 14, 503)], ids=["shared", "lone"]
)
def test_a_request_past_the_connections_is_refused_until_one_closes(serve, config, places, status):
    server = serve(config + "server.max_connections = 16")
    subscribe = head(f"GET /tasks/{server.send('noisy', 'ask')['id']}:subscribe")
    for _ in range(32):
        assert status_of(server.hold(head("POST /noisy/message:send", None, length=100))) == 401
    for _ in range(places):
        stream = server.hold(subscribe)
        assert status_of(stream) == 200

    refusal = server.call("GET /tasks")
    assert (refusal.status, refusal.headers["Connection"]) == (status, "close")
    assert refusal.says_to_retry()
    assert server.call("GET /health", None).status == 200
    stream.close()
    until(lambda: server.call("GET /tasks").status == 200)


@pytest.mark.parametrize(("field", "blocking", "chunked"), SENDS if IS_FULL else SENDS[:2])
def test_each_of_many_large_sends_is_completed_or_told_to_retry(serve, field, blocking, chunked):
    server = serve(LONE + BUDGET)
    part = {field: "A" * MESSAGE_BYTES}
    start, rest = message(part, returnImmediately=not blocking).split(b'"messageId": "')

    def send(number: int) -> Reply:
        pieces = [start, b'"messageId": "%d' % number, rest]
        reply = server.call(
            "POST /message:send", body=iter(pieces) if chunked else b"".join(pieces)
        )
        assert reply.status == 200 or reply.says_to_retry(), reply.body
        return reply

    with ThreadPoolExecutor(CLIENTS) as pool:
        sends = pool.map(send, range(CLIENTS))
        server.send("noisy", "a small one")
        accepted = [reply.task["id"] for reply in sends if reply.status == 200]

    def completed() -> int:
        page = server.call("GET /tasks?status=TASK_STATE_COMPLETED&pageSize=1")
        return page.status == 200 and json.loads(page.body)["totalSize"]

    assert accepted
    until(lambda: completed() == len(accepted) + 1)
    assert server.call(f"GET /tasks/{accepted[0]}").task["artifacts"][0]["parts"] == [part]
    print(f"accepted: {len(accepted)}")
    server.check_memory()


@pytest.mark.parametrize("kind", ["get", "stream"])
def test_replies_that_nobody_reads_use_only_their_tenants_share(serve, kind):
    server, text = serve(SHARED + BUDGET), "A" * MESSAGE_BYTES
    task = server.send("noisy", text)["id"]
    # The stream starts at the task's first event.
    lines = {"get": f"GET /tasks/{task}", "stream": f"GET /v1/tenants/noisy/tasks/{task}/subscribe"}
    unread = [server.hold(head(lines[kind])) for _ in range(CLIENTS)]
    assert {status_of(held) for held in unread} == {200, 429}

    server.send("noisy", "a small one")
    assert server.send("quiet", text)["artifacts"][0]["parts"] == [{"text": text}]
    server.check_memory()
    server.sockets.close()
    until(lambda: server.call(f"GET /tasks/{task}").status == 200)


def test_streams_that_had_to_wait_for_room_miss_nothing(serve):
    server, name = serve(LONE + BUDGET), "A" * MESSAGE_BYTES
    task = server.send("noisy", "ask")["id"]
    # Each stream reads through a tiny window, so even the full form has only a few.
    streams = [server.hold(head(f"GET /tasks/{task}:subscribe")) for _ in range(4)]
    assert {status_of(stream) for stream in streams} == {200}
    answer = json.loads(message({"text": name}, returnImmediately=True))
    answer["message"]["taskId"] = task
    assert server.call("POST /message:send", body=json.dumps(answer)).status == 200

    def check(stream: socket.socket):
        response = HTTPResponse(stream)
        response.begin()
        lines = response.read().splitlines()
        ids = [int(line[3:]) for line in lines if line.startswith(b"id:")]
        assert ids == list(range(ids[0], ids[-1] + 1))
        assert sum(f"Hello, {name}".encode() in line for line in lines) == 1
        assert any(b"TASK_STATE_COMPLETED" in line for line in lines)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(check, streams))
    server.check_memory()


def test_a_blocking_send_whose_output_does_not_fit_waits_for_room(serve):
    server = serve(LONE + "server.max_buffered_bytes = 100_000")
    with ThreadPoolExecutor(4) as pool:
        for task in pool.map(lambda _: server.send("noisy", "stream 300"), range(4)):
            assert task["status"]["state"] == "TASK_STATE_COMPLETED"
            assert len(task["artifacts"][0]["parts"]) == 300


@pytest.mark.skipif(not IS_FULL, reason="it waits for a minute")
def test_a_connection_that_does_not_read_its_reply_is_closed(serve):
    server = serve(SHARED)
    get = f"GET /tasks/{server.send('noisy', 'A' * MESSAGE_BYTES)['id']}"
    assert status_of(server.hold(head(get))) == 200
    assert server.call(get).status == 429
    until(lambda: server.call(get).status == 200)


def test_malformed_requests_count_against_the_rate_but_cards_and_probes_do_not(serve):
    limited = f'agent = "demo"\nkeys.app = "{KEY}noisy"\nlimits.requests_per_second = 1'
    server = serve(f"[tenants.noisy]\n{limited}")
    for line, body in [("POST /", "{"), ("POST /message:send", "[]"), ("GET /noisy/none", None)]:
        refusal = next(
            filter(Reply.says_to_retry, (server.call(line, body=body) for _ in range(50)))
        )
        assert refusal.status == 429
        assert ("jsonrpc" in json.loads(refusal.body)) == (line == "POST /")
    for line in ["GET /noisy/.well-known/agent-card.json", "GET /health"] * 3:
        assert server.call(line).status == 200
