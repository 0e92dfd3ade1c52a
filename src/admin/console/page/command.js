// Runs the action of a button or a form. It ignores a second click while the action is running, and
// keeps the last error so that it can be shown.

import { h } from "./dom.js";
import { redraw } from "./screen.js";

export class Command {
  isBusy = false;
  error = "";

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.error = "";
    redraw();
    try {
      await work();
    } catch (error) {
      this.error = /** @type {Error} */ (error).message;
    }
    this.isBusy = false;
    redraw();
  }

  errorView() {
    return this.error && h("p.error", { role: "alert" }, this.error);
  }
}

/**
 * Returns the props of a form that passes its fields to `submit`. Ctrl+Enter submits it too,
 * because Enter alone adds a line in a text area.
 * @param {(field: (name: string) => string, form: HTMLFormElement) => void} submit
 */
export function formProps(submit) {
  return {
    onsubmit(/** @type {SubmitEvent} */ event) {
      event.preventDefault();
      const form = /** @type {HTMLFormElement} */ (event.currentTarget);
      const fields = new FormData(form);
      submit((name) => String(fields.get(name) ?? ""), form);
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
    },
  };
}

/**
 * Returns the props of a form that applies its fields, trimmed, as soon as one has changed.
 * @param {(field: (name: string) => string) => void} apply
 */
export const filterFormProps = (apply) => ({
  ...formProps((field) => apply((name) => field(name).trim())),
  onchange: (/** @type {Event} */ event) =>
    /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit(),
  "aria-label": "Filters",
});
