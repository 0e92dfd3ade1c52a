/** The options of a task's methods. */

import { checkCount, checkName, checkOptional, checkOptions, type Duration } from "./checks.js";
import { Misuse, quote } from "./errors.js";
import type { StandardSchema } from "./schema.js";
import type { JsonObject } from "./wire.js";

export interface CallOptions {
  /** The call's former name. It takes over the outcome and idempotency key saved under that. */
  was?: string;
  /** Marks a call added after some tasks began, so it may run although later steps are saved. */
  added?: boolean;
  /** Gives the call up when the agent's own code aborts this, as after the call has lost a race. */
  signal?: AbortSignal;
}

export interface WaitOptions extends CallOptions {
  /** After this long, the wait returns `undefined`. */
  timeout?: Duration;
}

export interface StepOptions extends CallOptions {
  /** How many more attempts follow an error or a timeout. `Fail` and `Reject` are not retried. */
  retries?: number;
  /** If this is set, only the errors for which it returns true are retried. */
  retryIf?: (error: unknown) => boolean;
  /** The delay before the first retry, 200 ms by default. It doubles each time, up to a minute. */
  backoff?: Duration;
  /** An attempt that takes longer than this is aborted, and fails with `TimedOut`. */
  timeout?: Duration;
  /** Never run the body twice: after an interruption, throw `OutcomeUnknown` instead. */
  atMostOnce?: boolean;
  /** What the step is about. A saved result is given only to a step with the same input. */
  input?: unknown;
  /** Checks the result, and converts it to what the step returns. */
  schema?: StandardSchema;
}

/** What a step's body is given. */
export interface StepContext {
  /** Aborts when the task is canceled, the step times out, or nothing awaits it any more. */
  readonly signal: AbortSignal;
  /** A UUID that is unique to this step, and the same each time its body runs. */
  readonly idempotencyKey: string;
  /** The number of this attempt, from 1. An attempt that a crash interrupted is not counted. */
  readonly attempt: number;
}

export interface EmitOptions {
  /** Adds a chunk to the artifact, rather than replacing it. */
  append?: boolean;
  /** Marks the artifact's final chunk. */
  last?: boolean;
  description?: string;
  metadata?: JsonObject;
}

export const CALL_OPTIONS = ["was", "added", "signal"];
export const WAIT_OPTIONS = [...CALL_OPTIONS, "timeout"];
const STEP_OPTIONS = [
  ...WAIT_OPTIONS,
  ...["retries", "retryIf", "backoff", "atMostOnce", "input", "schema"],
];
const EMIT_OPTIONS = ["append", "last", "description", "metadata"];

export function checkCall(name: string, options: CallOptions, known: readonly string[]): void {
  checkName("The name of a step or a wait", name);
  checkOptions(options, known);
  if (options.was !== undefined) checkName("`was`", options.was);
  if (options.was === name) {
    throw new Misuse(`\`was\` must be the other name that ${quote(name)} had before.`);
  }
  checkOptional("`added`", options.added, "boolean");
  if (options.signal !== undefined && !(options.signal instanceof AbortSignal)) {
    throw new Misuse("`signal` must be an AbortSignal.");
  }
}

export function checkStep(name: string, body: unknown, options: StepOptions): void {
  if (typeof body !== "function") {
    throw new Misuse(
      "A step takes a name, a function and then its options, as in " +
        '`task.step("pay", () => pay(order), { retries: 3 })`.',
    );
  }
  checkCall(name, options, STEP_OPTIONS);
  checkCount("`retries`", options.retries ?? 0);
  checkOptional("`retryIf`", options.retryIf, "function");
  checkOptional("`atMostOnce`", options.atMostOnce, "boolean");
  if (options.schema !== undefined && !options.schema?.["~standard"]) {
    throw new Misuse("`schema` must be a Standard Schema, such as one from Zod or Valibot.");
  }
}

export function checkEmit(name: string, options: EmitOptions): void {
  checkName("An artifact's name", name, Number.POSITIVE_INFINITY);
  checkOptions(options, EMIT_OPTIONS);
  checkOptional("`append`", options.append, "boolean");
  checkOptional("`last`", options.last, "boolean");
  checkOptional("`description`", options.description, "string");
  checkOptional("`metadata`", options.metadata, "object");
}
