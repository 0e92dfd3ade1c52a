// Places times along the waterfall. A day's wait would squeeze every step into one pixel, so a long
// stretch in which nothing ran is folded to a short one.

const SHORTEST_FOLD_MS = 2000;

/** Together, the folds are this wide against the rest. */
const FOLDED_SHARE = 0.3;

/**
 * @param {{ start: number, end: number }[]} busy when something ran or happened, in order of start
 * @param {number} start
 * @param {number} end
 */
export function foldedScale(busy, start, end) {
  const gaps = [];
  let reached = start;
  for (const span of [...busy, { start: end, end }]) {
    if (span.start > reached) gaps.push({ from: reached, ms: span.start - reached });
    reached = Math.max(reached, span.end);
  }
  const busyMs = end - start - sum(gaps);
  const folds = gaps.filter(({ ms }) => ms > Math.max(SHORTEST_FOLD_MS, 2 * busyMs));
  const unfoldedMs = end - start - sum(folds);
  const foldMs = (FOLDED_SHARE * Math.max(unfoldedMs, 10)) / (folds.length || 1);
  const widthMs = Math.max(1, unfoldedMs + foldMs * folds.length);

  /**
   * How far along a time is, from 0 to 1.
   * @param {number} time
   */
  function place(time) {
    let offset = time - start;
    for (const { from, ms } of folds) {
      if (time <= from) break;
      offset -= Math.min(1, (time - from) / ms) * (ms - foldMs);
    }
    return offset / widthMs;
  }
  return { place, folds };
}

/** @param {{ ms: number }[]} gaps */
const sum = (gaps) => gaps.reduce((total, { ms }) => total + ms, 0);
