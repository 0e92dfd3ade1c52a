"""Streams a model's reply from inside a step. Run it with `uvicorn chat:app --port 9000`.

It needs the package `openai`, and MODEL, OPENAI_API_KEY and perhaps OPENAI_BASE_URL to be set.
"""

import os

from openai import AsyncOpenAI

import taskhold

client = AsyncOpenAI()


@taskhold.agent(secret=os.environ["WORKER_SECRET"])
async def app(task: taskhold.Task) -> None:
    # If this is interrupted, what it had streamed is withdrawn before it runs again.
    async def reply() -> None:
        async with await client.chat.completions.create(
            model=os.environ["MODEL"],
            messages=[{"role": "user", "content": task.message.text}],
            stream=True,
        ) as stream:
            async for chunk in stream:
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    await task.emit("answer", text, append=True)

    await task.step(taskhold.Step("reply", retries=2, timeout=300), reply)
