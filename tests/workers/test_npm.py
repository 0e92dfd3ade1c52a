"""The npm packages as a new user gets them, with no Rust and no other taskhold on the path."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from dev_rig import READY, Dev, is_listening
from rig import ROOT, SECRET, ConfiguredNode, Process, free_port

NOT_STARTED = "The agent did not start."
ECHO = """
import { agent, serve } from "taskhold";
import { word } from "./lib/word.mjs";
await serve(agent(async () => word));
"""


class Shell:
    """Runs commands in a folder. Its path has only Node.js and the shell."""

    def __init__(self, home: Path, tools: Path, node: str):
        self.home = home
        (tools / "node").symlink_to(node)
        for program in ("npm", "npx", "sh"):
            (tools / program).symlink_to(shutil.which(program))
        self.env = {"PATH": str(tools), "HOME": str(tools), "npm_config_offline": "true"}

    def __call__(self, *words: str | Path, status: int = 0) -> str:
        done = subprocess.run(words, cwd=self.home, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def dev(self, file: str, installed: Path) -> Dev:
        return Dev(self.home, file, installed / "node_modules/.bin/taskhold", self.env)


@pytest.fixture(scope="module")
def installed(tmp_path_factory) -> Path:
    """A folder that was empty until the package and its server were installed in it."""
    tarballs, home, tools = map(tmp_path_factory.mktemp, ["tarballs", "installed", "tools"])
    subprocess.run([ROOT / "typescript/check", "build"], check=True)
    for binary in [], [os.environ["TASKHOLD_BIN"]]:
        pack = [ROOT / "typescript/pack", tarballs, *binary]
        subprocess.run(pack, env=os.environ | {"GZIP_LEVEL": "1"}, check=True)
    Shell(home, tools, shutil.which("node"))("npm", "install", "--prefix=.", *tarballs.iterdir())
    return home


@pytest.fixture
def shell(installed, tmp_path, request) -> Shell:
    """A shell in a new folder, from which Node.js finds the installed packages."""
    (home := installed / request.node.name).mkdir()
    return Shell(home, tmp_path, shutil.which("node"))


def test_a_new_user_starts_runs_and_tests_a_project(installed, tmp_path, running):
    # The Node.js on the path may be too old to run TypeScript.
    newer = subprocess.check_output(ROOT / "scripts/find-node", text=True).strip()
    sh = Shell(installed, tmp_path, shutil.which(newer))
    manifest = (installed / "package.json").read_text()
    assert "npm pkg set type=module" in sh("npx", "taskhold", "init", "--typescript")
    assert (installed / "package.json").read_text() == manifest
    sh("npm", "pkg", "set", "type=module")

    with sh.dev("agent.ts", installed) as dev:
        task = dev.send("A-1042").settled("INPUT_REQUIRED")
        assert task.status() == "Refund 60 euros for A-1042?"
        code = (installed / "agent.ts").read_text().replace("is on its way", "has left")
        dev.save("agent.ts", code)
        assert task.answer("yes").result() == "The refund has left."
        assert dev.log.count("Looking up A-1042") == 1
    assert "# pass 2" in sh("node", "--test", "--test-reporter=tap")

    port = free_port()
    env = {"PORT": str(port), "WORKER_SECRET": SECRET}
    worker = running(Process([tmp_path / "node", "agent.ts"], installed, port, env))
    config = (installed / "taskhold.toml").read_text().replace("${WORKER_SECRET}", SECRET)
    node = running(ConfiguredNode(tmp_path, config.replace("http://127.0.0.1:9000/", worker.url)))
    assert node.send("A-1").answer("no").result() == "Nothing was refunded."


def test_a_project_in_a_new_folder_has_a_manifest_and_passes_the_type_check(installed, shell):
    printed = shell(installed / "node_modules/.bin/taskhold", "init", "--typescript")
    assert "npm pkg set" not in printed
    package = json.loads((installed / "node_modules/taskhold/package.json").read_text())
    project = json.loads((shell.home / "package.json").read_text())
    assert project["dependencies"] == {"taskhold": f"^{package['version']}"}
    (server,) = (installed / "node_modules/@taskhold").iterdir()
    assert package["optionalDependencies"][f"@taskhold/{server.name}"] == package["version"]

    # The types of Node.js 20, which the package is built with, lack this property.
    (shell.home / "main.d.ts").write_text("interface ImportMeta { main: boolean }")
    tools = ROOT / "typescript/node_modules"
    shell(tools / ".bin/tsc", "--typeRoots", tools / "@types")


def test_dev_shows_each_mistake_and_follows_files_in_new_folders(installed, shell, running):
    (shell.home / "agent.mjs").write_text("export const mine = 1;")
    dev = running(shell.dev("agent.mjs", installed))
    dev.shows(NOT_STARTED)
    assert "agent.mjs has no agent to serve" in dev.log
    task = dev.send("Hello")

    (shell.home / "lib").mkdir()
    assert "word.mjs" in dev.save("agent.mjs", ECHO, shows=NOT_STARTED)
    dev.save("lib/word.mjs", 'export const word = "mended";', shows=READY)
    assert task.result() == "mended"

    dev.process.send_signal(signal.SIGTERM)
    assert dev.process.wait() == 0
    assert not is_listening(int(dev.url.rpartition(":")[2]))


def test_dev_says_what_is_missing(installed, shell, tmp_path):
    taskhold = installed / "node_modules/.bin/taskhold"
    assert "Cannot read agent.ts" in shell(taskhold, "dev", "agent.ts", status=1)
    (tmp_path / "agent.ts").touch()
    assert "npm install taskhold" in shell(taskhold, "dev", tmp_path / "agent.ts", status=1)
    shell.env["TASKHOLD_BIN"] = str(taskhold)
    assert "only launches the server" in shell(taskhold, "--version", status=1)
