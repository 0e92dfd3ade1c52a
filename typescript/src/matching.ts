/**
 * Matches each call that the agent's code makes to a saved call, if there is one. It does no I/O.
 *
 * Every SDK applies the same rules, and is tested against `tests/scenarios/matching.json`.
 */

import { type Call, idOf, type Key, type Kind } from "./wire.js";

/** What is known about the calls of one name. */
interface Counts {
  made: number;
  highestNumber: number;
  madeByInput?: Map<string, number>;
  savedByInput?: Map<string, Call[]>;
}

/** Matches the calls of one attempt, in the order in which the code makes them. */
export class Matcher {
  /** The saved calls that the code has not made yet, by the ids of their keys. */
  readonly unclaimed = new Map<string, Call>();
  /** The ids of the calls that the code has made, whether saved or new. */
  readonly made = new Set<string>();
  readonly #counts = new Map<string, Counts>();

  constructor(saved: readonly Call[]) {
    for (const call of saved) {
      this.unclaimed.set(idOf(call.key), call);
      const counts = this.#reserve(call.key);
      if (call.input == null) continue;
      const identity = `${call.nth}/${call.input}`;
      counts.savedByInput ??= new Map();
      counts.savedByInput.set(identity, [...(counts.savedByInput.get(identity) ?? []), call]);
    }
  }

  /** Returns the saved call that matches, or else a new call. */
  match(name: string, kind: Kind, input?: string, was?: string): { call: Call; isSaved: boolean } {
    const saved = this.unclaimed.size > 0 ? this.#find(name, kind, input, was) : undefined;
    const counts = this.#countsOf(name);
    const position = counts.made;
    const nth = count(counts, input);
    if (saved) {
      this.unclaimed.delete(idOf(saved.key));
      this.made.add(idOf(saved.key));
      if (saved.key[0] !== name) count(this.#countsOf(saved.key[0]), input);
      return { call: saved, isSaved: true };
    }
    const id = idOf([name, position]);
    const isTaken = this.made.has(id) || this.unclaimed.has(id);
    const key: Key = [name, isTaken ? counts.highestNumber + 1 : position];
    this.made.add(isTaken ? idOf(key) : id);
    this.#reserve(key);
    return { call: { key, kind, input, nth }, isSaved: false };
  }

  #find(name: string, kind: Kind, input?: string, was?: string): Call | undefined {
    const names = was === undefined ? [name] : [name, was];
    if (input !== undefined) {
      for (const it of names) {
        const { madeByInput, savedByInput } = this.#countsOf(it);
        const call = savedByInput
          ?.get(`${madeByInput?.get(input) ?? 0}/${input}`)
          ?.find((call) => this.unclaimed.has(idOf(call.key)) && hasKind(call, kind));
        if (call) return call;
      }
    }
    for (const it of names) {
      const call = this.unclaimed.get(idOf([it, this.#countsOf(it).made]));
      if (!call || !hasKind(call, kind)) continue;
      if (input === undefined || call.input == null || call.loose) return call;
    }
    return undefined;
  }

  #reserve([name, number]: Key): Counts {
    const counts = this.#countsOf(name);
    counts.highestNumber = Math.max(counts.highestNumber, number);
    return counts;
  }

  #countsOf(name: string): Counts {
    let counts = this.#counts.get(name);
    if (!counts) {
      counts = { made: 0, highestNumber: 0 };
      this.#counts.set(name, counts);
    }
    return counts;
  }
}

/** Counts a call. If it has an input, returns how many with that input came before it. */
function count(counts: Counts, input: string | undefined): number | undefined {
  counts.made += 1;
  if (input === undefined) return undefined;
  counts.madeByInput ??= new Map();
  const nth = counts.madeByInput.get(input) ?? 0;
  counts.madeByInput.set(input, nth + 1);
  return nth;
}

function hasKind(call: Call, kind: Kind): boolean {
  return call.kind == null ? kind !== "step" : call.kind === kind;
}
