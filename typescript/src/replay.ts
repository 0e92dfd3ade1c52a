/**
 * Matches an agent's calls to the journal, and gives them their outcomes.
 *
 * Outcomes are delivered one at a time, in the order of the journal, and new calls begin only after
 * the saved ones. So code that joins or races calls takes the same path on every replay.
 */

import { beginLine, type CallSpec, type Ended, KINDS, type OpenCall } from "./calls.js";
import { Matcher } from "./matching.js";
import type { Writer } from "./outbox.js";
import { Outcomes } from "./outcomes.js";
import { StepAttempt } from "./step-attempt.js";
import {
  encode,
  type FirstLine,
  idOf,
  type Key,
  type Kind,
  type OrderLine,
  type OutcomeLine,
} from "./wire.js";

// The worker parks by itself when only calls of these kinds are open. A wait for a child is not
// among them, because the child may have ended already. If it has not, the server says so.
const PARKING_KINDS = new Set<Kind>(["question", "timer", "signal"]);

// The worker stays for a timer that is shorter than this, as a replay would cost more.
const SHORT_TIMER_SECONDS = 1;

/** Tracks the calls of one attempt at a run, and answers them from the journal or the server. */
export class Replay {
  readonly openCalls = new Map<string, OpenCall>();
  /** The attempts whose bodies are running, and that the agent awaits. */
  readonly stepAttempts = new Set<StepAttempt>();
  /** The calls that have no outcome, and that the server has not been told of. */
  newCalls: OpenCall[] = [];
  readonly #writer: Writer;
  readonly #wake: () => void;
  readonly #matcher: Matcher;
  readonly #outcomes = new Outcomes();
  readonly #orders = new Map<string, number>();
  #removed: Set<string> | undefined;
  /** The question that the client is being asked. Any others wait for it to end. */
  #question: OpenCall | undefined;
  /** The time at which the last outcome that was delivered came. A replay sees the same. */
  #clock: number;
  /** Whether the server has allowed new steps to start without an order. */
  #hasPermit: boolean;

  /** `wake` is called when a body has ended, as there may then be nothing left to do. */
  constructor(first: FirstLine, writer: Writer, wake: () => void) {
    this.#writer = writer;
    this.#wake = wake;
    // A cancel hook makes no calls, so it has nothing to replay.
    this.#matcher = new Matcher(first.canceled ? [] : first.calls);
    this.#clock = first.task.created_at;
    this.#hasPermit = first.start === true;
    if (first.canceled) return;
    for (const line of first.journal) this.receive(line);
    for (const line of first.run) this.receive(line);
  }

  /** Accepts an outcome, or an order to run a step's body. */
  receive(line: OutcomeLine | OrderLine): void {
    const id = idOf(line.key);
    const open = this.openCalls.get(id);
    if (!("outcome" in line)) {
      if (open?.hasBegun) this.#startBody(open, line.attempt);
      else this.#orders.set(id, line.attempt);
    } else if (open || !this.#matcher.made.has(id)) {
      this.#outcomes.add(id, line);
      if (open) this.#outcomes.markAwaited(id);
    }
  }

  /** Finds a call in the journal or gives it a new key, and then waits for its outcome. */
  open(spec: CallSpec, onEnd: (ended: Ended) => void): OpenCall {
    const kind = KINDS[spec.method];
    const { call, isSaved } = this.#matcher.match(spec.name, kind, spec.input, spec.options.was);
    const open: OpenCall = {
      id: idOf(call.key),
      spec,
      call,
      kind,
      isSaved,
      madeAt: this.#clock,
      onEnd,
      hasBegun: false,
      attempt: undefined,
    };
    if (isSaved) this.#writer.claim(call.key);
    this.openCalls.set(open.id, open);
    if (!this.#outcomes.markAwaited(open.id)) this.newCalls.push(open);
    return open;
  }

  /** Stops waiting for a call. The server is told even if only an earlier attempt began it. */
  drop(open: OpenCall): void {
    this.#close(open);
    if (open.attempt && this.stepAttempts.delete(open.attempt)) open.attempt.stop();
    this.#writer.put(encode({ drop: { key: open.call.key } }));
  }

  /** Tells the server that the code no longer makes the calls of this name. */
  remove(name: string): void {
    if (this.#removed?.has(name)) return;
    this.#removed = (this.#removed ?? new Set()).add(name);
    this.#writer.put(encode({ removed: name }));
  }

  /** Whether the next outcome would overtake an earlier one, whose call has not been made yet. */
  wouldOvertake(): boolean {
    const next = this.#outcomes.firstAwaited();
    const first = this.#outcomes.first(this.#removed);
    if (!next || !first || next.place <= first.place) return false;
    // The outcome of an added call is later in the journal than its place in the code.
    return !this.openCalls.get(next.id)?.spec.options.added;
  }

  /** Whether the server would hold the task if the attempt ended now. */
  isBehindJournal(): boolean {
    for (const { key, kind } of this.#matcher.unclaimed.values()) {
      if (kind !== "question" && kind !== "timer" && !this.#removed?.has(key[0])) return true;
    }
    return false;
  }

  /** Delivers the earliest outcome whose call is open, and returns whether there was one. */
  deliverNext(): boolean {
    const next = this.#outcomes.firstAwaited();
    const open = next && this.openCalls.get(next.id);
    if (!open) return false;
    this.#close(open);
    this.#clock = Math.max(this.#clock, next.line.at);
    this.#hasPermit = next.line.start === true;
    open.onEnd({ call: open.call, outcome: next.line.outcome, isReplayed: !open.hasBegun });
    return true;
  }

  beginNewCalls(): void {
    for (const open of this.newCalls.splice(0)) {
      if (!this.openCalls.has(open.id)) continue;
      if (open.kind === "question" && this.#question) this.newCalls.push(open);
      else this.#begin(open);
    }
  }

  /** A permit lasts only until the code comes to rest. */
  endPermit(): void {
    this.#hasPermit = false;
  }

  /** Returns the keys of the calls that the server knows the agent to await. */
  awaitedKeys(): Key[] {
    return [...this.openCalls.values()].filter((it) => it.hasBegun).map((it) => it.call.key);
  }

  /** Whether the agent waits only for things that may take long. */
  hasOnlyLongWaits(): boolean {
    let hasShortTimer = false;
    let isQuestionOverdue = false;
    for (const { kind, spec, madeAt } of this.openCalls.values()) {
      if (!PARKING_KINDS.has(kind)) return false;
      hasShortTimer ||= kind === "timer" && Number(spec.details.seconds) < SHORT_TIMER_SECONDS;
      isQuestionOverdue ||=
        kind === "question" && this.#clock - madeAt >= SHORT_TIMER_SECONDS * 1e3;
    }
    // The client sees a question only once the task parks, so short sleeps may not delay that long.
    return !hasShortTimer || isQuestionOverdue;
  }

  #close(open: OpenCall): void {
    this.openCalls.delete(open.id);
    this.#outcomes.delete(open.id);
    if (this.#question === open) this.#question = undefined;
  }

  #begin(open: OpenCall): void {
    const { step } = open.spec;
    const isStarted = this.#hasPermit && !!step && !open.isSaved && !step.options.atMostOnce;
    open.hasBegun = true;
    if (open.kind === "question") this.#question = open;
    this.#writer.put(beginLine(open, isStarted));
    const number = isStarted ? 1 : this.#orders.get(open.id);
    if (number !== undefined) this.#startBody(open, number);
  }

  #startBody(open: OpenCall, number: number): void {
    if (!open.spec.step) return;
    const attempt = new StepAttempt(open.spec.step, open.call, number, (line) => {
      if (!this.stepAttempts.delete(attempt)) return;
      if (line) this.#writer.put(line);
      this.#wake();
    });
    open.attempt = attempt;
    this.stepAttempts.add(attempt);
    // A body may crash the process, so the server must first have the line that begins it.
    this.#writer.outbox.afterWrite(() => attempt.start());
  }
}
