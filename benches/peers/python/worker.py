"""`pipeline TEXT` as a taskhold worker, with each step saved."""

import argparse
import os

import taskhold
import uvicorn

from pipeline import STEPS


@taskhold.agent(secret=os.environ["WORKER_SECRET"])
async def app(task: taskhold.Task) -> None:
    text = task.message.text.removeprefix("pipeline ")
    for step in STEPS:
        text = await task.step(step.__name__, step, text)
    await task.emit("result", text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True, help="a port on loopback")
    port = parser.parse_args().port
    uvicorn.run(app, port=port, loop="uvloop", http="httptools", log_level="warning")
