"""Large content is stored once, and is gone when the last task that refers to it is."""

import base64
import random

import pytest

from format_1.stores import Postgres
from rig import IS_FULL, Node, Worker, text_of

ATTACHMENT_BYTES = 10_000_000 if IS_FULL else 1_000_000


def attachment(size: int, seed: int = 0) -> dict:
    content = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return {"raw": content, "filename": f"scan{seed}.pdf"}


@pytest.fixture
def worker(tmp_path, running):
    return running(Worker(tmp_path, "historian:app"))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_twenty_turns_after_an_attachment_store_it_once(kind, tmp_path, running, worker):
    postgres = Postgres(tmp_path) if kind == "postgres" else None
    node = running(Node(tmp_path, worker.url, postgres and postgres.url))

    def stored() -> int:
        node.process.terminate()
        node.process.communicate()
        if postgres:
            size = postgres.number("SELECT pg_database_size(current_database())")
        else:
            size = sum(file.stat().st_size for file in tmp_path.glob("taskhold.db*"))
        node.start()
        return size

    before, file = stored(), attachment(ATTACHMENT_BYTES)
    first = node.send("read this", file, contextId="talk").at_rest()
    for turn in range(20):
        said = node.send(f"turn {turn}", contextId="talk").result()
        assert said.startswith(str(ATTACHMENT_BYTES))
        assert said.count("|") == turn
    grown = stored() - before
    print(f"{kind}: grew by {grown} bytes")
    # Base64 makes a file a third larger. At full size, this comes to just under 15 MB.
    assert grown < ATTACHMENT_BYTES * 4 / 3 + 1_600_000
    assert first.get()["history"][0]["parts"][1] == file

    node.http("DELETE", f"/admin/tasks/{first.id}/conversation")
    if postgres:
        assert postgres.number("SELECT count(*) FROM contents") == 0
    else:
        stored()
        piece = file["raw"][100_000:100_040].encode()
        assert piece not in (tmp_path / "taskhold.db").read_bytes()


def test_content_is_read_only_for_a_reply_that_shows_it(tmp_path, running, worker):
    postgres = Postgres(tmp_path)
    node = running(Node(tmp_path, worker.url, postgres.url))
    task = node.send("long " * 20_000, attachment(100_000)).at_rest()
    postgres.execute("DELETE FROM contents")

    assert "history" not in node.rpc("GetTask", id=task.id, historyLength=0)
    assert node.admin("tasks")["tasks"][0]["preview"].startswith("long long")
    with pytest.raises(AssertionError, match="Internal error"):
        task.get()


def test_a_history_that_is_too_large_says_what_it_leaves_out(tmp_path, running, worker):
    node = running(Node(tmp_path, worker.url))
    for seed in range(2):
        node.send("read this", attachment(6_500_000, seed), contextId="talk").at_rest()
    asked = node.send("and now?", contextId="talk").at_rest()
    said = text_of(asked.get()["status"]["message"])
    assert said == "[Left out of this history: scan0.pdf, for its size.] | 6500000"
