"""An agent that says what each earlier task's first message ends with: text, or a file's size."""

import base64

import taskhold


@taskhold.agent()
async def app(task):
    last_parts = [it["history"][0]["parts"][-1] for it in await task.earlier_tasks(50)]
    return " | ".join(it.get("text") or str(len(base64.b64decode(it["raw"]))) for it in last_parts)
