"""Runs the real binary's client commands."""

import json
import os
import subprocess
from contextlib import contextmanager

CALL_FAILED = 1
TASK_FAILED = 3


class Taskhold:
    """The `taskhold` command, with TASKHOLD_URL set to one agent and no other setting."""

    def __init__(self, url: str):
        self.url = url

    @contextmanager
    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [os.environ["TASKHOLD_BIN"], *arguments]
        with subprocess.Popen(command, env={"TASKHOLD_URL": self.url}, text=True, **pipes) as child:
            try:
                yield child
            finally:
                child.kill()

    def run(self, *arguments, typed="", status=0) -> tuple[str, str]:
        with self.start(*arguments) as child:
            stdout, stderr = child.communicate(typed)
        assert child.returncode == status, stderr
        return stdout, stderr

    def text(self, *arguments, **options) -> str:
        return self.run(*arguments, **options)[0]

    def json(self, *arguments, **options):
        return json.loads(self.text(*arguments, "--json", **options))

    def complaint(self, *arguments, status=CALL_FAILED) -> str:
        return self.run(*arguments, status=status)[1]
