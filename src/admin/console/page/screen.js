// Lets any module ask for the page to be drawn again. The whole page is described each time.

import { render } from "./dom.js";

/**
 * One address's part of the screen. It stops its work when the signal that it was opened with
 * aborts.
 * @typedef {{ title(): string, view(): View }} Page
 * @typedef {import("./dom.js").View} View
 */

let draw = () => {};
let isDue = false;

/**
 * @param {Element} root
 * @param {() => View} view
 */
export function mount(root, view) {
  draw = () => render(root, view());
}

/** Draws once the current script has finished, however often it is called until then. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
