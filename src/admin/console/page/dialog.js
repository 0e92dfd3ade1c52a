// Asks before a command. The browser keeps the focus inside, and gives it back afterwards.

import { Command, submits } from "./command.js";
import { h } from "./dom.js";
import { redraw } from "./screen.js";
import { button } from "./widgets.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} text what will happen
 * @property {import("./dom.js").View} [fields]
 * @property {string} verb the label of the button that goes ahead
 * @property {boolean} [isDestructive]
 * @property {(field: (name: string) => string) => Promise<unknown>} work an error keeps it open
 */

/** @type {(Question & { key: number, command: Command }) | undefined} */
let current;
let asked = 0;

/** @type {WeakSet<Command>} */
const shown = new WeakSet();

/** @param {Question} question */
export function ask(question) {
  current = { ...question, key: ++asked, command: new Command() };
  redraw();
}

export const dismiss = () => document.querySelector("dialog")?.close();

export function dialogView() {
  if (!current) return undefined;
  const { key, title, text, fields, verb, isDestructive, work, command } = current;
  const form = submits((field, element) =>
    command.run(async () => {
      await work(field);
      element.closest("dialog")?.close();
    }),
  );
  return h(
    "dialog",
    {
      key,
      "aria-label": title,
      drawn(/** @type {HTMLDialogElement} */ dialog) {
        if (shown.has(command)) return;
        shown.add(command);
        dialog.showModal();
      },
      onclose() {
        if (current?.command === command) current = undefined;
        redraw();
      },
    },
    h(
      "form.stack",
      form,
      h("h2", {}, title),
      h("p.muted", {}, text),
      fields,
      command.errorView(),
      h(
        "div.row.end",
        {},
        button(undefined, "Go back", { onclick: dismiss }),
        button(undefined, verb, {
          type: "submit",
          class: isDestructive ? "destructive" : "primary",
          "aria-disabled": command.isBusy,
        }),
      ),
    ),
  );
}
