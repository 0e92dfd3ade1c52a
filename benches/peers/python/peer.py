"""The demo agent's echo and `stream N`, and `pipeline TEXT`, on the official Python SDK, over SQLite."""

import argparse
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, Part
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

from pipeline import STEPS

# Under 64 connections, a writer can wait for SQLite's lock for longer than the default 5 s.
LOCK_TIMEOUT_SECONDS = 60


def chunks_asked_for(text: str) -> int | None:
    """Return the N of `stream N`, or None for any other text."""
    command, _, count = text.partition(" ")
    return int(count) if command == "stream" and count.isdecimal() else None


class Demo(AgentExecutor):
    """Streams numbered chunks or runs the pipeline when asked to, and echoes anything else."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.message is None:
            raise InvalidParamsError
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()

        text = context.get_user_input()
        count = chunks_asked_for(text)
        if text.startswith("pipeline "):
            text = text.removeprefix("pipeline ")
            for step in STEPS:
                text = await step(text)
            await updater.add_artifact([Part(text=text)], name="result")
        elif count is None:
            await updater.add_artifact(list(context.message.parts), name="echo")
        else:
            for index in range(count):
                await updater.add_artifact(
                    [Part(text=f"{index:019}\n")],
                    artifact_id="stream",
                    name="stream",
                    append=index > 0,
                    last_chunk=index + 1 == count,
                )
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True, help="a port on loopback")
    parser.add_argument("--database", required=True, help="sqlite://PATH")
    args = parser.parse_args()

    engine = create_async_engine(
        args.database.replace("sqlite://", "sqlite+aiosqlite:///", 1),
        connect_args={"timeout": LOCK_TIMEOUT_SECONDS},
        pool_timeout=LOCK_TIMEOUT_SECONDS,
    )
    store = DatabaseTaskStore(engine)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        # Left to itself the store creates its table on first use, and the first requests race.
        await store.initialize()
        yield
        await engine.dispose()

    card = AgentCard(name="demo", capabilities=AgentCapabilities(streaming=True))
    handler = DefaultRequestHandler(Demo(), store, card)
    uvicorn.run(
        Starlette(routes=create_jsonrpc_routes(handler, "/"), lifespan=lifespan),
        host="127.0.0.1",
        port=args.port,
        loop="uvloop",
        http="httptools",
        log_level="warning",
        timeout_keep_alive=60,
    )


if __name__ == "__main__":
    main()
