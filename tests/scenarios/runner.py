"""Runs the scenarios on each SDK and each database, side by side. See README.md."""

import argparse
import json
import os
import shlex
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

from caller import Caller
from rig import IS_FULL, ROOT
from stages import Stage, stores

KILLS = ["worker", "server", "both"]
SDKS = {
    "rust": [os.environ.get("TASKHOLD_SCENARIOS_BIN", "")],
    "python": [sys.executable, str(ROOT / "tests/scenarios/interpreter.py")],
    "typescript": ["node", str(ROOT / "typescript/test/interpreter.js")],
}


def load(phrase: str) -> dict[str, list[dict]]:
    files = sorted(Path(__file__).with_name("programs").glob("*.json"))
    return {
        f"{file.stem}: {name}": actions
        for file in files
        for name, actions in json.loads(file.read_text()).items()
        if phrase in f"{file.stem}: {name}"
    }


def play(stage: Stage, scenarios: dict[str, list[dict]]) -> dict[str, Exception]:
    """Returns the failures. A kill comes when each scenario has ended, or is ready for a kill."""
    active = {name: Caller(stage).play(actions) for name, actions in scenarios.items()}
    ready, failures = {}, {}
    while active or ready:
        for name, caller in list(active.items()):
            try:
                if whom := next(caller):
                    ready.setdefault(KILLS.index(whom), {})[name] = active.pop(name)
            except StopIteration:
                del active[name]
            except Exception as error:
                del active[name]
                failures[name] = error
        if active:
            time.sleep(0.05)
        elif ready:
            stage.kill(KILLS[min(ready)])
            active = ready.pop(min(ready))
    return failures


def check(sdk: str, command: list[str], store: type, scenarios: dict[str, list[dict]]) -> bool:
    if store.kind == "postgres" and not IS_FULL:
        scenarios = {name: it for name, it in scenarios.items() if name.startswith("kills:")}
    if not scenarios:
        return True
    home = Path(mkdtemp(prefix=f"scenarios-{sdk}-"))
    with Stage(home, store(home), command, is_embedded=sdk == "rust") as stage:
        stage.start()
        failures = play(stage, scenarios)
    lines = [f"{sdk} on {store.kind}: {len(scenarios) - len(failures)} of {len(scenarios)} passed"]
    lines += [f"  {name}\n    {error!r}" for name, error in failures.items()]
    if failures:
        lines.append(f"  The logs are in {home}")
    else:
        shutil.rmtree(home)
    print("\n".join(lines) + "\n", end="", flush=True)
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/scenarios/run", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--sdk", choices=SDKS, action="append", help="only this SDK")
    which.add_argument("--worker", metavar="COMMAND", help="your own worker, in place of the SDKs")
    parser.add_argument("-k", default="", metavar="PHRASE", help="only scenarios with this phrase")
    args = parser.parse_args()

    if not (scenarios := load(args.k)):
        parser.error(f"no scenario has {args.k!r} in its name")
    commands = {sdk: SDKS[sdk] for sdk in args.sdk or SDKS}
    if args.worker:
        commands = {"worker": shlex.split(args.worker)}
    jobs = [(*it, store, scenarios) for it in commands.items() for store in stores()]
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = list(pool.map(lambda job: check(*job), jobs))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
