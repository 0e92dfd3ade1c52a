"""Makes, saves and loads a database, with nothing but the database's own programs."""

import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from rig import ROOT

FOLDER = ROOT / "tests/formats/1"


class Sqlite:
    kind = "sqlite"

    def __init__(self, home: Path):
        self.path = home / "taskhold.db"
        self.url = f"sqlite://{self.path}"

    def execute(self, script: str):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(script)

    def dump(self) -> str:
        with closing(sqlite3.connect(self.path)) as db:
            return "".join(f"{statement}\n" for statement in db.iterdump())


class Postgres:
    kind = "postgres"

    def __init__(self, _home: Path):
        server, name = os.environ["TASKHOLD_TEST_POSTGRES"], f"test_{uuid.uuid4().hex}"
        self.url = f"{server}/postgres"
        self.execute(f"CREATE DATABASE {name}")
        self.url = f"{server}/{name}"

    def execute(self, script: str):
        self.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", script=script)

    def number(self, query: str) -> int:
        return int(self.run("psql", "--no-psqlrc", "--tuples-only", script=query))

    def dump(self) -> str:
        dump = self.run("pg_dump", "--inserts", "--no-owner", "--no-privileges")
        # What is left is plain SQL, without pg_dump's headings and its commands for psql.
        return re.sub(r"^(--.*|\\(un)?restrict .*|)\n", "", dump, flags=re.MULTILINE)

    def run(self, program: str, *flags: str, script: str = "") -> str:
        # The places where scripts/postgres looks.
        debian = Path("/usr/lib/postgresql").glob("*/bin")
        conda = f"{tempfile.gettempdir()}/taskhold-postgres-{os.getuid()}/bin"
        path = os.pathsep.join([os.environ["PATH"], *map(str, debian), conda])
        command = [shutil.which(program, path=path) or program, *flags, self.url]
        return subprocess.check_output(command, input=script, encoding="utf-8")


def load(store: Sqlite | Postgres, dump: str):
    """Loads a dump. Receipts and failing webhooks last only a day, so they are dated today."""
    store.execute(dump)
    now = int(time.time() * 1000)
    store.execute(f"""
        UPDATE receipts SET at = {now};
        UPDATE push_configs SET failing_since = {now} WHERE failing_since IS NOT NULL;
    """)
