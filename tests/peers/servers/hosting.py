"""Serves an ASGI app on a free loopback port, and prints its URL once the port is open."""

import socket

import uvicorn


def serve(app_at):
    """`app_at` is given the URL, since a card has to name it."""
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = uvicorn.Config(app_at(url), log_level="warning")
    print(url, flush=True)
    uvicorn.Server(config).run(sockets=[listener])
