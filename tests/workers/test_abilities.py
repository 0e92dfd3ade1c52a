"""Steps that start with no order, runs that stay warm, and attempts that share a connection."""

from collections import Counter

import pytest

from rig import IS_FULL, Node, Task, Worker, until


@pytest.fixture
def worker(tmp_path, running) -> Worker:
    return running(Worker(tmp_path, "connections:app"))


@pytest.fixture
def node(tmp_path, running, worker) -> Node:
    return running(Node(tmp_path, worker.url))


def connections(worker: Worker, task: Task) -> list[str]:
    """The process and the request of each attempt that has run the task from the top."""
    return [it.removeprefix("top ") for it in worker.notes(task) if it.startswith("top ")]


def on_one_connection(node: Node, worker: Worker, *texts: str) -> list[Task]:
    """Starts a task for each text, again and again until they all come by one request."""

    def start():
        node.send("quick").result()
        tasks = [node.send(text) for text in texts]
        used = {until(lambda task=task: connections(worker, task))[0] for task in tasks}
        if len(used) == 1:
            return tasks
        for task in tasks:
            worker.open_gate(task)

    return until(start)


def test_a_step_that_crosses_a_cancel_reaches_the_hook(node, worker):
    task = node.send("booking")
    worker.wait_for_note(task, "booked")
    task.cancel()
    worker.wait_for_note(task, "undo")
    assert worker.notes(task)[-1].startswith("undo ['seat 7']")


def test_a_warm_loop_is_replayed_only_after_the_worker_or_the_server_is_killed(node, worker):
    def restart_server():
        node.kill()
        node.start()

    def answer(task: Task, texts: str):
        for text in texts:
            task.answer(text)
            worker.wait_for_note(task, f"kept {text}")
        task.settled("INPUT_REQUIRED")

    def answer_while_warm():
        """A run is warm only for ten seconds, so on a busy machine this may take another try."""
        task, _ = on_one_connection(node, worker, "interview", "quick")
        answer(task, "abc")
        return len(connections(worker, task)) == 1 and task

    task = until(answer_while_warm)
    for restart, texts in [(worker.restart, "def"), (restart_server, "ghi")]:
        restart()
        answer(task, texts)
    assert task.answer("enough").result() == "a b c d e f g h i"
    assert task.artifact("log") == "abcdefghi"
    assert [it[-1] for it in worker.notes(task) if it.startswith("kept")] == [*"abcdefghi"]
    assert "Traceback" not in worker.log.read_text()


def test_attempts_share_connections_to_each_process(tmp_path, running):
    worker = running(Worker(tmp_path, "connections:app", "--workers", "2"))
    until(lambda: worker.log.read_text().count("startup complete") == 2)
    node, attempts = running(Node(tmp_path, worker.url)), Counter()

    def have_both_shared():
        for task in [node.send("quick") for _ in range(8)]:
            assert task.result() == "done"
            attempts.update(connections(worker, task))
        return len({it.split()[0] for it, count in attempts.items() if count > 1}) == 2

    until(have_both_shared)


def test_a_worker_finishes_its_steps_and_exits_on_sigterm(node, worker):
    # A warm task keeps the worker for another ten seconds.
    task, _ = on_one_connection(node, worker, "gated", "interview" if IS_FULL else "quick")
    worker.wait_for_note(task, "waiting")
    worker.process.terminate()
    until(lambda: "Shutting down" in worker.log.read_text())
    worker.open_gate(task)
    assert task.result() == "done"
    until(lambda: worker.process.poll() is not None)
    assert "Traceback" not in worker.log.read_text()


def test_a_broken_attempt_fails_alone(node, worker):
    broken, other = on_one_connection(node, worker, "garbled", "gated")
    worker.open_gate(broken)
    broken.settled("FAILED")
    worker.open_gate(other)
    assert other.result() == "done"
    assert worker.notes(other)[1:] == ["waiting"]
