// Lets any module ask for the page to be drawn again. The whole page is described each time.

import { render } from "./dom.js";
import { rescueFocus } from "./focus.js";

/**
 * A page is the content for one URL. It stops its work when the signal that it was opened with
 * aborts.
 * @typedef {{ title(): string, view(): View }} Page
 * @typedef {import("./dom.js").View} View
 */

let draw = () => {};
let isScheduled = false;

/**
 * @param {Element} root
 * @param {() => View} view
 */
export function mount(root, view) {
  draw = () => {
    const focused = document.activeElement;
    render(root, view());
    if (!focused?.isConnected) rescueFocus();
  };
}

/**
 * Schedules a redraw for when the current script has finished. Several calls cause only one redraw.
 */
export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    draw();
  });
}
