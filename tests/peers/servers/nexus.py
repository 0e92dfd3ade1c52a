"""A `toolnexus` server. Argument: the base URL of the model that answers its tasks."""

import asyncio
import sys

from toolnexus import create_client, create_toolkit
from toolnexus.skill import SkillDef


async def main():
    lookup = SkillDef(name="lookup", description="Finds a book.", content="Name the shelf.")
    toolkit = await create_toolkit(skills=[lookup], builtins=False)
    model = create_client(base_url=sys.argv[1], style="openai", model="scripted", api_key="unused")
    server = await toolkit.serve("127.0.0.1:0", client=model, a2a={"name": "Librarian"})
    print(server.url, flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
