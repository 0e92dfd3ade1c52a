/** What all of a task's calls share: waiting for an outcome, and reading it. */

import { AsyncResource } from "node:async_hooks";
import type { CallSpec, Ended } from "./calls.js";
import { checkName, toMilliseconds, toSeconds } from "./checks.js";
import { ERRORS_BY_KIND, Misuse, messageOf, quote } from "./errors.js";
import { bodyHash, fingerprint, fingerprintOfInput } from "./fingerprint.js";
import { timeoutSignals } from "./guards.js";
import { checkStep, type StepContext, type StepOptions } from "./options.js";
import { TIMER_ADVICE } from "./outside-events.js";
import type { Run } from "./run.js";
import { parse, type StandardSchema } from "./schema.js";
import { type Scope, scopes } from "./scope.js";
import { TaskInfo } from "./task-info.js";
import { fromSaved } from "./values.js";
import { encode, type JsonObject, type Outcome } from "./wire.js";

const OUTCOME_DESCRIPTIONS = {
  value: "a result",
  answer: "an answer",
  signal: "a signal",
  elapsed: "an elapsed timer",
};

type Expected = keyof typeof OUTCOME_DESCRIPTIONS;

const DEFAULT_BACKOFF_MS = 200;

/** The methods of `Task` that concern steps, and those that its other methods are built on. */
export class TaskBase extends TaskInfo {
  readonly #run: Run;

  /** @internal */
  constructor(run: Run, traceparent: string | undefined) {
    super(run.task, traceparent);
    this.#run = run;
  }

  /**
   * Calls `body`, and returns its result once that is on disk.
   *
   * On a replay the body is not called: the step returns the saved result or throws the saved
   * error. A crash can come between the body's effect and the commit, so a body runs *at least*
   * once. The result is saved and read back even the first time, so every run sees the same value.
   */
  step<T>(
    name: string,
    body: (step: StepContext) => unknown,
    options: StepOptions & { schema: StandardSchema<T> },
  ): Promise<T>;
  step<T>(name: string, body: (step: StepContext) => T, options?: StepOptions): Promise<Awaited<T>>;
  async step(name: string, body: (step: StepContext) => unknown, options: StepOptions = {}) {
    checkStep(name, body, options);
    const run = this.#run;
    const scope = this.#scopeOutsideSteps(name, options.signal);
    const { retries = 0, backoff = DEFAULT_BACKOFF_MS, timeout, atMostOnce = false } = options;
    const timeoutMs = timeout === undefined ? undefined : toMilliseconds("`timeout`", timeout);
    const hash = bodyHash(body);
    const ended = await (scope.execution ?? run).call({
      name,
      method: "step",
      details: { retries, backoff: toSeconds("`backoff`", backoff), at_most_once: atMostOnce },
      options,
      input: options.input == null ? undefined : fingerprintOfInput(run.task, options.input),
      step: { body, hash, options, timeoutMs, scope, caller: new AsyncResource("taskhold.step") },
    });
    const { call, outcome, isReplayed } = ended;
    if (!has(outcome, "value")) return this.#throwOrHold(ended, "value");
    if (isReplayed && call.body && call.body !== hash && !call.loose && !options.schema) {
      run.changedSteps.push(call.key);
    }
    try {
      if (!options.schema) return fromSaved(outcome.value);
      return await parse(options.schema, fromSaved(outcome.value, true));
    } catch (error) {
      if (call.loose) return fromSaved(outcome.value, true);
      const problem = `The saved result of the step ${quote(name)} cannot be used.`;
      return run.hold(call.key, `${problem} ${messageOf(error)}`);
    }
  }

  /** Declares that the code no longer makes the calls of this name that older tasks saved. */
  removed(name: string): void {
    checkName("The name of a step or a wait", name);
    this.#scopeOutsideSteps(name);
    if (!this.#run.isOver) this.#run.replay.remove(name);
  }

  /** The `idempotencyKey` of the step whose body reads this. */
  get idempotencyKey(): string {
    return this.#stepContext("idempotencyKey").idempotencyKey;
  }

  /** The `attempt` of the step whose body reads this. */
  get attempt(): number {
    return this.#stepContext("attempt").attempt;
  }

  /** The `signal` of the step whose body reads this. */
  get signal(): AbortSignal {
    return this.#stepContext("signal").signal;
  }

  /**
   * Makes a call that has no body. Returns its outcome's value, or `undefined` if time ran out.
   * @internal
   */
  protected async wait<T>(spec: CallSpec, expected: Expected): Promise<T> {
    const { execution } = this.#scopeOutsideSteps(spec.name, spec.options.signal);
    // The call begins later, and the agent may have changed the objects that it gave by then.
    const details = JSON.parse(encode(spec.details, `What was given for ${quote(spec.name)}`));
    const ended = await (execution ?? this.#run).call({ ...spec, details });
    const { outcome } = ended;
    const canElapse = expected === "elapsed" || spec.details.timeout !== undefined;
    if (outcome === "elapsed" && canElapse) return undefined as T;
    return has(outcome, expected) ? (outcome[expected] as T) : this.#throwOrHold(ended, expected);
  }

  /** @internal */
  protected output(kind: string, fields: JsonObject): Promise<void> | undefined {
    const scope = this.#scope("Output");
    const write = () => this.#write(scope, kind, fields);
    return scope.execution ? scope.execution.write(write) : write();
  }

  #write({ step }: Scope, kind: string, fields: JsonObject): Promise<void> | undefined {
    if (step?.state === "stopped") throw step.signal.reason;
    if (step?.state === "ended") {
      throw new Misuse(`The step ${quote(step.call.key[0])} wrote output after it had ended.`);
    }
    const line = encode({ [kind]: { step: step?.call.key, ...fields } }, "The agent's output");
    if (!step) return this.#run.write(line);
    const { writer } = this.#run;
    writer.put(line);
    return writer.outbox.isFull
      ? new Promise((resume) => writer.outbox.onSpace(resume))
      : undefined;
  }

  /** @internal */
  protected fingerprint(...json: unknown[]): string {
    return fingerprint(this.#run.task, json);
  }

  /** @internal */
  protected allowsSteering(): boolean {
    this.#scopeOutsideSteps("messages");
    return this.#run.task.steering === true;
  }

  /** Throws a call's saved error. If it has an outcome of another kind, holds the task. */
  #throwOrHold({ call: { key }, outcome }: Ended, expected: Expected): Promise<never> {
    if (typeof outcome === "object" && outcome.error) {
      const { kind, message, details } = outcome.error;
      const type = ERRORS_BY_KIND.get(kind) ?? Error;
      this.#run.lastSavedError = details == null ? new type(message) : fromSaved(details, true);
      throw this.#run.lastSavedError;
    }
    const actual = (typeof outcome === "object" ? Object.keys(outcome)[0] : outcome) as Expected;
    return this.#run.hold(
      key,
      `${quote(key[0])} ended with ${OUTCOME_DESCRIPTIONS[actual]}, but the code expects ` +
        `${OUTCOME_DESCRIPTIONS[expected]}.`,
    );
  }

  #stepContext(wanted: string): StepContext {
    const scope = scopes.getStore();
    if (scope?.run === this.#run && scope.step) return (scope.execution ?? scope.step).context;
    throw new Misuse(`\`task.${wanted}\` belongs to a step, so read it inside the step's body.`);
  }

  #scopeOutsideSteps(name: string, signal?: AbortSignal): Scope {
    const scope = this.#scope("A call");
    if (scope.step && !scope.execution) {
      throw new Misuse(
        `${quote(name)} was called inside the step ${quote(scope.step.call.key[0])}. Steps, ` +
          "questions and waits do not nest, so call it before or after that step.",
      );
    }
    if (signal && timeoutSignals.has(signal)) {
      throw new Misuse(`The \`signal\` of ${quote(name)} is a plain timer. ${TIMER_ADVICE}`);
    }
    return scope;
  }

  #scope(what: string): Scope {
    const scope = scopes.getStore();
    if (scope?.run === this.#run) return scope;
    throw new Misuse(
      `${what} came from code that this task did not start, such as a listener on a shared ` +
        "object. Wrap that callback with `AsyncResource.bind` from node:async_hooks.",
    );
  }
}

function has<Name extends string>(
  outcome: Outcome,
  name: Name,
): outcome is Exclude<Outcome, string> & Record<Name, unknown> {
  return typeof outcome === "object" && name in outcome;
}
