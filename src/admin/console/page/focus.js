// Moves the focus when a page opens, and when the element that had it is gone.

/** @type {WeakSet<Element>} */
const seen = new WeakSet();

/** Puts the focus on the page's content if nothing has it, so that Tab does not start from the top. */
export function rescueFocus() {
  if (document.activeElement !== document.body) return;
  document.querySelector("main")?.focus({ preventScroll: true });
}

/**
 * Use this as an element's `afterDraw`. It focuses the element only the first time.
 * @param {HTMLElement} element
 */
export function focusOnce(element) {
  if (seen.has(element)) return;
  seen.add(element);
  // The user may have focused something else while the page was loading.
  if (document.activeElement?.matches("body, main")) element.focus();
}
