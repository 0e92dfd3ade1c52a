// Draws a chart of values over time. The user can select a moment with the pointer or the arrow
// keys to read its values.

import { h } from "./dom.js";
import { formatCount, formatShortCount, timeOfDay } from "./format.js";
import { redraw } from "./screen.js";
import { card } from "./widgets.js";

/**
 * @typedef {import("./series.js").Bucket} Bucket
 * @typedef {{ label: string, tone: import("./states.js").Tone, value(bucket: Bucket): number }} Series
 * @typedef {object} Chart
 * @property {string} title
 * @property {"bars" | "areas" | "lines"} shape bars and areas are stacked
 * @property {Series[]} series
 * @property {boolean} [isFromStore] whether it has values for buckets in which no sample was taken
 * @property {string} emptyText the text to show while every value is zero
 * @typedef {{ x: number, low: number, high: number }} Point
 */

const NO_DATA = "No data";

/**
 * Maps each chart's title to the start time of its selected bucket.
 * @type {Map<string, number>}
 */
const selectedBuckets = new Map();

/**
 * @param {Chart} chart
 * @param {Bucket[]} buckets
 * @param {string} caption
 */
export function chartView(chart, buckets, caption) {
  const { title, shape, series, emptyText } = chart;
  const layers = stackSeries(chart, buckets);
  const highest = Math.max(0, ...layers.flat().map(({ high }) => high));
  const ticks = ticksUpTo(highest);
  const top = ticks.at(-1) ?? 1;

  const grid = ticks.map((tick) => {
    const y = `${100 - (100 * tick) / top}%`;
    return [
      h("line.gridline", { x1: 0, x2: "100%", y1: y, y2: y }),
      h("text", { x: -8, y, dy: 4, "text-anchor": "end" }, formatShortCount(tick)),
    ];
  });
  const labelInterval = buckets.length / 5;
  const times = buckets.flatMap(({ start }, index) => {
    const bucketMs = (buckets[1]?.start ?? 0) - (buckets[0]?.start ?? 0);
    if ((start / bucketMs) % labelInterval !== 0) return [];
    const position = { x: `${(100 * index) / buckets.length}%`, y: "100%", dy: 18 };
    return h("text", { ...position, "text-anchor": "middle" }, timeOfDay(start).slice(0, 5));
  });
  const marks = h(
    "svg",
    { viewBox: `0 ${-top} ${buckets.length} ${top}`, preserveAspectRatio: "none" },
    layers.map((points, index) =>
      h("g", { class: series[index]?.tone }, drawSeries(shape, points)),
    ),
  );
  const legend = series.map(({ label, tone }) => h("li", { class: tone }, h("i.swatch"), label));

  return card(
    title,
    h("span.muted.small", {}, caption),
    h(
      "div.plot",
      sliderProps(chart, buckets),
      h("svg", { "aria-hidden": true }, grid, times, marks),
      highest === 0 && h("p.empty-label.muted", {}, emptyText),
      tooltip(chart, buckets),
    ),
    h("ul.legend", {}, legend),
  );
}

/** @type {(chart: Chart, bucket: Bucket) => boolean} */
const hasData = ({ isFromStore }, { samples }) => isFromStore || samples.length > 0;

/**
 * @param {Chart} chart
 * @param {Bucket[]} buckets
 * @returns {Point[][]}
 */
function stackSeries(chart, buckets) {
  const { shape, series } = chart;
  const baseline = buckets.map(() => 0);
  return series.map(({ value }) =>
    buckets.flatMap((bucket, x) => {
      if (!hasData(chart, bucket)) return [];
      const low = baseline[x] ?? 0;
      const high = low + value(bucket);
      if (shape !== "lines") baseline[x] = high;
      return { x, low, high };
    }),
  );
}

/**
 * Returns the ticks of the vertical axis: round whole numbers from zero to `highest` or just past
 * it.
 * @param {number} highest
 */
function ticksUpTo(highest) {
  const least = Math.max(1, highest / 4);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  return Array.from({ length: Math.max(2, Math.ceil(highest / step)) + 1 }, (_, n) => n * step);
}

/**
 * Draws one series, in coordinates where one unit across is a bucket and one unit up is a count of
 * one.
 * @param {Chart["shape"]} shape
 * @param {Point[]} points
 */
function drawSeries(shape, points) {
  if (points.every(({ low, high }) => low === high)) return undefined;
  if (shape === "bars") {
    const bars = points.map(({ x, low, high }) => `M${x + 0.14} ${-low}V${-high}h.72V${-low}z`);
    return h("path.bars", { d: bars.join("") });
  }
  const starts = points.flatMap(({ x }, index) => (points[index - 1]?.x === x - 1 ? [] : index));
  return starts.map((start, index) => drawSegment(shape, points.slice(start, starts[index + 1])));
}

/**
 * @param {Chart["shape"]} shape
 * @param {Point[]} points the points of consecutive buckets
 */
function drawSegment(shape, points) {
  /** @type {(x: number, y: number) => string[]} */
  const flatTop = (x, y) => [`${x + 0.2} ${-y}`, `${x + 0.8} ${-y}`];
  const upper = points.flatMap(({ x, high }) => flatTop(x, high));
  const lower = points.flatMap(({ x, low }) => flatTop(x, low)).reverse();
  const area = h("path", {
    class: shape === "areas" ? "stacked-area" : "line-fill",
    d: `M${[...upper, ...lower].join("L")}z`,
  });
  return [area, shape === "lines" && h("path.line", { d: `M${upper.join("L")}` })];
}

/**
 * Returns the props that make the plot act as a slider over its buckets.
 * @param {Chart} chart
 * @param {Bucket[]} buckets
 */
function sliderProps(chart, buckets) {
  const { title, series } = chart;
  const first = buckets.findIndex((bucket) => hasData(chart, bucket));
  const last = buckets.length - 1;
  const found = buckets.findIndex(({ start }) => start === selectedBuckets.get(title));
  const selectedIndex = found < 0 ? last : found;
  const bucket = /** @type {Bucket} */ (buckets[selectedIndex]);

  /** @param {number} [index] */
  function selectBucket(index) {
    const bucket =
      index === undefined ? undefined : buckets[Math.max(first, Math.min(last, index))];
    if (bucket?.start === selectedBuckets.get(title)) return;
    if (bucket) selectedBuckets.set(title, bucket.start);
    else selectedBuckets.delete(title);
    redraw();
  }
  const values = series.map(({ label, value }) => `${label} ${value(bucket)}`);
  return {
    role: "slider",
    tabindex: 0,
    "aria-label": title,
    "aria-valuemin": first,
    "aria-valuemax": last,
    "aria-valuenow": selectedIndex,
    "aria-valuetext": `${timeOfDay(bucket.start)}: ${hasData(chart, bucket) ? values.join(", ") : NO_DATA}`,
    onfocus: () => selectBucket(selectedIndex),
    onblur: () => selectBucket(),
    onpointerleave: () => selectBucket(),
    onpointermove(/** @type {PointerEvent} */ event) {
      const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      selectBucket(Math.floor(((event.clientX - left) / width) * buckets.length));
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const to = {
        ArrowLeft: selectedIndex - 1,
        ArrowRight: selectedIndex + 1,
        Home: first,
        End: last,
      }[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      selectBucket(to);
    },
  };
}

/**
 * @param {Chart} chart
 * @param {Bucket[]} buckets
 */
function tooltip(chart, buckets) {
  const { title, series } = chart;
  const index = buckets.findIndex(({ start }) => start === selectedBuckets.get(title));
  const bucket = buckets[index];
  if (!bucket) return undefined;
  const fraction = (index + 0.5) / buckets.length;
  const lines = series.map(({ label, tone, value }) =>
    h("div", { class: tone }, h("i.swatch"), label, h("b", {}, formatCount(value(bucket)))),
  );
  return h(
    "div.cursor",
    { style: { left: `${100 * fraction}%` }, class: fraction > 0.5 && "flipped" },
    h(
      "div.tooltip",
      {},
      h("strong", {}, timeOfDay(bucket.start)),
      hasData(chart, bucket) ? lines : h("div", {}, NO_DATA),
    ),
  );
}
