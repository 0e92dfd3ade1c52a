// Sorts the server's samples into the even slots of time that a chart shows.

import { FINISHED } from "./states.js";

/**
 * @typedef {object} Slot
 * @property {number} start
 * @property {Sample[]} samples none before the node started, or while its database was down
 * @property {Counts} finished the tasks that finished in it
 */

/**
 * The slots begin at multiples of their width, so that past ones keep their values.
 * @param {Sample[]} samples oldest first
 * @param {{ slots: number, slotMs: number }} range
 * @returns {Slot[]}
 */
export function toSlots(samples, { slots, slotMs }) {
  /** @param {Sample} sample */
  const slotOf = (sample) => Math.floor(Date.parse(sample.at) / slotMs);
  const latest = samples.at(-1);
  if (!latest) return [];
  const first = slotOf(latest) - slots + 1;

  /** @type {Slot[]} */
  const result = Array.from({ length: slots }, (_, index) => ({
    start: (first + index) * slotMs,
    samples: [],
    finished: {},
  }));
  samples.forEach((sample, index) => {
    const slot = result[slotOf(sample) - first];
    if (!slot) return;
    slot.samples.push(sample);
    const before = samples[index - 1] ?? sample;
    for (const state of FINISHED) {
      const more = (sample.finished[state] ?? 0) - (before.finished[state] ?? 0);
      slot.finished[state] = (slot.finished[state] ?? 0) + Math.max(0, more);
    }
  });
  return result;
}
