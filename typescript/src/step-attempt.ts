/** Runs one attempt at a step's body. */

import type { AsyncResource } from "node:async_hooks";
import { toSeconds } from "./checks.js";
import { quote, reportError, TimedOut, Transient } from "./errors.js";
import { idempotencyKey } from "./fingerprint.js";
import type { StepContext, StepOptions } from "./options.js";
import { parse } from "./schema.js";
import { type Scope, scopes, unguarded } from "./scope.js";
import { stoppedBodies, trackStoppedBody } from "./stopped-bodies.js";
import { fromSaved, toSaved } from "./values.js";
import { type Call, encode, idOf } from "./wire.js";

// A timer that is set for longer than this fires at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

/** A step, as the agent's code gave it. */
export interface Step {
  readonly body: (step: StepContext) => unknown;
  readonly hash: string;
  readonly options: StepOptions;
  readonly timeoutMs: number | undefined;
  readonly scope: Scope;
  /** The asynchronous context of the code that called the step, such as its span. */
  readonly caller: AsyncResource;
}

export class StepAttempt {
  readonly call: Call;
  readonly context: StepContext;
  /** An attempt is stopped by its timeout, or because nothing awaits it any more. */
  state: "waiting" | "running" | "stopped" | "ended" = "waiting";
  readonly #step: Step;
  readonly #report: (line: string | undefined) => void;
  #controller: AbortController | undefined;
  #running: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** `report` gets the line with the outcome. A stopped attempt has one only if its body returns. */
  constructor(step: Step, call: Call, number: number, report: (line: string | undefined) => void) {
    this.call = call;
    this.context = new BodyContext(this, number);
    this.#step = step;
    this.#report = report;
  }

  /** Most bodies never read the signal, and making one is slow. */
  get signal(): AbortSignal {
    return this.#abortController().signal;
  }

  get idempotencyKey(): string {
    return idempotencyKey(this.#step.scope.run.task, this.call);
  }

  start(): void {
    const { scope, caller, timeoutMs } = this.#step;
    const runInScope = () => {
      if (this.state !== "waiting") return;
      this.state = "running";
      const inner = { task: scope.task, run: scope.run, step: this, isGuarded: false };
      this.#running = caller.runInAsyncScope(() => scopes.run(inner, () => this.#run()));
    };
    const earlier = stoppedBodies(scope.run.task.id, idOf(this.call.key), timeoutMs);
    if (earlier) earlier.then(runInScope);
    else runInScope();
  }

  stop(reason: unknown = new DOMException("The step was stopped.", "AbortError")): void {
    const { state } = this;
    if (state === "stopped" || state === "ended") return;
    this.state = "stopped";
    clearTimeout(this.#timer);
    unguarded(() => {
      const taskId = this.#step.scope.run.task.id;
      if (this.#running) trackStoppedBody(taskId, idOf(this.call.key), this.#running);
      this.#abortController().abort(reason);
    });
  }

  async #run(): Promise<void> {
    const { body, options, timeoutMs } = this.#step;
    const { key } = this.call;
    if (timeoutMs !== undefined) {
      this.#timer = setTimeout(() => this.#timeOut(), Math.min(timeoutMs, MAX_TIMER_MS));
    }
    let line: string | undefined;
    try {
      const what = `The result of the step ${quote(key[0])}`;
      const value = toSaved(what, await body(this.context));
      if (options.schema) await parse(options.schema, fromSaved(value, true));
      line = encode({ value: { key, value } }, what);
    } catch (error) {
      if (this.state === "running") line = this.#errorLine(error);
    }
    clearTimeout(this.#timer);
    if (this.state === "running") this.state = "ended";
    this.#report(line);
  }

  #timeOut(): void {
    const error = new TimedOut(`The step ${quote(this.call.key[0])} timed out.`);
    this.stop(error);
    this.#report(this.#errorLine(error));
  }

  #errorLine(thrown: unknown): string {
    const { key } = this.call;
    const { options, scope } = this.#step;
    const where = `The step ${quote(key[0])} of task ${scope.run.task.id}`;
    try {
      const error = { ...reportError(thrown, where), details: toSaved("What it threw", thrown) };
      const delay = thrown instanceof Transient ? thrown.retryAfter : undefined;
      const isFinal = options.retryIf && !options.retryIf(thrown);
      return encode({
        error: { key, error, retry_after: toSeconds("`retryAfter`", delay), final: isFinal },
      });
    } catch (problem) {
      // The author's `retryIf` or `retryAfter` is wrong, or what was thrown cannot be saved.
      return encode({ error: { key, error: reportError(problem, where) } });
    }
  }

  #abortController(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }
}

/** The part of an attempt that its body may see. */
class BodyContext implements StepContext {
  readonly attempt: number;
  readonly #owner: StepAttempt;

  constructor(owner: StepAttempt, attempt: number) {
    this.attempt = attempt;
    this.#owner = owner;
  }

  get signal(): AbortSignal {
    return this.#owner.signal;
  }

  get idempotencyKey(): string {
    return this.#owner.idempotencyKey;
  }
}
