"""Agents that note which request they came by, on a host that can hold their lines back."""

import asyncio
import os
import uuid
from contextvars import ContextVar

import behaviours
import taskhold
from behaviours import gate, note

connection: ContextVar[str] = ContextVar("connection")


@taskhold.agent
async def agent(task):
    note(task, f"top {connection.get()}")
    return await globals()[task.message.text](task)


agent.on_cancel(behaviours.undo)


async def app(scope, receive, send):
    """Holds back the step `book` and what follows it until `stop` comes, as a slow network can."""
    held = []

    async def send_or_hold(event):
        if held or b'{"begin":{"key":["book"' in event.get("body", b""):
            held.append(event)
        else:
            await send(event)

    async def receive_and_release():
        event = await receive()
        while held and b'{"stop":true}' in event.get("body", b""):
            await send(held[0])
            del held[0]
        return event

    connection.set(f"{os.getpid()} {uuid.uuid4()}")
    await agent(scope, receive_and_release, send_or_hold)


async def quick(task):
    return await task.step("nap", asyncio.sleep, 0, "done")


async def booking(task):
    def book():
        note(task, "booked")
        return "seat 7"

    await quick(task)
    await task.step("book", book)


async def interview(task):
    # The server does not keep a run with few calls warm.
    await asyncio.gather(*(quick(task) for _ in range(8)))
    answers = []
    while (answer := (await task.ask("next", f"Answer {len(answers)}?")).text) != "enough":
        await task.step("keep", note, task, f"kept {answer}")
        await task.emit("log", answer, append=True)
        answers.append(answer)
    return " ".join(answers)


async def gated(task):
    async def wait():
        note(task, "waiting")
        await gate(task)

    await task.step("wait", wait)
    return "done"


async def garbled(task):
    await gated(task)
    task._run.writer.put(b"nonsense\n")
    await task.wait_for("nothing")
