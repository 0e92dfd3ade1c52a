"""An agent on the official SDK for A2A 1.0. Arguments: the binding, and `streams` or `polled`.

It acts on a task's first message: `count` streams three lines, `ask` asks for a name, `wait` works
until it is canceled, `fail` fails, `reply` answers with no task, and anything else is echoed.
"""

import asyncio
import sys

from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette

from hosting import serve


class Librarian(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "reply":
            return await event_queue.enqueue_event(new_text_message("No task needed."))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact([Part(text=f"Hello, {text}")])
            return await task.complete()

        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        match text:
            case "ask":
                return await task.requires_input(task.new_agent_message([Part(text="Who asks?")]))
            case "fail":
                return await task.failed(task.new_agent_message([Part(text="The shelf fell.")]))
            case "wait":
                await task.add_artifact([Part(text="Waiting.\n")])
                await asyncio.Event().wait()
            case "count":
                for n in (1, 2, 3):
                    line = [Part(text=f"{n}\n")]
                    await task.add_artifact(line, "count", append=n > 1, last_chunk=n == 3)
            case _:
                await task.add_artifact(list(context.message.parts))
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def app_at(url):
    binding, manner = sys.argv[1:]
    card = AgentCard(
        name="Librarian",
        description="Finds books.",
        version="1.0.0",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(streaming=manner == "streams"),
        default_input_modes=["*/*"],
        default_output_modes=["*/*"],
        skills=[AgentSkill(id="lookup", name="lookup", description="Finds a book.", tags=["book"])],
    )
    handler = DefaultRequestHandler(Librarian(), InMemoryTaskStore(), card)
    is_rest = binding == "HTTP+JSON"
    routes = create_rest_routes(handler) if is_rest else create_jsonrpc_routes(handler, "/")
    return Starlette(routes=[*create_agent_card_routes(card), *routes])


serve(app_at)
