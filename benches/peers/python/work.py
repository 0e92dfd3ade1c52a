"""The work that every Python agent here shares. It costs next to nothing, so the engine is timed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

Step = Callable[[str], Awaitable[str]]


async def shout(text: str) -> str:
    return text.upper()


async def mirror(text: str) -> str:
    return text[::-1]


async def measure(text: str) -> str:
    return f"{text} {len(text)}"


async def increment(text: str) -> str:
    return str(int(text) + 1)


STEPS: tuple[Step, ...] = (shout, mirror, measure, increment)


def plan(command: str) -> tuple[list[Step], str]:
    """Return the steps of `pipeline TEXT` or `add COUNT NUMBER`, and the input of the first."""
    job, _, text = command.partition(" ")
    if job == "pipeline":
        return [shout, mirror, measure], text
    count, number = text.split()
    return [increment] * int(count), number


def line(index: int) -> str:
    """Return the text of one chunk, as the demo agent writes it."""
    return f"{index:019}\n"


async def tokens(count: int) -> AsyncIterator[str]:
    """Yield chunks as a model's client does, with a turn of the event loop before each."""
    for index in range(count):
        await asyncio.sleep(0)
        yield line(index)
