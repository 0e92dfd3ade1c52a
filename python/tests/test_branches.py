"""What an agent awaits beside its task is waited for or refused, and never silently dropped."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import pytest
from test_app import Post, never, saved

from taskhold import _replay


async def lines_of(kinds, agent, **first):
    """The agent's lines for as long as they are of these kinds, and the first that is not."""
    post, lines = Post(agent, **first), []
    while (line := await post.line()).keys() <= kinds:
        lines.append(line)
    return lines, line


async def ending(agent, **first):
    """The names that the agent began, and its last line."""
    lines, last = await lines_of({"begin", "drop"}, agent, **first)
    return [line["begin"]["key"][0] for line in lines if "begin" in line], last


async def under_timeout(call):
    async with asyncio.timeout(3600):
        await call


async def in_group(*calls):
    async with asyncio.TaskGroup() as group:
        for call in calls:
            group.create_task(call)


async def in_generator(call):
    async def results():
        yield await under_timeout(call)

    async for _ in results():
        pass


async def in_turn(*calls, timeout=None):
    return [await it for it in asyncio.as_completed(calls, timeout=timeout)]


async def timed_later(call):
    branch = asyncio.create_task(call)
    await asyncio.sleep(0.02)
    await asyncio.wait_for(branch, 3600)


TIMEOUTS = {
    "timeout": under_timeout,
    "wait_for": lambda call: asyncio.wait_for(call, 3600),
    "wait": lambda call: asyncio.wait([asyncio.create_task(call)], timeout=3600),
    "over gather": lambda call: under_timeout(asyncio.gather(call)),
    "wait_for gather": lambda call: asyncio.wait_for(asyncio.gather(call), 3600),
    "over a group": lambda call: under_timeout(in_group(in_group(call))),
    "in a generator": in_generator,
    "as_completed": lambda call: in_turn(call, timeout=3600),
}


@pytest.mark.parametrize("timed", TIMEOUTS.values(), ids=TIMEOUTS)
@pytest.mark.parametrize("kind", ["step", "wait"])
async def test_a_timeout_of_asyncios_is_refused_before_it_fires(timed, kind):
    async def agent(task):
        await timed(task.step("it", never, task) if kind == "step" else task.wait_for("it"))

    _, last = await ending(agent)
    assert last["fail"]["kind"] == "misuse"
    assert "'it' is under a timeout" in last["fail"]["message"]


async def test_a_timeout_that_is_set_later_is_refused_at_the_park():
    async def agent(task):
        await timed_later(task.wait_for("it"))

    assert "'it' is under a timeout" in (await ending(agent))[1]["fail"]["message"]


async def test_a_cancel_that_a_replay_would_not_repeat_is_refused():
    async def agent(task):
        branch = asyncio.create_task(task.step("primary", never, task))
        await asyncio.sleep(0.1)
        branch.cancel()
        await asyncio.wait([branch])
        await task.step("fallback", never, task)

    begun, last = await ending(agent)
    assert begun == ["primary"]
    assert "'primary' was canceled by" in last["fail"]["message"]


async def test_such_a_cancel_is_refused_after_the_end_of_the_request_too():
    async def agent(task):
        asyncio.get_running_loop().call_later(0.1, asyncio.current_task().cancel)
        with suppress(asyncio.CancelledError):
            await task.step("primary", asyncio.sleep, 3600)

    post = Post(agent, run=[{"key": ["primary", 0], "attempt": 1}])
    post.write(more=False)
    await post.line()
    assert "'primary' was canceled by" in (await post.line())["fail"]["message"]


async def test_a_timeout_over_something_else_is_let_be():
    async def agent(task):
        async with asyncio.timeout(3600) as left:  # A variable keeps it within sight.
            branch = asyncio.create_task(task.wait_for("first"))
            await asyncio.sleep(0.02)
        await asyncio.wait_for(asyncio.sleep(0.02), 3600)
        async with asyncio.timeout(None):
            await asyncio.gather(branch, in_turn(task.wait_for("second")))
        return left

    assert (await ending(agent))[1] == {"idle": [["first", 0], ["second", 0]]}


@asynccontextmanager
async def connection():
    await asyncio.sleep(0.02)
    yield


async def connect():
    async with connection():
        pass


async def others_limit():
    limit = asyncio.Semaphore(0)
    asyncio.get_running_loop().call_later(0.02, limit.release)
    async with limit:
        pass


def in_thread():
    return asyncio.get_running_loop().run_in_executor(None, sum, range(10**6))


DETOURS = {
    "sleep": lambda: asyncio.sleep(0.02),
    "connection": connect,
    "timed": lambda: asyncio.wait_for(asyncio.sleep(0.02), 3600),
    "semaphore": others_limit,
    "thread": in_thread,
    "threads": lambda: asyncio.gather(in_thread(), in_thread()),
    "wait": lambda: asyncio.wait([in_thread()]),
}


@pytest.mark.parametrize("detour", DETOURS.values(), ids=DETOURS)
async def test_a_task_does_not_park_over_a_branch_that_awaits_something_else(detour):
    async def agent(task):
        async def late():
            await detour()
            await task.wait_for("late")

        await asyncio.gather(late(), task.wait_for("early"))

    assert (await ending(agent))[1] == {"idle": [["early", 0], ["late", 0]]}


async def test_a_branch_that_never_comes_back_is_named(monkeypatch):
    monkeypatch.setattr(_replay, "_PATIENCE", 0.05)

    async def poll():
        await asyncio.sleep(3600)

    async def agent(task):
        await asyncio.gather(poll(), task.wait_for("news"))

    assert "in `poll`, line" in (await ending(agent))[1]["fail"]["message"]


async def test_a_task_parks_over_branches_that_await_each_other():
    async def agent(task):
        lock, asked = asyncio.Lock(), asyncio.Event()

        async def ask(name):
            async with lock:
                await task.ask(name, "?")

        first = asyncio.create_task(ask("first"))
        joins = [ask("second"), asked.wait(), asyncio.wait([first]), shielded(first)]
        await asyncio.gather(in_group(*joins), *asyncio.as_completed([first]))

    async def shielded(branch):
        await asyncio.shield(branch)

    assert (await ending(agent))[1] == {"idle": [["first", 0]]}


async def test_a_lock_may_be_taken_through_a_context_manager():
    lock = asyncio.Lock()

    @asynccontextmanager
    async def turn():
        async with lock:
            yield

    async def agent(task):
        async def ask(name):
            async with turn():
                await task.ask(name, "?")

        await asyncio.gather(ask("first"), ask("second"))

    assert (await ending(agent))[1] == {"idle": [["first", 0]]}


async def test_a_task_does_not_park_over_a_lock_that_it_only_refers_to():
    locks = [asyncio.Lock()]
    await locks[0].acquire()
    asyncio.get_running_loop().call_later(0.1, locks[0].release)

    async def agent(task):
        async def locked(lock):
            async with lock:
                await task.wait_for("late")

        lock = locks[0]
        await asyncio.gather(locked(lock), task.wait_for("early"))

    assert (await ending(agent))[0] == ["early", "late"]


async def time_out():
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)


async def sleep_and_yield():
    await asyncio.sleep(0.01)
    await asyncio.sleep(0)


async def hear_from(ring):
    bell = asyncio.Event()
    ringer = ring(bell)
    await bell.wait()
    return ringer


async def ring_later(bell):
    await asyncio.sleep(0.01)
    bell.set()


PAUSES = {
    "event from a timer": lambda: hear_from(
        lambda bell: asyncio.get_running_loop().call_later(0.01, bell.set)
    ),
    "event from a branch": lambda: hear_from(lambda bell: asyncio.create_task(ring_later(bell))),
    "a branch that sleeps": lambda: asyncio.create_task(asyncio.sleep(0.01)),
    "gathered sleeps": lambda: asyncio.gather(asyncio.sleep(0.01), asyncio.sleep(0.01)),
    "a group that sleeps": lambda: in_group(asyncio.sleep(0.01)),
    "sleep": lambda: asyncio.sleep(0.01),
    "sleep and yield": sleep_and_yield,
    "spin": lambda: asyncio.sleep(0),
    "thread": lambda: asyncio.to_thread(time.sleep, 0.01),
    "timed wait": time_out,
}


# On a busy worker the quiet turns last longer than any pause.
@pytest.mark.parametrize("quiet_turns", [_replay._QUIET_TURNS, 10**12], ids=["idle", "busy"])
@pytest.mark.parametrize("pause", PAUSES.values(), ids=PAUSES)
async def test_output_from_a_loop_that_polls_a_step_is_refused(pause, quiet_turns, monkeypatch):
    monkeypatch.setattr(_replay, "_QUIET_TURNS", quiet_turns)

    async def agent(task):
        job = asyncio.create_task(task.step("job", never, task))
        for _ in range(2):
            await asyncio.sleep(0)  # Lets the step begin.
        for _ in range(100):
            await pause()
            await task.emit("log", ".", append=True)
        job.cancel()

    _, last = await lines_of({"begin", "emit", "drop"}, agent)
    assert "wrote output while 'job' was open" in last["fail"]["message"]


async def test_output_may_follow_io_that_ended_before_a_wait_began():
    async def agent(task):
        await asyncio.sleep(0.01)
        news = asyncio.create_task(task.wait_for("news"))
        await asyncio.sleep(0)
        await task.emit("log", ".")
        await news

    post = Post(agent)
    assert [[*await post.line()] for _ in range(3)] == [["begin"], ["emit"], ["idle"]]


async def test_output_may_follow_an_outcome_that_came_after_io():
    async def agent(task):
        async def fetch():
            await asyncio.sleep(0.01)
            await task.step("first", never, task)
            await task.emit("log", ".")

        await asyncio.gather(fetch(), task.wait_for("news"))

    lines, last = await lines_of({"begin", "emit"}, agent, journal=[saved("first")])
    assert sorted(kind for line in lines for kind in line) == ["begin", "emit"]
    assert last == {"idle": [["news", 0]]}


async def through_a_queue(call):
    queue = asyncio.Queue()

    async def produce():
        queue.put_nowait(await call)

    producer = asyncio.create_task(produce())
    await queue.get()
    return producer


RELAYS = {
    "a queue": through_a_queue,
    "a task": asyncio.create_task,
    "as_completed": in_turn,
    "groups": lambda call: in_group(in_group(call)),
    "gathers": lambda call: asyncio.gather(asyncio.gather(asyncio.shield(call))),
    "wait": lambda call: asyncio.wait([asyncio.create_task(call)]),
}


@pytest.mark.parametrize("relay", RELAYS.values(), ids=RELAYS)
async def test_output_may_follow_an_outcome_that_another_branch_relays(relay):
    async def agent(task):
        news = asyncio.create_task(task.wait_for("news"))
        await relay(task.step("first", never, task))
        await task.emit("log", ".")
        await news

    lines, last = await lines_of({"begin", "emit"}, agent, journal=[saved("first")])
    assert sorted(kind for line in lines for kind in line) == ["begin", "emit"]
    assert last == {"idle": [["news", 0]]}


async def test_output_that_a_step_feeds_to_another_branch_is_refused(monkeypatch):
    monkeypatch.setattr(_replay, "_QUIET_TURNS", 10**12)

    async def agent(task):
        async def stream():
            await asyncio.sleep(0.01)
            words.put_nowait("word")

        words = asyncio.Queue()
        job = asyncio.create_task(task.step("job", stream))
        await task.emit("log", await words.get())
        job.cancel()

    _, last = await lines_of({"begin"}, agent, run=[{"key": ["job", 0], "attempt": 1}])
    assert "wrote output while 'job' was open" in last["fail"]["message"]


async def test_a_step_that_streams_holds_up_no_other_outcome():
    async def agent(task):
        async def stream():
            for _ in range(10_000):
                await task.emit("log", ".", append=True)
                await asyncio.sleep(0)
            streamed.set()

        streamed = asyncio.Event()
        job = asyncio.create_task(task.step("job", stream))
        await task.wait_for("news")
        job.cancel()
        return "late" if streamed.is_set() else "at once"

    post = Post(agent, run=[{"key": ["job", 0], "attempt": 1}])
    while "emit" not in await post.line():
        pass
    post.tell(1, {"key": ["news", 0], "outcome": {"signal": None}})
    while "complete" not in (line := await post.line()):
        pass
    assert line["complete"]["message"]["parts"] == [{"text": "at once"}]


async def test_output_beside_a_wait_may_be_more_than_there_is_room_for():
    async def agent(task):
        async def write():
            for _ in range(20):
                await task.emit("log", "." * (1 << 20), append=True)

        await asyncio.gather(task.wait_for("news"), write())

    post, lines = Post(agent), []
    while not lines or lines[-1].keys() <= {"begin", "emit"}:
        lines.append(await post.line())
    assert (len(lines), lines[-1]) == (22, {"idle": [["news", 0]]})


async def test_what_a_step_leaves_running_is_no_branch():
    async def agent(task):
        async def open_pool():
            pool.append(asyncio.create_task(asyncio.sleep(3600)))

        await task.step("open", open_pool)
        await task.wait_for("news")

    pool = []
    post = Post(agent, run=[{"key": ["open", 0], "attempt": 1}])
    while "value" not in await post.line():
        pass
    post.tell(1, saved("open"))
    assert "begin" in await post.line()
    assert await post.line() == {"idle": [["news", 0]]}
    pool[0].cancel()


async def test_the_winner_of_a_race_wins_again_after_a_detour():
    async def agent(task):
        async def winner():
            await connect()
            return await task.step("winner", never, task)

        branches = map(asyncio.create_task, [winner(), task.step("loser", never, task)])
        [first], _ = await asyncio.wait(list(branches), return_when=asyncio.FIRST_COMPLETED)
        return first.result()

    journal = [saved("winner", "winner"), saved("loser", "loser")]
    assert await Post(agent, journal=journal).result() == "winner"
    assert await Post(agent, journal=journal[:1]).result() == "winner"
