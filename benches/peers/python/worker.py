"""The benchmarks' taskhold worker. The first word of a message says what it is to do."""

import asyncio
import os

import taskhold

import work
from serving import serve


@taskhold.agent(secret=os.environ["WORKER_SECRET"])
async def app(task: taskhold.Task) -> None:
    match task.message.text.split():
        case ["pipeline" | "add", *_]:
            steps, text = work.plan(task.message.text)
            for step in steps:
                text = await task.step(step.__name__, step, text)
            await task.emit("result", text)
        case ["questions", count]:
            for _ in range(int(count)):
                await task.ask("next", "And then?")
        case ["steps", count, "then", "ask"]:
            for _ in range(int(count)):
                await task.step("shout", work.shout, "hello")
            await greet(task)
        case ["stream", count]:
            await stream(task, int(count))
        case ["stream", count, "then", "ask"]:
            await stream(task, int(count))
            await task.ask("next", "And then?")
        case ["whole", count, "then", "ask"]:
            await task.emit("stream", "".join(map(work.line, range(int(count)))))
            await task.ask("next", "And then?")
        case ["count"]:
            number = await task.get_state("count", default=0) + 1
            await task.set_state("count", number)
            await task.emit("result", str(number))
        case ["start", count]:
            children = [await task.start("echo", "demo", str(n)) for n in range(int(count))]
            await emit_sum(task, [(await child.result()).text for child in children])
        case ["gather", count]:
            calls = (task.call("echo", "demo", str(n)) for n in range(int(count)))
            await emit_sum(task, [done.text for done in await asyncio.gather(*calls)])
        case _:
            raise taskhold.Reject("The benchmarks' worker has no such job.")


async def greet(task: taskhold.Task) -> None:
    name = await task.ask("name", "What is your name?")
    await task.emit("greeting", f"Hello, {name.text}")


async def stream(task: taskhold.Task, count: int) -> None:
    async def reply() -> None:
        async for token in work.tokens(count):
            await task.emit("stream", token, append=True)

    await task.step("reply", reply)


async def emit_sum(task: taskhold.Task, numbers: list[str]) -> None:
    await task.emit("result", str(sum(map(int, numbers))))


if __name__ == "__main__":
    serve(app)
