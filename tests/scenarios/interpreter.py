"""The Python agent for the scenarios. It runs the program in its message; see README.md."""

import asyncio
import json
import os
from pathlib import Path

import uvicorn

import taskhold

THROWN = {"fail": taskhold.Fail, "reject": taskhold.Reject, "transient": taskhold.Transient}
CAUGHT = THROWN | {"timed_out": taskhold.TimedOut, "outcome_unknown": taskhold.OutcomeUnknown}


@taskhold.agent
async def app(task: taskhold.Task) -> str:
    return " ".join(await run(task, json.loads(task.message.text)))


@app.on_cancel
async def undo(task: taskhold.CanceledTask) -> None:
    note(task.id, "undo:" + ",".join(word for words in task.results("book") for word in words))


async def run(task: taskhold.Task, program: list[dict]) -> list[str]:
    return [word for it in program for word in await perform(task, it) or []]


async def perform(task: taskhold.Task, it: dict) -> list[str] | None:
    name, markers = it.get("name"), {"was": it.get("was"), "added": it.get("added", False)}
    seconds = it["ms"] / 1000 if "ms" in it else None
    match it["do"]:
        case "say":
            return [it["text"]]
        case "step":
            options = {key: it[key] for key in ("retries", "at_most_once") if key in it}
            step = taskhold.Step(name, input=it.get("input"), timeout=seconds, **options, **markers)
            return await task.step(step, run_body, task, it)
        case "gate":
            while not has_file(task.id, name):
                await asyncio.sleep(0.02)
        case "throw":
            if "attempts" not in it or task.attempt <= it["attempts"]:
                raise THROWN.get(it["kind"], RuntimeError)(it["reason"])
        case "try":
            try:
                return await run(task, it["body"])
            except Exception as error:
                kinds = (kind for kind, cls in CAUGHT.items() if isinstance(error, cls))
                return [f"caught:{next(kinds, 'other')}"]
        case "ask":
            answer = await task.ask(name, it["question"], timeout=seconds, **markers)
            return [answer.text if answer else "timeout"]
        case "require_auth":
            return [(await task.require_auth(name, it["question"], **markers)).text]
        case "sleep":
            await task.sleep(name, seconds, **markers)
        case "wait_for":
            return [await task.wait_for(name, timeout=seconds, **markers) or "timeout"]
        case "child":
            child = await task.start(name, "child", json.dumps(it["program"]), **markers)
            words = await run(task, it.get("body", []))
            done = await child.result()
            return [*words, f"{done.state}:{done.text}"]
        case "emit":
            flags = {key: it.get(key, False) for key in ("append", "last")}
            await task.emit(name, it["text"], **flags)
        case "status":
            await task.status(it["text"])
        case "set_metadata":
            await task.set_metadata(it["key"], it["value"])
        case "all":
            results = await asyncio.gather(*(run(task, branch) for branch in it["branches"]))
            return [word for words in results for word in words]
        case "race":
            return await race(task, it["branches"])
        case "get_state":
            return [await task.get_state(it["key"], default="unset")]
        case "set_state":
            await task.set_state(it["key"], it["value"])
        case "messages":
            return [message.text for message in await task.messages()]
        case "removed":
            task.removed(name)
        case "changed":
            return await run(task, it["after" if has_file(task.id, "deployed") else "before"])
        case unknown:
            raise ValueError(f"There is no instruction {unknown!r}.")
    return None


async def run_body(task: taskhold.Task, step: dict) -> list[str]:
    note(task.id, f"{step['name']} {task.idempotency_key}")
    return await run(task, step.get("body", [])) or [step["name"]]


async def race(task: taskhold.Task, programs: list[list[dict]]) -> list[str]:
    branches = [asyncio.create_task(run(task, program)) for program in programs]
    done, losers = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
    for loser in losers:
        loser.cancel()
    return done.pop().result()


def has_file(task_id: str, ending: str) -> bool:
    return Path(f"{task_id}.{ending}").exists()


def note(task_id: str, line: str) -> None:
    with open(f"{task_id}.notes", "a") as notes:
        notes.write(f"{line}\n")


if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ["PORT"]), log_level="warning")
