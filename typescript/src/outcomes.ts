/** The outcomes that the agent has not been given yet, in the order of the journal. */

import type { OutcomeLine } from "./wire.js";

interface Entry {
  readonly id: string;
  readonly line: OutcomeLine;
  readonly place: number;
}

export class Outcomes {
  readonly #byId = new Map<string, Entry>();
  /** Both lists are in the journal's order, and may still hold entries that have been deleted. */
  readonly #all: Entry[] = [];
  readonly #awaited: Entry[] = [];
  #count = 0;

  add(id: string, line: OutcomeLine): void {
    const entry = { id, line, place: this.#count++ };
    this.#byId.set(id, entry);
    this.#all.push(entry);
  }

  /** Notes that the agent awaits this call, and returns whether its outcome is here. */
  markAwaited(id: string): boolean {
    const entry = this.#byId.get(id);
    if (!entry) return false;
    const before = this.#awaited.findLastIndex((it) => it.place < entry.place);
    this.#awaited.splice(before + 1, 0, entry);
    return true;
  }

  delete(id: string): void {
    this.#byId.delete(id);
  }

  /** Returns the earliest outcome whose call the agent awaits. */
  firstAwaited(): Entry | undefined {
    return this.#first(this.#awaited);
  }

  /** Returns the earliest outcome, leaving out those of the names that the code has removed. */
  first(removed: ReadonlySet<string> | undefined): Entry | undefined {
    return this.#first(this.#all, removed);
  }

  #first(entries: Entry[], removed?: ReadonlySet<string>): Entry | undefined {
    for (let entry = entries[0]; entry; entry = entries[0]) {
      if (this.#byId.has(entry.id) && !removed?.has(entry.line.key[0])) return entry;
      entries.shift();
    }
    return undefined;
  }
}
