"""Tracks the step bodies that are still running in this process, even if nothing awaits them.

Python cannot stop a thread, and a canceled coroutine may take a while to clean up. A retry or a
cancel hook must not overlap with such a body, so it waits for the body here.
"""

import asyncio
from functools import partial
from typing import Any

from ._errors import log
from ._wire import Key

_STOP_TIMEOUT_SECONDS = 30

# For each task, the bodies of each of its steps. Those that span several steps are under None.
_bodies: dict[tuple[asyncio.AbstractEventLoop, str], dict[Key | None, set[asyncio.Future[Any]]]]
_bodies = {}


def add_body(task_id: str, key: Key | None, body: asyncio.Future[Any]) -> bool:
    """Note that a body is running, and return whether another of the same step still is."""
    bodies = _bodies.setdefault((body.get_loop(), task_id), {}).setdefault(key, set())
    bodies.add(body)
    return len(bodies) > 1


def remove_body(task_id: str, key: Key | None, body: asyncio.Future[Any]) -> None:
    steps = _bodies[body.get_loop(), task_id]
    steps[key].remove(body)
    if not steps[key]:
        del steps[key]
    if not steps:
        del _bodies[body.get_loop(), task_id]


def track_body(task_id: str, key: Key | None, body: asyncio.Future[Any]) -> None:
    """Note that a body is running, until its future is done."""
    add_body(task_id, key, body)
    body.add_done_callback(partial(remove_body, task_id, key))


async def wait_for_bodies(task_id: str, key: Key | None = None) -> bool:
    """Wait for the running bodies of one step, or of the whole task if `key` is None.

    Return True if they all stopped, or False if the timeout passed first.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _STOP_TIMEOUT_SECONDS
    while bodies := _other_bodies(task_id, key):
        if loop.time() >= deadline:
            log.warning("Task %s goes on beside a step that it could not stop.", task_id)
            return False
        await asyncio.wait(bodies, timeout=deadline - loop.time())
    return True


def _other_bodies(task_id: str, key: Key | None) -> set[asyncio.Future[Any]]:
    steps = _bodies.get((asyncio.get_running_loop(), task_id), {})
    groups = steps.values() if key is None else [steps.get(key, set())]
    return {body for group in groups for body in group if body is not asyncio.current_task()}
