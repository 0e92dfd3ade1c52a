/**
 * A step whose body may make calls of its own. A framework's tools run as such steps.
 *
 * No step can wait for days, so the body is cut into *segments*, each of which is a step. A segment
 * ends when the body makes a call, and its result says which. The agent's own code then makes that
 * call, and the next segment gives the outcome to the body.
 *
 * If the task parks or crashes meanwhile, the body is gone. The next segment then starts it from the
 * top, gives it the outcomes that it has already had, and drops the output that it writes again.
 */

import { AsyncResource } from "node:async_hooks";
import type { CallSpec } from "./calls.js";
import { type EndedCall, Execution } from "./execution.js";
import type { StepContext, StepOptions } from "./options.js";
import { type Scope, scopes } from "./scope.js";
import type { Step, StepAttempt } from "./step-attempt.js";
import type { Task } from "./task.js";

/** A call without its functions, as a segment saves it. */
interface SavedCall extends Omit<CallSpec, "step"> {
  options: Pick<StepOptions, "was" | "added" | "atMostOnce">;
  step?: Pick<Step, "hash" | "timeoutMs">;
}

type SegmentEnd<T> = { result: T } | { call: SavedCall; idempotencyKey: string };

/** Runs a step whose body may make calls. `options.input` must tell it from others of its name. */
export async function nestingStep<T>(
  task: Task,
  name: string,
  body: (step: StepContext) => Promise<T>,
  options: StepOptions,
): Promise<T> {
  const scope = scopes.getStore() as Scope;
  const nesting = new NestingBody(body, options.atMostOnce === true);
  const stop = () => nesting.stop();
  scope.run.stopListeners.add(stop);
  try {
    for (let number = 0; ; number++) {
      const input = [options.input, number];
      const end = await task.step(name, () => nesting.runSegment(), { ...options, input });
      if ("result" in end) return end.result;
      nesting.idempotencyKey = end.idempotencyKey;
      const ended = await scope.run.call(nesting.specOf(end.call, scope));
      nesting.endedCalls.push({ spec: end.call, ended });
    }
  } finally {
    scope.run.stopListeners.delete(stop);
    stop();
  }
}

/** The body of one such step, across its segments and its restarts. */
class NestingBody<T> {
  readonly endedCalls: EndedCall[] = [];
  /** The key of the first segment, which serves the whole body. */
  idempotencyKey: string | undefined;
  readonly #body: (step: StepContext) => Promise<T>;
  readonly #isAtMostOnce: boolean;
  #execution: Execution | undefined;

  constructor(body: (step: StepContext) => Promise<T>, isAtMostOnce: boolean) {
    this.#body = body;
    this.#isAtMostOnce = isAtMostOnce;
  }

  /** Runs the body to its next call, or to its end. */
  async runSegment(): Promise<SegmentEnd<T>> {
    const execution = this.#executionFor(this.endedCalls.length > 0);
    const spec = await execution.advance(currentAttempt(), this.endedCalls);
    if (spec) return { call: toSavedCall(spec), idempotencyKey: execution.idempotencyKey };
    this.#execution = undefined;
    return { result: (await execution.result) as T };
  }

  /** Returns the call that a segment ended with, for the agent's own code to make. */
  specOf({ step, ...call }: SavedCall, scope: Scope): CallSpec {
    if (!step) return call;
    // A step's functions are known only once the body has come to it, which may take a restart.
    const options: StepOptions = { ...call.options };
    const body = async (context: StepContext) => {
      const inner = await this.#executionFor(true).reach(call, this.endedCalls);
      Object.assign(options, inner.options);
      const innerScope = scopes.getStore();
      return inner.caller.runInAsyncScope(() => scopes.run(innerScope, inner.body, context));
    };
    const caller = new AsyncResource("taskhold.step");
    return { ...call, step: { ...step, body, options, scope, caller } };
  }

  stop(): void {
    this.#execution?.stop();
  }

  #executionFor(isRestart: boolean): Execution {
    if (this.#execution && !this.#execution.signal.aborted) return this.#execution;
    const attempt = currentAttempt();
    this.#execution = new Execution(this.#body, attempt, {
      idempotencyKey: this.idempotencyKey ?? attempt.idempotencyKey,
      isAtMostOnce: this.#isAtMostOnce,
      isRestart,
    });
    return this.#execution;
  }
}

function currentAttempt(): StepAttempt {
  return scopes.getStore()?.step as StepAttempt;
}

function toSavedCall({ name, method, details, input, options, step }: CallSpec): SavedCall {
  const { was, added, atMostOnce }: StepOptions = options;
  const saved = { name, method, details, input, options: { was, added, atMostOnce } };
  const { hash, timeoutMs } = step ?? {};
  return JSON.parse(JSON.stringify({ ...saved, step: step && { hash, timeoutMs } }));
}
