"""The agent of steps as a DBOS workflow, behind the route that Restate would give it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import work
from serving import serve

DBOS(
    config={
        "name": "agent",
        "system_database_url": os.environ["DATABASE_URL"].replace("postgres:", "postgresql:", 1),
        "log_level": "WARNING",
    }
)
SAVED = {step: DBOS.step()(step) for step in work.STEPS}


@DBOS.workflow()
async def run(command: str) -> str:
    steps, text = work.plan(command)
    for step in steps:
        text = await SAVED[step](text)
    return text


async def respond(request: Request) -> JSONResponse:
    return JSONResponse(await run(await request.json()))


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    DBOS.launch()
    yield
    DBOS.destroy()


if __name__ == "__main__":
    serve(Starlette(routes=[Route("/agent/run", respond, methods=["POST"])], lifespan=lifespan))
