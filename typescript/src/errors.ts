/** The errors of steps and agents. */

import type { Duration } from "./checks.js";
import type { WireError } from "./wire.js";

const MAX_MESSAGE_CHARS = 10_000;

/** The base class of the package's own errors. Throw one of its subclasses. */
export class TaskholdError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    Object.defineProperty(this, "name", {
      value: new.target.name,
      writable: true,
      configurable: true,
    });
  }
}

/** Fails the task and tells the client why. A step that throws this is not retried. */
export class Fail extends TaskholdError {}

/** Declines the task and tells the client why. A step that throws this is not retried. */
export class Reject extends TaskholdError {}

/** Like `Fail`, except that a step with retries left is tried again first. */
export class Transient extends TaskholdError {
  /** How long the next attempt waits, in place of the step's backoff. */
  declare readonly retryAfter?: Duration;

  constructor(message: string, options?: ErrorOptions & { retryAfter?: Duration }) {
    super(message, options);
    if (options?.retryAfter !== undefined) this.retryAfter = options.retryAfter;
  }
}

/** A step ran past its timeout. */
export class TimedOut extends TaskholdError {}

/** An at-most-once step was interrupted, so nobody knows whether it took effect. */
export class OutcomeUnknown extends TaskholdError {}

/** The agent broke a rule of the API, such as nesting steps. Clients are not shown which. */
export class Misuse extends TaskholdError {}

export const ERRORS_BY_KIND = new Map<string, typeof TaskholdError>([
  ["failed", Fail],
  ["rejected", Reject],
  ["transient", Transient],
  ["timed_out", TimedOut],
  ["outcome_unknown", OutcomeUnknown],
  ["misuse", Misuse],
]);

/** Returns the protocol's form of anything thrown, and logs it if it points to a bug. */
export function reportError(thrown: unknown, where: string): WireError {
  const kind = [...ERRORS_BY_KIND].find(([, type]) => thrown instanceof type)?.[0] ?? "internal";
  if (kind === "internal" || kind === "misuse") {
    // The fields of an error are left out of the log, as those of HTTP clients hold credentials.
    log(`${where} failed. ${(thrown instanceof Error && thrown.stack) || describe(thrown)}`);
  }
  return { kind, message: shorten(kind === "internal" ? describe(thrown) : messageOf(thrown)) };
}

export function messageOf(thrown: unknown): string {
  return describe(thrown instanceof Error ? thrown.message : thrown);
}

export function shorten(message: string): string {
  return message.slice(0, MAX_MESSAGE_CHARS);
}

export function log(text: string): void {
  console.error(`taskhold: ${text}`);
}

/** Puts a name in quotes, for a message. */
export function quote(name: string): string {
  return JSON.stringify(name);
}

function describe(value: unknown): string {
  try {
    return String(value);
  } catch {
    return "an object that has no text";
  }
}
