// Confirms that something was done, in a corner and to screen readers.

const SHOWN_MS = 4000;

/** @param {string} text */
export function toast(text) {
  const element = document.createElement("p");
  element.textContent = text;
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), SHOWN_MS);
}
