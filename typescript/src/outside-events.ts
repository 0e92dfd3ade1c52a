/**
 * Notices when something that is not in the journal, such as a plain timer, decides the order of an
 * agent's calls. A replay could then take another course.
 *
 * A *stretch* is what the agent's code does between two rests.
 */

import type { CallSpec, OpenCall } from "./calls.js";
import { quote } from "./errors.js";

export const TIMER_ADVICE =
  "A replay would not take the same course, and a parked task has no timers. Use `task.sleep`, " +
  "or the `timeout` of the step or the wait, or move the timer into a step.";

export interface PlainTimer {
  /** The line that set the timer. */
  readonly place: string;
  isPending(): boolean;
}

export class OutsideEvents {
  /** Whether this stretch began with an outcome, or with the start of the function. */
  isReplayable = true;
  #stretch = 0;
  #timers: PlainTimer[] | undefined;
  #firedAt: string | undefined;
  /** For steps with no input, the last stretch that made one of that name after an outside event. */
  #stretchByName: Map<string, number> | undefined;

  onRest(): void {
    this.isReplayable = false;
    this.#firedAt = undefined;
    this.#stretch += 1;
  }

  addTimer(timer: PlainTimer): void {
    this.#timers = [...(this.#timers ?? []).filter((it) => it.isPending()), timer];
  }

  /** Notes that a timer fired while calls were open. That is harmless unless it wakes the agent. */
  onTimerFired(place: string): void {
    this.#firedAt = place;
  }

  /** Returns what is wrong with waiting for calls now, if anything. */
  problemWithWaiting(): string | undefined {
    const timer = this.#timers?.find((it) => it.isPending());
    return timer && racingTimer(timer.place);
  }

  /** Returns what is wrong with the agent going on now, if anything. */
  problemWithGoingOn(): string | undefined {
    return this.#firedAt && racingTimer(this.#firedAt);
  }

  /** Returns why this call might get another call's outcome on a replay, if it might. */
  problemWithCall(spec: CallSpec, openCalls: ReadonlyMap<string, OpenCall>): string | undefined {
    if (this.isReplayable || !spec.step || spec.input !== undefined) return undefined;
    this.#stretchByName ??= new Map();
    const last = this.#stretchByName.get(spec.name);
    if (last === this.#stretch) return undefined;
    this.#stretchByName.set(spec.name, this.#stretch);
    const isOpen = [...openCalls.values()].some((it) => it.spec.name === spec.name);
    if (last === undefined && !isOpen) return undefined;
    return (
      `The agent made the step ${quote(spec.name)} again after it had awaited something that is ` +
      "not a call, such as a plain timer, a file or a lock. A replay could not tell these steps " +
      "apart. Give each an `input`, such as the item that it is about, or a name of its own."
    );
  }
}

function racingTimer(place: string): string {
  return `A plain timer, set at ${place}, ran beside a step or a wait. ${TIMER_ADVICE}`;
}
