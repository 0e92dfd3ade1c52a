"""The agent of steps as a Restate service. The harness serves it with granian."""

import restate

import work

agent = restate.Service("agent")


@agent.handler()
async def run(context: restate.Context, command: str) -> str:
    steps, text = work.plan(command)
    for step in steps:
        text = await context.run_typed(step.__name__, step, restate.RunOptions(), text)
    return text


app = restate.app([agent])
