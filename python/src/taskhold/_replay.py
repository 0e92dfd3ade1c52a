"""Matches an agent's calls to the journal, and gives them their outcomes.

Outcomes are delivered one at a time, in the order of the journal, and new calls begin only after
the saved ones. So code that joins or races calls takes the same path on every replay.

taskhold sends two kinds of line about a call: its outcome, or a run order, which tells the worker
to run a step's body. An outcome may carry a permit, under which a new step starts with no order.
"""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from functools import partial

from ._calls import CallSpec, Ended, OpenCall, encode_or_misuse
from ._matching import Call, Kind, Matcher
from ._step import Body, StepAttempt
from ._wire import Json, Key, encode, key_of
from ._writer import AttemptWriter

# The worker goes idle by itself when only calls of these kinds are open. A wait for a child is not
# among them, because the child may have ended already. If it has not, taskhold ends its request.
_IDLE_KINDS: set[Kind] = {"question", "timer", "signal"}

# The worker stays for a timer that is shorter than this, as a replay would cost more.
_SHORT_TIMER_SECONDS = 1


class Replay:
    """Tracks the calls of one attempt at a run, and answers them from the journal or the server."""

    def __init__(self, first_line: Json, writer: AttemptWriter, wake: Callable[[], None]) -> None:
        """`wake` is called when there may be something new to deliver, or nothing left to do."""
        self.clock: float = first_line["task"]["created_at"] / 1000
        """The time at which the last outcome that was delivered came. A replay sees the same."""
        self.last_ended: Key | None = None
        """The call of that outcome, or of the last before it that was not a timer's."""
        self.matcher = Matcher(map(Call.from_wire, first_line["calls"]))
        self.open_calls: dict[Key, OpenCall] = {}
        self.step_attempts: set[StepAttempt] = set()
        """The attempts whose bodies are running, and that the agent awaits."""
        self.can_receive = True
        """Whether lines can still arrive. If not, the attempt ends once it needs one."""
        self.is_asked_to_rest = False
        """Whether taskhold has said that none of the open calls will end soon."""
        self.may_start: bool = first_line.get("start", False)
        """Whether new steps may start with no order. That lasts until the code comes to rest."""
        self._task_id: str = first_line["task"]["id"]
        self._writer = writer
        self._wake = wake
        self._real_loop = asyncio.get_running_loop()
        self._removed: set[str] = set()
        # These outcomes have not been delivered yet. Each has its place in the journal.
        self._outcomes: dict[Key, tuple[int, Json]] = {}
        self._places = itertools.count()
        # This heap holds the places and keys of the outcomes whose calls are open.
        self._ready: list[tuple[int, Key]] = []
        self._run_orders: dict[Key, Json] = {}
        # These calls have no outcome, and begin once the saved outcomes have been delivered.
        self._new_calls: list[OpenCall] = []
        for line in (*first_line["journal"], *first_line["run"]):
            self.receive(line)

    def receive(self, line: Json) -> None:
        """Accept a line from taskhold, which is either an outcome or a run order."""
        key = key_of(line)
        open_call = self.open_calls.get(key)
        if "outcome" not in line:
            self._run_orders[key] = line
            if open_call and open_call.has_begun:
                self._obey_run_order(open_call)
        elif open_call or key not in self.matcher.called:
            place = next(self._places)
            self._outcomes[key] = (place, line)
            if open_call:
                heapq.heappush(self._ready, (place, key))

    def match(
        self, spec: CallSpec, on_end: Callable[[Ended], object], body: Body | None = None
    ) -> OpenCall:
        """Find the call in the journal, or give it a new key."""
        if spec.method != "step":
            # Check the encoding first, because the matcher must not count a call that is refused.
            encode_or_misuse(spec.details, spec.name)
        call, is_saved = self.matcher.match(spec.name, spec.was, spec.kind, spec.input)
        if is_saved:
            self._writer.claim(call.key)
        return OpenCall(spec, call, is_saved, self.clock, on_end, body)

    def open(self, open_call: OpenCall) -> None:
        """Wait for the outcome of a matched call, and begin the call if it has none."""
        key, spec = open_call.call.key, open_call.spec
        if saved := self._outcomes.get(key):
            self.open_calls[key] = open_call
            heapq.heappush(self._ready, (saved[0], key))
            return
        open_call.is_eager = self.may_start and not open_call.is_saved and spec.is_repeatable
        open_call.begin_line = spec.begin_line(open_call.call, open_call.is_eager)
        self.open_calls[key] = open_call
        if self._outcomes or self._new_calls:
            self._new_calls.append(open_call)
        else:
            self._begin(open_call)

    def drop(self, open_call: OpenCall) -> None:
        """Stop waiting for a call, unless it has ended."""
        key = open_call.call.key
        if self.open_calls.pop(key, None):
            self._outcomes.pop(key, None)
            # The agent continues without waiting for the body to clean up, because a replay would
            # not wait either.
            if open_call.attempt:
                self.step_attempts.discard(open_call.attempt)
                open_call.attempt.stop()
            # The call is dropped even if this attempt has not begun it, because an earlier attempt
            # may have.
            self._writer.put(encode({"drop": {"key": key}}, is_plain=True))

    def stop(self) -> None:
        """Stop the running bodies, and forget the open calls without dropping them."""
        for attempt in self.step_attempts:
            attempt.stop()
        self.step_attempts.clear()
        self.open_calls.clear()

    def remove(self, name: str) -> None:
        """Tell taskhold that the code no longer makes the calls of this name."""
        if name not in self._removed:
            self._removed.add(name)
            self._writer.put(encode_or_misuse({"removed": name}, name))

    def next_outcome_time(self) -> float | None:
        """Return when the next outcome for an open call came, or None if there is none."""
        while self._ready and self._ready[0][1] not in self.open_calls:
            heapq.heappop(self._ready)
        return self._outcomes[self._ready[0][1]][1]["at"] / 1000 if self._ready else None

    def deliver_next(self) -> bool:
        """Deliver the earliest outcome whose call is open, and return whether there was one."""
        if (time := self.next_outcome_time()) is None:
            return False
        _, key = heapq.heappop(self._ready)
        open_call, (_, line) = self.open_calls.pop(key), self._outcomes.pop(key)
        self.clock = max(self.clock, time)
        self.may_start = line.get("start", False)
        if open_call.spec.kind != "timer":
            self.last_ended = key
        open_call.on_end(Ended(open_call.call, line["outcome"], not open_call.has_begun))
        return True

    def begin_new_calls(self) -> None:
        new, self._new_calls = self._new_calls, []
        for open_call in new:
            if open_call.call.key in self.open_calls:
                self._begin(open_call)

    def is_idle(self) -> bool:
        """Whether the agent is waiting only for things that will not happen in this attempt."""
        if self.step_attempts or not self.open_calls:
            return False
        if self.is_asked_to_rest or not self.can_receive:
            return True
        if any(it.spec.kind not in _IDLE_KINDS for it in self.open_calls.values()):
            return False
        # The client sees a question only once the agent is idle, so a loop of short sleeps may
        # delay that only briefly.
        calls = self.open_calls.values()
        asked = (it.made_at for it in calls if it.spec.kind == "question")
        is_overdue = any(self.clock - time >= _SHORT_TIMER_SECONDS for time in asked)
        return is_overdue or not any(_is_short_timer(it.spec) for it in calls)

    def _begin(self, open_call: OpenCall) -> None:
        open_call.has_begun = True
        self._writer.put(open_call.begin_line)
        if open_call.is_eager:
            # The line goes first, so that taskhold knows of a body that crashes the worker.
            self._writer.response.after_send(partial(self._start, self._new_attempt(open_call, 1)))
        else:
            self._obey_run_order(open_call)

    def _obey_run_order(self, open_call: OpenCall) -> None:
        if open_call.body and (order := self._run_orders.pop(open_call.call.key, None)):
            self._start(self._new_attempt(open_call, order["attempt"]))

    def _new_attempt(self, open_call: OpenCall, number: int) -> StepAttempt:
        assert open_call.body
        open_call.attempt = StepAttempt(self._task_id, open_call.call, number, open_call.body)
        self.step_attempts.add(open_call.attempt)
        return open_call.attempt

    def _start(self, attempt: StepAttempt) -> None:
        if attempt in self.step_attempts:
            attempt.start(self._real_loop, self._report)

    def _report(self, attempt: StepAttempt, line: bytes) -> None:
        if attempt in self.step_attempts:
            self.step_attempts.remove(attempt)
            if line:
                self._writer.put(line)
            if self.is_asked_to_rest or not self.can_receive:
                self._wake()


def _is_short_timer(spec: CallSpec) -> bool:
    return spec.kind == "timer" and spec.details["seconds"] < _SHORT_TIMER_SECONDS
