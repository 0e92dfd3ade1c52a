"""Workers and servers are killed, stopped and replaced, and tasks go on."""

import signal
from pathlib import Path

import pytest

from rig import WAITING, Node, Task, Worker, until


def check_ten_steps(task: Task, worker: Worker, interrupted: set[int]):
    tokens = task.result().split()
    assert task.artifact("steps") == "".join(f"{n} {token}\n" for n, token in enumerate(tokens))
    assert task.artifact("loose") == "0123456789"
    assert [it for it in task.said() if it.startswith("did")] == [f"did {n}" for n in range(10)]

    runs = [note.split()[1:] for note in worker.notes(task)]
    assert [int(index) for index, _, _ in runs] == sorted([*range(10), *interrupted])
    assert len({(index, key) for index, key, _ in runs}) == len({key for _, key, _ in runs}) == 10
    assert {attempt for _, _, attempt in runs} == {"1"}


def test_the_worker_the_server_and_both_are_killed_on_sqlite(node, worker):
    task = node.send("ten_steps 2 5 8")
    for index, victims in [(2, [worker]), (5, [node]), (8, [node, worker])]:
        worker.wait_for_note(task, f"step {index}")
        for victim in victims:
            victim.kill()
        for victim in victims:
            victim.start()
    check_ten_steps(task, worker, {2, 5, 8})


def test_the_worker_the_server_and_both_are_killed_on_two_postgres_nodes(
    tmp_path, running, worker, database
):
    homes = [tmp_path / "first", tmp_path / "second"]
    for home in homes:
        home.mkdir()
    first = running(Node(homes[0], worker.url, database))

    task = first.send("ten_steps 2 5 8")
    worker.wait_for_note(task, "step 2")
    worker.kill()
    worker.start()

    # Either node may take up a task that has waited, so the second starts only now.
    worker.wait_for_note(task, "step 5")
    second = running(Node(homes[1], worker.url, database))
    first.kill()

    # Only the second node can have got this far.
    worker.wait_for_note(task, "step 8")
    first.start()
    second.kill()
    worker.kill()
    worker.start()
    check_ten_steps(task, worker, {2, 5, 8})


def test_a_server_that_is_told_to_stop_lets_its_step_finish(node, worker):
    task = node.send("ten_steps 4")
    worker.wait_for_note(task, "step 4")
    node.process.terminate()
    worker.open_gate(task)
    assert node.process.wait() == 0
    node.kill()
    node.start()
    check_ten_steps(task, worker, set())


def connections_to(worker: Worker) -> int:
    established = "01"
    sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(it[2] == f"0100007F:{worker.port:04X}" and it[3] == established for it in sockets)


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="counts sockets as Linux lists them")
def test_a_parked_task_holds_no_connection_and_goes_on_with_another_worker(
    tmp_path, running, worker
):
    node = running(Node(tmp_path, worker.url))
    busy = node.send("patient")
    worker.wait_for_note(busy, "work")
    assert connections_to(worker) == 1
    worker.open_gate(busy)
    busy.settled("COMPLETED")

    asking, sleeping = node.send("greet").settled("INPUT_REQUIRED"), node.send("nap 15")
    worker.wait_for_note(sleeping, "first")
    # The pool keeps an idle connection for a few seconds.
    until(lambda: connections_to(worker) == 0)
    assert sleeping.state() == "WORKING"
    assert "taskhold_live_actors 0" in node.http("GET", "/metrics")

    worker.restart(GENERATION="the second worker")
    assert asking.answer("Ada").result() == "Hello, Ada"
    assert sleeping.result() == "the second worker"
    assert worker.notes(asking) == worker.notes(sleeping) == ["first"]


def test_a_task_says_once_that_it_waits_for_a_worker_that_is_down(node, worker):
    worker.kill()
    task = node.send("patient")
    assert "Connection refused" in until(task.status)
    worker.start()
    worker.wait_for_note(task, "work")
    until(lambda: task.status() == "")
    worker.open_gate(task)
    [said] = task.settled("COMPLETED").said()
    assert said.startswith(WAITING)


@pytest.mark.parametrize("restarts", [False, True], ids=["same server", "restarted server"])
def test_the_agents_status_is_back_when_its_worker_is(node, worker, restarts):
    task = node.send("interlude")
    worker.wait_for_note(task, "first")
    worker.kill()
    node.http("POST", f"/admin/tasks/{task.id}/signal", {"name": "news", "payload": 1})
    until(lambda: task.status().startswith(WAITING))
    activity = task.activity()
    assert activity == {"kind": "heldUp", "text": task.status()}
    if restarts:
        node.kill()
        node.start()
        until(lambda: node.log.count(WAITING) == 2)
        node.kill()
    worker.start()
    if restarts:
        node.start()
    worker.wait_for_note(task, "work")
    until(lambda: task.status() == "Working on it")
    # The cause may change, as from a reset connection to a refused one, but none is said twice.
    first, *causes = task.said()
    assert first == "Working on it"
    assert activity["text"] in causes
    assert sorted(causes) == sorted({it for it in causes if it.startswith(WAITING)})


def test_waiting_for_the_worker_hides_no_later_status(node, worker):
    worker.kill()
    task = node.send("greet")
    until(task.status)
    worker.start()
    task.answer("Ada").settled("COMPLETED")
    assert task.said()[1:] == ["Starting", "Who are you?", "Greeting", "Hello, Ada"]


def test_the_cancel_hook_waits_for_the_worker(node, worker):
    task = node.send("greet").settled("INPUT_REQUIRED")
    worker.kill()
    task.cancel()
    until(lambda: WAITING in node.log)
    assert task.activity()["kind"] == "cleaningUp"
    worker.start()
    worker.wait_for_note(task, "undo")


def test_an_at_most_once_step_is_not_run_again(node, worker):
    task = node.send("once")
    until(lambda: task.artifact("mail"))
    worker.kill()
    worker.start()
    assert task.result() == "unknown"
    assert (worker.notes(task), task.artifact("mail")) == (["send"], "")


def test_a_crash_neither_uses_up_a_retry_nor_gives_one_back(node, worker):
    task = node.send("second_try")
    worker.wait_for_note(task, "try 2")
    worker.kill()
    worker.open_gate(task)
    worker.start()
    assert worker.notes(task.settled("COMPLETED")) == ["try 1", "try 2", "try 2"]


def test_a_journal_that_no_longer_fits_holds_its_task(node, worker):
    task = node.send("changed").settled("INPUT_REQUIRED")
    worker.restart(GENERATION="2")
    assert "the code expects a signal" in task.answer("yes").held()


def test_a_frozen_worker_is_given_up_and_writes_nothing_more(tmp_path, running, worker):
    node = running(Node(tmp_path, worker.url, timeout="2s"))
    task = node.send("ten_steps 3")
    worker.wait_for_note(task, "step 3")
    worker.process.send_signal(signal.SIGSTOP)
    until(lambda: "it was silent for 2s" in node.log)
    worker.open_gate(task)
    worker.process.send_signal(signal.SIGCONT)
    check_ten_steps(task, worker, {3})


def test_a_worker_gives_up_a_frozen_server(tmp_path, running, worker):
    node = running(Node(tmp_path, worker.url, timeout="2s"))
    task = node.send("book")
    worker.wait_for_note(task, "hold")
    node.process.send_signal(signal.SIGSTOP)
    worker.wait_for_note(task, "stopped")


def test_heartbeats_keep_a_step_going_past_the_timeout(tmp_path, running, worker, duplex):
    node = running(Node(tmp_path, worker.url, timeout="2s", duplex=duplex))
    task = node.send("patient")
    worker.wait_for_note(task, "work")
    node.send("nap 3").result()
    worker.open_gate(task)
    assert worker.notes(task.settled("COMPLETED")) == ["work"]
