"""The test agents, in a FastAPI app that has middleware, and behind a poor proxy."""

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.gzip import GZipMiddleware

import agents

app = FastAPI()
app.add_middleware(GZipMiddleware)
app.add_middleware(CORSMiddleware, allow_origins=["*"])
app.mount("/agent", agents.app)


@app.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-stamp"] = "yes"
    return response


async def half_duplex(scope, receive, send):
    """Passes on no more of an open request once the reply has begun."""
    has_replied = False

    async def receive_until_then():
        while (event := await receive()).get("more_body") and has_replied:
            pass
        return event

    async def send_and_note(event):
        nonlocal has_replied
        has_replied = True
        await send(event)

    await agents.app(scope, receive_until_then, send_and_note)
