"""A worker that takes its secrets from the environment, so that a test can rotate them."""

import taskhold


@taskhold.agent()
async def app(task):
    if task.message.text == "ask":
        await task.ask("approve", "Go on?")
    return await task.step("work", lambda: "done")
