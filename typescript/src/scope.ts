/** Tells which task, and which of its steps, the running code belongs to. */

import { AsyncLocalStorage } from "node:async_hooks";
import { Misuse } from "./errors.js";
import type { Execution } from "./execution.js";
import type { Run } from "./run.js";
import type { StepAttempt } from "./step-attempt.js";
import type { Task } from "./task.js";

export interface Scope {
  /** A cancel hook has no `Task`. */
  readonly task: Task | undefined;
  readonly run: Run;
  /** The attempt whose body this code is part of, if any. */
  readonly step: StepAttempt | undefined;
  /** This is set if that body may make calls of its own, as a framework's tool may. */
  readonly execution?: Execution;
  /** Whether this code is replayed, and so must not use the network or race a timer. */
  readonly isGuarded: boolean;
}

export const scopes = new AsyncLocalStorage<Scope | undefined>();

/** Returns the task that this code is running for. Use it in a tool or a helper. */
export function current(): Task {
  const scope = scopes.getStore();
  if (!scope?.task) throw new Misuse("`current()` was called outside an agent's task.");
  return scope.task;
}

/**
 * Calls a function that may use the network and timers outside a step, such as a logger's. It runs
 * again on every replay, so the agent must not depend on what it does.
 */
export function unguarded<T>(action: () => T): T {
  const scope = scopes.getStore();
  return scope?.isGuarded ? scopes.run({ ...scope, isGuarded: false }, action) : action();
}

/** Returns a promise that never settles. Code that awaits it is stopped, whatever it catches. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
