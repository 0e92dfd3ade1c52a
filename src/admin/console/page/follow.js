// Keeps a growing box scrolled to its end, for as long as the reader leaves it there.

const SLACK_PX = 4;

/** @type {WeakMap<Element, { size: unknown, height: number }>} */
const seen = new WeakMap();

/**
 * Whether the reader has scrolled back in a box, or has put the focus in it.
 * @param {Element} box
 */
export const isBeingRead = (box) =>
  box.contains(document.activeElement) ||
  box.scrollTop + box.clientHeight < box.scrollHeight - SLACK_PX;

/**
 * Call it after each redraw of the box.
 * @param {HTMLElement} box
 * @param {unknown} size changes when the content has
 * @param {"start" | "end"} opening where the box is scrolled to at first
 */
export function follow(box, size, opening) {
  const before = seen.get(box);
  if (before && before.size === size) return;
  const { scrollTop, clientHeight, scrollHeight } = box;
  const wasAtEnd = before
    ? scrollTop + clientHeight >= before.height - SLACK_PX
    : opening === "end";
  if (wasAtEnd) box.scrollTop = scrollHeight;
  seen.set(box, { size, height: scrollHeight });
  // Not every browser lets the keyboard reach a box that scrolls.
  if (scrollHeight > clientHeight) box.tabIndex = 0;
}
