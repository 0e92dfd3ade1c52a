"""Workers that are not the package: a faulty one, and the plain one that docs/workers.md prints."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig import HERE, ROOT, SECRET, WAITING, Node, Process, code_block, free_port, until

LINES = "application/x-ndjson"
BEGIN = '{"begin": {"key": ["a", 0], "as": {"step": {}}}}\n'


class Parrot(BaseHTTPRequestHandler):
    """Replies with the status, media type and body that the task's message spells out."""

    def do_POST(self):
        attempt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if attempt["protocol"] != 1:
            return self.send_error(426)
        status, media_type, body, times = json.loads(attempt["task"]["message"]["parts"][0]["text"])
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body.encode() * times)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def parrot():
    with ThreadingHTTPServer(("127.0.0.1", 0), Parrot) as parrot:
        threading.Thread(target=parrot.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{parrot.server_port}/?key=in-the-url"
        parrot.shutdown()


def send(node, body="", status=200, media_type=LINES, times=1):
    return node.send(json.dumps([status, media_type, body, times]))


@pytest.fixture(scope="module")
def reply(tmp_path_factory, parrot):
    with Node(tmp_path_factory.mktemp("node"), parrot, duplex=False) as node:
        yield partial(send, node)
        assert "in-the-url" not in node.log


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("Traceback\n", "expected value"),
        ('{"finish": {}}\n', "unknown variant `finish`"),
        ('{"begin": {"key": ["a", 0]}}\n', "missing field `as`"),
        ('{"begin": {"key": ["a", 0], "as": {"sleep": {"seconds": -1}}}}\n', "negative"),
        ('{"value": {"key": ["a", 0], "value": 1}}\n', 'not told to run the step "a"'),
        (BEGIN.replace("}}}}", '}}, "started": true}}'), 'not told to run the step "a"'),
        ('{"idle": []}\n', "awaits nothing"),
        ('{"idle": [["a", 0]]}\n', "has not begun"),
        (BEGIN + '{"idle": [["a", 0]]}\n', "whose outcome it already has"),
    ],
)
def test_a_malformed_reply_fails_its_task(reply, body, cause):
    failure = reply(body).failure()
    assert failure.startswith("The worker's reply is not valid")
    assert cause in failure


def test_an_endless_line_is_cut_off(reply):
    assert "larger than 16 MiB" in reply("x" * 1024, times=17 << 10).failure()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"body": "<html>", "media_type": "text/html"}, "check the agent's `url`"),
        ({"status": 404}, "404 Not Found; check the agent's `url`"),
        ({"status": 429}, "429"),
        ({"status": 500}, "500"),
        ({"status": 503}, "503"),
    ],
)
def test_a_busy_or_wrong_server_is_waited_for(tmp_path, running, parrot, fault, cause):
    status = until(send(running(Node(tmp_path, parrot, duplex=False)), **fault).status)
    assert status.startswith(WAITING)
    assert cause in status
    assert "in-the-url" not in status + (tmp_path / "stderr.log").read_text()


def test_nothing_after_the_last_line_is_stored(reply):
    late = '{"status": {"message": {"parts": [{"text": "late"}]}}}\n'
    assert reply('\r\n{"complete": {}}\r\n' + late).settled("COMPLETED").said() == []


def test_a_wrong_secret_holds_up_tasks_until_it_is_right(node, worker):
    old = node.send("greet").settled("INPUT_REQUIRED")
    worker.restart(WORKER_SECRET="another secret altogether")

    new = node.send("greet")
    assert "its secret is not the agent's `secret`" in until(new.status)
    assert "signed with another secret" in worker.log.read_text()
    assert worker.notes(new) == []
    old.answer("Ada")
    assert "its secret is not" in until(old.status)

    worker.restart(WORKER_SECRET=SECRET)
    assert old.result() == new.answer("Ada").result() == "Hello, Ada"


@pytest.mark.parametrize(
    ("setting", "fault"),
    [
        ({"secret": ""}, "`agents.mine.secret` is empty"),
        ({"timeout": "10ms"}, "`agents.mine.timeout` must be at least a second"),
        ({"url": "127.0.0.1:9000"}, "`agents.mine.url` must be an http or https URL"),
    ],
)
def test_a_wrong_setting_stops_the_server(tmp_path, setting, fault):
    with pytest.raises(RuntimeError, match=fault):
        Node(tmp_path, **{"url": "http://127.0.0.1:9000/"} | setting).start()


@pytest.mark.parametrize(
    "source",
    [code_block(ROOT / "docs/workers.md", "js"), (HERE / "first_worker.mjs").read_text()],
    ids=["as the manual has it", "as it first had it"],
)
def test_a_javascript_worker_that_announces_nothing_works_through_an_outage(
    tmp_path, running, source
):
    port = free_port()
    (tmp_path / "worker.mjs").write_text(source)
    env = {"WORKER_SECRET": SECRET, "PORT": str(port)}
    worker = running(Process(["node", "worker.mjs"], tmp_path, port, env))
    task = running(Node(tmp_path, worker.url, duplex=False)).send("roll")
    question = task.settled("INPUT_REQUIRED").status()
    roll = question.split()[2].rstrip(".")
    worker.kill()
    assert until(task.answer("Ada").status).startswith(WAITING)
    worker.start()
    assert task.result() == f"Ada rolled {roll}."
