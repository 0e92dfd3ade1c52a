/**
 * Crashes a worker just after a step's outcome is saved, and before the agent has seen it.
 *
 * The crash cuts the attempt's connection. The server sees a dead worker, and the agent loses all its
 * local variables and running steps. The process itself lives on, as it is the test's own.
 */

import type { Service } from "../connection.js";
import type { Run } from "../run.js";
import { idOf, type WireTask } from "../wire.js";
import { Refused } from "./errors.js";

/** As `crashAfter`, this crashes the worker after each step in turn. */
export const EVERY_STEP: unique symbol = Symbol("every step");

export type CrashAfter = string | readonly string[] | typeof EVERY_STEP;

/** The steps after which a task and its descendants crash. */
export class Plan {
  readonly #names: readonly string[] | undefined;
  readonly #seen = new Set<string>();

  constructor(crashAfter: CrashAfter) {
    this.#names = crashAfter === EVERY_STEP ? undefined : [crashAfter].flat();
  }

  /** Notes that a step has ended, and returns whether to crash. */
  onStepEnd(name: string): boolean {
    this.#seen.add(name);
    return this.#names?.includes(name) ?? true;
  }

  /** A name that is misspelled would otherwise give a test that passes without a crash. */
  checkAllSeen(): void {
    const unseen = this.#names?.filter((name) => !this.#seen.has(name)) ?? [];
    if (unseen.length === 0) return;
    const [names, seen] = [unseen, [...this.#seen]].map((list) => JSON.stringify(list));
    throw new Refused(`\`crashAfter\` names ${names}, but only these steps ran: ${seen}.`);
  }
}

/** The plans of one server's tasks, and the crashes that they have had. */
export class Crashes {
  readonly defaultPlan: Plan;
  /** Each is found by the id of its task, or at first by that of the task's message. */
  readonly plans = new Map<string | undefined, Plan>();
  /** For each task, the names of the steps that it has crashed after. */
  readonly past = new Map<string, string[]>();

  constructor(crashAfter: CrashAfter) {
    this.defaultPlan = new Plan(crashAfter);
  }

  /** Returns a service like this one, whose runs crash as planned. */
  wrap(service: Service): Service {
    return {
      ...service,
      start: (run, first, trace) => {
        this.#watch(run);
        service.start(run, first, trace);
      },
    };
  }

  #watch(run: Run): void {
    const plan = this.#planFor(run.task);
    const receive = run.receive.bind(run);
    run.receive = (line) => {
      const hasBodyRun = "outcome" in line && run.replay.openCalls.get(idOf(line.key))?.attempt;
      if (!hasBodyRun || !plan.onStepEnd(line.key[0])) return receive(line);
      this.past.set(run.task.id, [...(this.past.get(run.task.id) ?? []), line.key[0]]);
      run.end();
    };
  }

  #planFor({ id, message, parent_id }: WireTask): Plan {
    const { plans } = this;
    const plan =
      plans.get(id) ?? plans.get(message.messageId) ?? plans.get(parent_id) ?? this.defaultPlan;
    plans.set(id, plan);
    return plan;
  }
}
