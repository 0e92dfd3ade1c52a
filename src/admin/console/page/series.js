// Groups the server's samples and counts into the equal buckets of time that a chart shows.

import { FINISHED_STATES } from "./states.js";

/**
 * @typedef {object} Bucket
 * @property {number} start
 * @property {Sample[]} samples empty before the node started, or while its database was down
 * @property {StateCounts} finished the tasks that finished in it, as the store counts them
 */

/**
 * Buckets begin at multiples of their width, so that past ones keep their values as time passes.
 * @param {Pick<Overview, "now" | "samples" | "finished">} overview
 * @param {{ buckets: number, bucketMs: number }} range `bucketMs` is a multiple of the ten seconds
 *   for which the store counts
 * @returns {Bucket[]}
 */
export function toBuckets({ now, samples, finished }, { buckets, bucketMs }) {
  /** @param {Time} time */
  const numberOf = (time) => Math.floor(Date.parse(time) / bucketMs);
  const first = numberOf(now) - buckets + 1;

  /** @type {Bucket[]} */
  const result = Array.from({ length: buckets }, (_, index) => ({
    start: (first + index) * bucketMs,
    samples: [],
    finished: {},
  }));
  // What happened while the overview was being read is just after `now`.
  const bucketAt = (/** @type {Time} */ time) =>
    result[Math.min(numberOf(time) - first, buckets - 1)];
  for (const sample of samples) bucketAt(sample.at)?.samples.push(sample);
  for (const { at, states } of finished) {
    const sums = bucketAt(at)?.finished;
    if (!sums) continue;
    for (const state of FINISHED_STATES) sums[state] = (sums[state] ?? 0) + (states[state] ?? 0);
  }
  return result;
}
