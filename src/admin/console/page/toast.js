// Briefly shows a message that confirms an action. Screen readers announce it too.

const SHOWN_MS = 4000;
const FAILURE_SHOWN_MS = 15_000;

/** @param {string} text */
export const toast = (text) => show(text, SHOWN_MS);

/**
 * Reports a failure that has no form or dialog to be shown in.
 * @param {string} text
 */
export const failureToast = (text) => show(text, FAILURE_SHOWN_MS);

/**
 * @param {string} text
 * @param {number} ms
 */
function show(text, ms) {
  const element = document.createElement("p");
  element.textContent = text;
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), ms);
}
