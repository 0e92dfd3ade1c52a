"""Serves an ASGI app on loopback with uvicorn's fastest settings."""

import argparse
from collections.abc import Callable

import uvicorn


def serve(app: Callable[..., object]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True, help="a port on loopback")
    uvicorn.run(
        app,
        port=parser.parse_args().port,
        loop="uvloop",
        http="httptools",
        log_level="warning",
        access_log=False,
        timeout_keep_alive=60,
    )
