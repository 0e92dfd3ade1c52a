// Tests the calculations behind the charts and the timeline directly, because they cover more time
// than a test can wait.

import { expect, test } from "./fixtures.js";

const DAY = 86_400_000;

test.beforeEach(({ ui, server }) => ui.open(server));

/** Calls `use` in the browser, with one of the page's modules and `input`. */
async function withModule(page, name, use, input) {
  const module = await page.evaluateHandle((name) => import(`/console/${name}`), name);
  return module.evaluate(use, input);
}

test("a day's wait leaves the steps around it most of the width", async ({ page }) => {
  const positionsOf = ({ compressedScale }, [a, b, c, d]) => {
    const { positionOf } = compressedScale(
      [
        { start: a, end: b },
        { start: c, end: d },
      ],
      a,
      d,
    );
    return [a, b, c, d].map(positionOf);
  };
  const positions = await withModule(page, "scale.js", positionsOf, [0, 1000, DAY, DAY + 2000]);
  expect(positions.map((position) => Math.round(position * 39))).toEqual([0, 10, 19, 39]);
});

test("each finished task is counted in one bucket, with or without a sample", async ({ page }) => {
  const at = (second) => new Date(second * 1000).toISOString();
  const completedBySecond = { 0: 9, 60: 1, 110: 2, 120: 4, 240: 8 };
  const overview = {
    now: at(239),
    samples: [{ at: at(239) }],
    finished: Object.entries(completedBySecond).map(([second, completed]) => ({
      at: at(second),
      states: { TASK_STATE_COMPLETED: completed },
    })),
  };
  const sort = ({ toBuckets }, overview) => toBuckets(overview, { buckets: 3, bucketMs: 60_000 });
  const buckets = await withModule(page, "series.js", sort, overview);
  expect(buckets.map(({ finished }) => finished.TASK_STATE_COMPLETED)).toEqual([3, 4, 8]);
  expect(buckets.map(({ samples }) => samples.length)).toEqual([0, 0, 1]);
});

test("a duration has at most two units, and is never rounded up", async ({ page }) => {
  const spans = [0, 999, 59_999, 60_000, 3_599_999, DAY + 3_660_000];
  const written = await withModule(
    page,
    "format.js",
    (it, all) => all.map(it.formatDuration),
    spans,
  );
  expect(written).toEqual(["0 ms", "999 ms", "59.9 s", "1 min", "59 min 59 s", "1 d 1 h"]);
});
