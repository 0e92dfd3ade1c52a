"""`stream N` on the official Python SDK, which keeps its tasks in memory."""

from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, Part
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from starlette.applications import Starlette

import work
from serving import serve


class Streamer(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.message is None:
            raise InvalidParamsError
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()

        append = False
        async for token in work.tokens(int(context.get_user_input().removeprefix("stream "))):
            await updater.add_artifact([Part(text=token)], artifact_id="stream", append=append)
            append = True
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


if __name__ == "__main__":
    card = AgentCard(name="demo", capabilities=AgentCapabilities(streaming=True))
    handler = DefaultRequestHandler(Streamer(), InMemoryTaskStore(use_copying=False), card)
    serve(Starlette(routes=create_jsonrpc_routes(handler, "/")))
