// Draws only so much of a long list, until the reader asks for more.

import { plural } from "./format.js";
import { redraw } from "./screen.js";
import { button } from "./widgets.js";

const BATCH = 20;

/**
 * How many items are shown, for each list that has been extended.
 * @type {Map<string, number>}
 */
const limits = new Map();

/**
 * @template T
 * @param {string} list names the list among all others
 * @param {T[]} items
 * @param {string} noun
 * @param {(item: T, index: number) => import("./dom.js").View} view
 */
export function some(list, items, noun, view) {
  const limit = limits.get(list) ?? BATCH;
  const left = items.length - limit;
  function onclick() {
    limits.set(list, 2 * limit);
    redraw();
  }
  const more = left > 0 && button("plus", `Show more (${plural(left, noun)} left)`, { onclick });
  return [items.slice(0, limit).map(view), more];
}
