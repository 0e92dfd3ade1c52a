// A chart over time, with axes. The pointer or the arrow keys pick a moment to read its values.

import { h } from "./dom.js";
import { count, shortCount, timeOfDay } from "./format.js";
import { redraw } from "./screen.js";
import { card } from "./widgets.js";

/**
 * @typedef {import("./series.js").Slot} Slot
 * @typedef {{ label: string, tone: import("./states.js").Tone, value(slot: Slot): number }} Series
 * @typedef {object} Chart
 * @property {string} title
 * @property {"bars" | "areas" | "lines"} shape bars and areas are stacked
 * @property {Series[]} series
 * @property {string} idle what to say while every value is zero
 * @typedef {{ x: number, low: number, high: number }} Point
 */

const NO_DATA = "No data";

/**
 * The start of the slot that is picked in each chart, by its title.
 * @type {Map<string, number>}
 */
const picked = new Map();

/**
 * @param {Chart} chart
 * @param {Slot[]} slots
 * @param {string} caption
 */
export function chartView(chart, slots, caption) {
  const { title, shape, series, idle } = chart;
  const layers = stack(chart, slots);
  const highest = Math.max(0, ...layers.flat().map(({ high }) => high));
  const ticks = ticksUpTo(highest);
  const top = ticks.at(-1) ?? 1;

  const grid = ticks.map((tick) => {
    const y = `${100 - (100 * tick) / top}%`;
    return [
      h("line.rule", { x1: 0, x2: "100%", y1: y, y2: y }),
      h("text", { x: -8, y, dy: 4, "text-anchor": "end" }, shortCount(tick)),
    ];
  });
  const every = slots.length / 5;
  const times = slots.flatMap(({ start }, index) => {
    const slotMs = (slots[1]?.start ?? 0) - (slots[0]?.start ?? 0);
    if ((start / slotMs) % every !== 0) return [];
    const place = { x: `${(100 * index) / slots.length}%`, y: "100%", dy: 18 };
    return h("text", { ...place, "text-anchor": "middle" }, timeOfDay(start).slice(0, 5));
  });
  const marks = h(
    "svg",
    { viewBox: `0 ${-top} ${slots.length} ${top}`, preserveAspectRatio: "none" },
    layers.map((points, index) => h("g", { class: series[index]?.tone }, draw(shape, points))),
  );
  const legend = series.map(({ label, tone }) => h("li", { class: tone }, h("i.swatch"), label));

  return card(
    title,
    h("span.muted.small", {}, caption),
    h(
      "div.plot",
      picker(chart, slots),
      h("svg", { "aria-hidden": true }, grid, times, marks),
      highest === 0 && h("p.idle.muted", {}, idle),
      readout(chart, slots),
    ),
    h("ul.legend", {}, legend),
  );
}

/**
 * @param {Chart} chart
 * @param {Slot[]} slots
 * @returns {Point[][]}
 */
function stack({ shape, series }, slots) {
  const floor = slots.map(() => 0);
  return series.map(({ value }) =>
    slots.flatMap((slot, x) => {
      if (!slot.samples.length) return [];
      const low = floor[x] ?? 0;
      const high = low + value(slot);
      if (shape !== "lines") floor[x] = high;
      return { x, low, high };
    }),
  );
}

/**
 * Round whole numbers from zero to `highest` or just past it.
 * @param {number} highest
 */
function ticksUpTo(highest) {
  const least = Math.max(1, highest / 4);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  return Array.from({ length: Math.max(2, Math.ceil(highest / step)) + 1 }, (_, n) => n * step);
}

/**
 * One unit across is a slot, and one unit up is a task.
 * @param {Chart["shape"]} shape
 * @param {Point[]} points
 */
function draw(shape, points) {
  if (points.every(({ low, high }) => low === high)) return undefined;
  if (shape === "bars") {
    const bars = points.map(({ x, low, high }) => `M${x + 0.14} ${-low}V${-high}h.72V${-low}z`);
    return h("path.solid", { d: bars.join("") });
  }
  const starts = points.flatMap(({ x }, index) => (points[index - 1]?.x === x - 1 ? [] : index));
  return starts.map((start, index) => unbroken(shape, points.slice(start, starts[index + 1])));
}

/**
 * @param {Chart["shape"]} shape
 * @param {Point[]} points of slots that follow one another
 */
function unbroken(shape, points) {
  /** @type {(x: number, y: number) => string[]} */
  const level = (x, y) => [`${x + 0.2} ${-y}`, `${x + 0.8} ${-y}`];
  const upper = points.flatMap(({ x, high }) => level(x, high));
  const lower = points.flatMap(({ x, low }) => level(x, low)).reverse();
  const area = h("path", {
    class: shape === "areas" ? "band" : "wash",
    d: `M${[...upper, ...lower].join("L")}z`,
  });
  return [area, shape === "lines" && h("path.line", { d: `M${upper.join("L")}` })];
}

/**
 * The props that make the plot a slider over its slots.
 * @param {Chart} chart
 * @param {Slot[]} slots
 */
function picker({ title, series }, slots) {
  const first = slots.findIndex(({ samples }) => samples.length);
  const last = slots.length - 1;
  const found = slots.findIndex(({ start }) => start === picked.get(title));
  const at = found < 0 ? last : found;
  const slot = /** @type {Slot} */ (slots[at]);

  /** @param {number} [index] */
  function pick(index) {
    const slot = index === undefined ? undefined : slots[Math.max(first, Math.min(last, index))];
    if (slot?.start === picked.get(title)) return;
    if (slot) picked.set(title, slot.start);
    else picked.delete(title);
    redraw();
  }
  const values = series.map(({ label, value }) => `${label} ${value(slot)}`);
  return {
    role: "slider",
    tabindex: 0,
    "aria-label": title,
    "aria-valuemin": first,
    "aria-valuemax": last,
    "aria-valuenow": at,
    "aria-valuetext": `${timeOfDay(slot.start)}: ${slot.samples.length ? values.join(", ") : NO_DATA}`,
    onfocus: () => pick(at),
    onblur: () => pick(),
    onpointerleave: () => pick(),
    onpointermove(/** @type {PointerEvent} */ event) {
      const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      pick(Math.floor(((event.clientX - left) / width) * slots.length));
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: first, End: last }[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      pick(to);
    },
  };
}

/**
 * @param {Chart} chart
 * @param {Slot[]} slots
 */
function readout({ title, series }, slots) {
  const index = slots.findIndex(({ start }) => start === picked.get(title));
  const slot = slots[index];
  if (!slot) return undefined;
  const across = (index + 0.5) / slots.length;
  const lines = series.map(({ label, tone, value }) =>
    h("div", { class: tone }, h("i.swatch"), label, h("b", {}, count(value(slot)))),
  );
  return h(
    "div.cursor",
    { style: { left: `${100 * across}%` }, class: across > 0.5 && "flipped" },
    h(
      "div.readout",
      {},
      h("strong", {}, timeOfDay(slot.start)),
      slot.samples.length ? lines : h("div", {}, NO_DATA),
    ),
  );
}
