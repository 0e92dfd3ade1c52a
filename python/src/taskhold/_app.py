"""The ASGI app that serves an agent's function to taskhold."""

import inspect
import json
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from types import CellType
from typing import TypeAlias, TypeVar, overload

from ._attempt import RunAttempt
from ._connection import AsgiEvent, Disconnected, Receive, RequestReader, ResponseWriter, Send
from ._content import Content, Message
from ._errors import log
from ._exchange import Exchange, Recipient
from ._fingerprint import Fingerprinter, shared_cells
from ._running_bodies import wait_for_bodies
from ._shared_locks import watch_locks
from ._sharing import SharedAttempts, process_header
from ._signature import RequestRefused, Verifier
from ._sockets import guard_sockets
from ._step import call_function
from ._task import Task, current_task
from ._task_info import CanceledTask
from ._tracing import context_in_trace
from ._wire import Json, encode
from ._writer import AttemptWriter

AgentFunction: TypeAlias = Callable[[Task], Awaitable[Content | Message | None]]
Secrets: TypeAlias = str | Sequence[str]
CancelHook = TypeVar("CancelHook", bound=Callable[[CanceledTask], object])

_PROTOCOL = 1
# taskhold sends this version to check that the worker is up, without running a task.
_PROBE_PROTOCOL = 0

# This header says when the process started. A newer process may have newer code, so taskhold tries
# its held tasks again when it sees one.
_STARTED_HEADER = (b"taskhold-started", b"%d" % (time.time() * 1000))

_TRACE_HEADERS = ("traceparent", "tracestate")

UNDER_TEST = "taskhold.under_test"
"""`taskhold.testing` sets this key of the ASGI scope. Each attempt then has a request of its own,
which a test can cut, and each wait ends in a replay."""


class Agent:
    """An ASGI app that runs an agent's tasks for taskhold.

    It keeps no task between requests, so any copy of it can serve any attempt.
    """

    def __init__(
        self, function: AgentFunction, *, secret: Secrets | None = None, max_age: float = 300
    ) -> None:
        """Serve `function`. See `agent` for the settings."""
        secret = _secrets_from_environment() if secret is None else secret
        secrets = [secret] if isinstance(secret, str) else secret
        if not secrets or not all(secrets):
            raise ValueError(
                "An agent needs the secret that it has in taskhold.toml. Pass it as `secret`, or "
                "set WORKER_SECRET. `taskhold dev` sets that for you."
            )
        if inspect.isfunction(function) and not inspect.iscoroutinefunction(function):
            raise TypeError("An agent is an `async def`. Its steps may be plain functions.")
        guard_sockets()
        watch_locks()
        self._function = function
        self._secrets = [secret.encode() for secret in secrets]
        self._max_age = max_age
        self._cancel_hook: Callable[[CanceledTask], object] | None = None
        self._is_duplex = False
        """Whether the host has been seen to pass on a line that was sent during a response."""

    def on_cancel(self, hook: CancelHook) -> CancelHook:
        """Decorate the function that undoes what a canceled task had started.

        The hook runs at least once after a cancel or a missed deadline, even if the task was parked
        or the server crashed. The task's running steps first get up to 30 seconds to stop. If the
        hook raises an exception, the exception is logged and the hook is not run again.
        """
        self._cancel_hook = hook
        return hook

    async def __call__(self, scope: AsgiEvent, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for phase in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{phase}.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif scope["method"] != "POST":
            await _send_text(send, 405, "This is a taskhold worker. Send messages to its server.")
        else:
            try:
                await self._serve(scope, RequestReader(receive), send)
            except RequestRefused as refusal:
                log.warning("A request was refused. %s", refusal)
                await _send_text(send, refusal.status, str(refusal))
            except Disconnected:
                pass

    async def _serve(self, scope: AsgiEvent, reader: RequestReader, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        verifier = Verifier(headers, self._secrets, self._max_age)
        first_line: Json = json.loads(verifier.verify_first(await reader.read_line() or b""))
        if first_line["protocol"] == _PROBE_PROTOCOL:
            return await _send_text(send, 426, "This worker is well.")
        _check_version(first_line)
        response = ResponseWriter(send)
        recipient: Recipient
        if first_line.get("shared"):
            await response.open(headers=[process_header()])
            recipient = SharedAttempts(response, self._start_attempt)
        else:
            for name in _TRACE_HEADERS:
                if value := headers.get(name.encode()):
                    first_line[name] = value.decode("latin-1")
            if is_under_test := UNDER_TEST in scope:
                first_line["stay"] = False
            abilities = encode({"abilities": self._abilities(is_under_test)}, is_plain=True)
            await response.open(b"\n" if first_line["canceled"] else abilities)
            recipient = self._start_attempt(first_line, AttemptWriter(response, response.close))
        exchange = Exchange(reader, verifier, response, recipient, first_line["heartbeat"])
        await exchange.run()
        self._is_duplex |= exchange.has_read_a_line

    def _abilities(self, is_under_test: bool) -> list[str]:
        abilities = ["claims", "stop", "start"]
        if not is_under_test:
            abilities += ["stay", "share"] if self._is_duplex else ["stay"]
        return abilities

    def _start_attempt(self, first_line: Json, writer: AttemptWriter) -> RunAttempt:
        attempt = RunAttempt(first_line, writer)
        traceparent, context = first_line.get("traceparent"), context_in_trace(first_line)
        if first_line["canceled"]:
            hook = partial(self._run_cancel_hook, CanceledTask(first_line, traceparent))
            attempt.start_cancel_hook(hook, context)
        else:
            fingerprinter = Fingerprinter(first_line["task"], self._shared_cells)
            task = Task(first_line["task"], traceparent, attempt.run, fingerprinter)
            context.run(current_task.set, task)
            attempt.start_agent(partial(self._function, task), context)
        return attempt

    @cached_property
    def _shared_cells(self) -> dict[int, CellType]:
        return shared_cells(self._function)

    async def _run_cancel_hook(self, task: CanceledTask) -> None:
        if self._cancel_hook:
            await wait_for_bodies(task.id)
            await call_function(partial(self._cancel_hook, task))


@overload
def agent(function: AgentFunction, /) -> Agent: ...


@overload
def agent(
    *, secret: Secrets | None = None, max_age: float = 300
) -> Callable[[AgentFunction], Agent]: ...


def agent(
    function: AgentFunction | None = None, /, *, secret: Secrets | None = None, max_age: float = 300
) -> Agent | Callable[[AgentFunction], Agent]:
    """Turn an async function that takes a `Task` into an ASGI app.

    When the function returns, the task completes, and the return value becomes its last status
    message. An exception fails the task.

    A request is served only if it was signed with `secret` at most `max_age` seconds ago. If
    `secret` is a list, any of its items is accepted. Without `secret`, the environment variable
    `WORKER_SECRET` is used, and also `WORKER_SECRET_NEXT` if that is set.
    """
    decorate = partial(Agent, secret=secret, max_age=max_age)
    return decorate if function is None else decorate(function)


def _check_version(first_line: Json) -> None:
    if first_line["protocol"] != _PROTOCOL:
        raise RequestRefused(
            426, "taskhold speaks another version of the protocol than this package."
        )
    if "now" not in first_line and "shared" not in first_line:
        raise RequestRefused(426, "taskhold is older than this package. Upgrade the server first.")


def _secrets_from_environment() -> list[str]:
    current, upcoming = os.environ.get("WORKER_SECRET", ""), os.environ.get("WORKER_SECRET_NEXT")
    return [current, upcoming] if upcoming else [current]


async def _send_text(send: Send, status: int, text: str) -> None:
    headers = [
        (b"content-type", b"text/plain; charset=utf-8"),
        (b"allow", b"POST"),
        _STARTED_HEADER,
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text.encode() + b"\n"})
