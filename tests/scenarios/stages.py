"""The processes that a set of scenarios runs on, and how they are killed."""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

from format_1.stores import Postgres, Sqlite
from rig import IS_FULL, SECRET, Node, Process, free_port


class EmbeddedNode(Node):
    """A program that is both the server and the agent. It takes a database and an address."""

    def __init__(self, command: list[str], home: Path, database: str):
        port = free_port()
        command = [*command, database, f"127.0.0.1:{port}"]
        self.program = Process(command, home, port, {"TASKHOLD_SECRET_KEY": "5e" * 32})
        self.url = self.program.url.removesuffix("/")

    def start(self):
        self.program.start()

    def kill(self):
        self.program.kill()


class Stage(ExitStack):
    """A database, a node and, unless the agent is embedded in the node, a worker."""

    def __init__(self, home: Path, store: Sqlite | Postgres, command: list[str], is_embedded: bool):
        super().__init__()
        self.home, self.store, self.command = home, store, command
        port = free_port()
        env = {"PORT": str(port), "WORKER_SECRET": SECRET}
        self.worker = None if is_embedded else Process(command, home, port, env)

    def start(self):
        if self.worker:
            self.callback(self.worker.kill)
            self.worker.start()
        self.node = self.start_node()

    def start_node(self) -> Node:
        if not self.worker:
            return self.enter_context(EmbeddedNode(self.command, self.home, self.store.url))
        url, home = self.worker.url, Path(mkdtemp(prefix="node-", dir=self.home))
        child = f'agents.child = {{ kind = "http", url = "{url}", secret = "{SECRET}" }}'
        node = Node(home, url, self.store.url, child, conversation="queue", steering=True)
        return self.enter_context(node)

    def kill(self, whom: str):
        """Kills the "worker", the "server" or "both" with SIGKILL, and replaces them."""
        victims = {"worker": [self.worker], "server": [self.node], "both": [self.node, self.worker]}
        victims = victims[whom] if self.worker else [self.node]
        if self.node not in victims:
            self.worker.kill()
        elif isinstance(self.store, Postgres):
            self.fail_over(victims)
        else:
            kill_all(victims)
            self.node = self.start_node()
        if self.worker in victims:
            self.worker.start()

    def fail_over(self, victims: list[Process | Node]):
        """A second node joins only now, so that every running task is on the one that dies."""
        query = "SELECT string_agg(quote_literal(id), ',') FROM nodes"
        dying = self.store.run("psql", "--no-psqlrc", "--tuples-only", script=query)
        self.node = self.start_node()
        kill_all(victims)
        if not IS_FULL:
            # This saves the eight seconds until the dead node's lease runs out.
            self.store.execute(f"UPDATE nodes SET expires_at = now() WHERE id IN ({dying})")


def kill_all(victims: list[Process | Node]):
    for victim in victims:
        victim.kill()


def stores() -> list[type[Sqlite | Postgres]]:
    return [Sqlite, Postgres] if "TASKHOLD_TEST_POSTGRES" in os.environ else [Sqlite]
