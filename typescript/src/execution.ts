/** One run, from its top, of a body that makes calls. `nesting.ts` says how that works. */

import timers from "node:timers/promises";
import type { CallSpec, Ended } from "./calls.js";
import { Misuse, quote } from "./errors.js";
import type { StepContext } from "./options.js";
import { type Scope, scopes, unguarded } from "./scope.js";
import type { Step, StepAttempt } from "./step-attempt.js";

// A restarted body that has come to another call gets this long to come to the expected one too.
const RESTART_PATIENCE_MS = 60_000;

// This is read now, because a test may later replace the timers with fake ones.
const { setImmediate } = timers;

type CallIdentity = Pick<CallSpec, "name" | "method" | "input">;

export interface EndedCall {
  spec: CallIdentity;
  ended: Ended;
}

interface Settings {
  idempotencyKey: string;
  isAtMostOnce: boolean;
  isRestart: boolean;
}

export class Execution {
  readonly idempotencyKey: string;
  readonly context: StepContext;
  result: Promise<unknown> | undefined;
  readonly #body: (step: StepContext) => Promise<unknown>;
  readonly #isAtMostOnce: boolean;
  readonly #controller = new AbortController();
  /** The calls that the body awaits, in the order in which it made them. */
  readonly #requests: { spec: CallSpec; resolve: (ended: Ended) => void }[] = [];
  /** The outcomes of the calls that the body has yet to make again. */
  readonly #unread: EndedCall[] = [];
  readonly #waitingForSegment: (() => void)[] = [];
  #outcomesReceived = 0;
  #attempt: StepAttempt;
  #isInSegment = false;
  /** Whether the body is doing again what it did before a restart. */
  #isCatchingUp: boolean;
  #isAnswering = false;
  #hasEnded = false;
  #onProgress = () => {};

  constructor(
    body: (step: StepContext) => Promise<unknown>,
    attempt: StepAttempt,
    { idempotencyKey, isAtMostOnce, isRestart }: Settings,
  ) {
    this.idempotencyKey = idempotencyKey;
    this.#body = body;
    this.#attempt = attempt;
    this.#isAtMostOnce = isAtMostOnce;
    this.#isCatchingUp = isRestart;
    const context = { idempotencyKey, signal: this.signal, attempt: 1 };
    const get = () => this.#attempt.context.attempt;
    this.context = Object.defineProperty(context, "attempt", { get });
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Lets the body go on within this segment. Returns its next call, or nothing if it has ended. */
  async advance(segment: StepAttempt, outcomes: EndedCall[]): Promise<CallSpec | undefined> {
    segment.signal.addEventListener("abort", () => this.stop(segment.signal.reason));
    this.#attempt = segment;
    this.#isInSegment = true;
    for (const resume of this.#waitingForSegment.splice(0)) resume();
    this.#goOn(outcomes);
    while (!this.#hasEnded && this.#unanswered.length === 0) await this.#progress();
    this.#isInSegment = this.#isCatchingUp = false;
    return this.#hasEnded ? undefined : this.#requests[0]?.spec;
  }

  /** Returns the step that a segment ended with, once the body has come to it. */
  async reach(call: CallIdentity, outcomes: EndedCall[]): Promise<Step> {
    this.#goOn(outcomes);
    let timer: NodeJS.Timeout | undefined;
    try {
      while (!this.signal.aborted) {
        const step = this.#unanswered.find(({ spec }) => isSame(spec, call))?.spec.step;
        if (step) return step;
        if (this.#hasEnded) break;
        if (this.#unanswered.length > 0)
          timer ??= setTimeout(() => this.stop(), RESTART_PATIENCE_MS);
        await this.#progress();
      }
    } finally {
      clearTimeout(timer);
      this.#isCatchingUp = false;
    }
    this.#controller.abort();
    throw new Misuse(`A tool did not come to its step ${quote(call.name)} again after a restart.`);
  }

  /** Makes a call from inside the body. */
  async call(spec: CallSpec): Promise<Ended> {
    this.signal.throwIfAborted();
    const refusal = this.#refusal(spec);
    if (refusal) throw new Misuse(`A tool cannot make the call ${quote(spec.name)} ${refusal}`);
    return new Promise((resolve) => {
      this.#requests.push({ spec, resolve });
      this.#answerRequests();
      this.#onProgress();
    });
  }

  /** Calls `write` within a segment, unless the body wrote this output before a restart. */
  write(write: () => Promise<void> | undefined): Promise<void> | undefined {
    this.signal.throwIfAborted();
    if (this.#isCatchingUp) return undefined;
    if (this.#isInSegment || this.#hasEnded) return write();
    return new Promise<void>((resume) => this.#waitingForSegment.push(resume)).then(write);
  }

  stop(reason?: unknown): void {
    if (!this.#hasEnded) unguarded(() => this.#controller.abort(reason));
    this.#onProgress();
  }

  #refusal({ options }: CallSpec): string | undefined {
    if (this.#hasEnded) return "after it has ended. Await each of its calls.";
    if (this.#isAtMostOnce) return "if it is at most once, as it could not start again.";
    return options.signal && "with a `signal`. Use the call's own `timeout`.";
  }

  #goOn(outcomes: EndedCall[]): void {
    this.#unread.push(...outcomes.slice(this.#outcomesReceived));
    this.#outcomesReceived = outcomes.length;
    this.#answerRequests();
    this.result ??= this.#start();
  }

  #start(): Promise<unknown> {
    const scope = { ...(scopes.getStore() as Scope), execution: this };
    Object.defineProperty(scope, "step", { get: () => this.#attempt });
    const result = scopes.run(scope, async () => this.#body(this.context));
    const onEnd = () => {
      this.#hasEnded = true;
      this.#onProgress();
    };
    result.then(onEnd, onEnd);
    return result;
  }

  /** The calls that are known to have no outcome yet. */
  get #unanswered() {
    return this.#isAnswering ? [] : this.#requests;
  }

  /**
   * Gives out the outcomes in the order in which they came, and lets the body rest before each. Given
   * all at once, a restarted body's branches could overtake each other, and swap their results.
   */
  async #answerRequests(): Promise<void> {
    if (this.#isAnswering || this.#unread.length === 0) return;
    this.#isAnswering = true;
    do await setImmediate();
    while (this.#answerEarliest() && this.#unread.length > 0);
    this.#isAnswering = false;
    this.#onProgress();
  }

  /** Returns whether the body awaited any of the unread outcomes. */
  #answerEarliest(): boolean {
    for (const [index, outcome] of this.#unread.entries()) {
      const request = this.#requests.find(({ spec }) => isSame(spec, outcome.spec));
      if (!request) continue;
      this.#unread.splice(index, 1);
      this.#requests.splice(this.#requests.indexOf(request), 1);
      request.resolve(outcome.ended);
      if (this.#isInSegment && this.#unread.length === 0) this.#isCatchingUp = false;
      return true;
    }
    return false;
  }

  /** Resolves when the body has made a call, has ended or has been stopped. */
  #progress(): Promise<void> {
    return new Promise((resolve) => {
      this.#onProgress = resolve;
    });
  }
}

function isSame(one: CallIdentity, other: CallIdentity): boolean {
  return one.name === other.name && one.method === other.method && one.input === other.input;
}
