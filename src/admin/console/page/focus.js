// Gives a page's first control the focus, once.

/** @type {WeakSet<Element>} */
const seen = new WeakSet();

/**
 * For an element's `drawn`.
 * @param {HTMLElement} element
 */
export function focusAtFirst(element) {
  if (seen.has(element)) return;
  seen.add(element);
  // The reader may have moved on while the page was loading.
  if (document.activeElement?.matches("body, main")) element.focus();
}
