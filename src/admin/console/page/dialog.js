// A modal dialog that asks the user to confirm an action. It is a native `dialog`, so the browser
// keeps the focus inside it and restores the focus afterwards.

import { Command, formProps } from "./command.js";
import { h } from "./dom.js";
import { rescueFocus } from "./focus.js";
import { navigate } from "./router.js";
import { redraw } from "./screen.js";
import { failureToast } from "./toast.js";
import { button } from "./widgets.js";

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {string} text explains what will happen
 * @property {import("./dom.js").View} [fields]
 * @property {string} confirmLabel the label of the button that confirms
 * @property {string | (() => import("./dom.js").View)} [progress] what is shown while the action runs
 * @property {() => void} [onStop] asks the running action to end early
 * @property {boolean} [isDestructive]
 * @property {(field: (name: string) => string, goTo: typeof navigate) => Promise<unknown>} [onConfirm]
 *   If it throws, the dialog stays open and shows the error. `goTo` does nothing if the user has
 *   left the page meanwhile. A dialog without `onConfirm` only informs.
 */

/** @type {(DialogOptions & { key: number, command: Command }) | undefined} */
let current;
let dialogCount = 0;

/** @type {WeakSet<Command>} */
const shown = new WeakSet();

/** @param {DialogOptions} options */
export function openDialog(options) {
  current = { ...options, key: ++dialogCount, command: new Command() };
  redraw();
}

export const closeDialog = () => document.querySelector("dialog")?.close();

export function dialogView() {
  if (!current) return undefined;
  const { key, title, text, fields, confirmLabel, isDestructive, onConfirm, command } = current;
  const { progress = "Working…", onStop } = current;
  const { isBusy } = command;
  const isOpen = () => current?.command === command;
  const form = formProps((field, element) =>
    command.run(async () => {
      try {
        await onConfirm?.(field, (link, options) => isOpen() && navigate(link, options));
      } catch (error) {
        if (!isOpen())
          failureToast(`“${confirmLabel}” failed. ${/** @type {Error} */ (error).message}`);
        throw error;
      }
      element.closest("dialog")?.close();
    }),
  );
  return h(
    "dialog",
    {
      key,
      "aria-label": title,
      // A request that has been sent cannot be taken back, so the dialog offers no way back.
      closedby: isBusy && "none",
      oncancel: () => !command.isBusy,
      afterDraw(/** @type {HTMLDialogElement} */ dialog) {
        if (shown.has(command)) return;
        shown.add(command);
        dialog.showModal();
      },
      onclose() {
        if (isOpen()) current = undefined;
        rescueFocus();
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
        "div.row.end.wrap",
        {},
        isBusy
          ? h(
              "span.row.muted.small",
              { role: "status" },
              typeof progress === "string" ? progress : progress(),
            )
          : onConfirm && button(undefined, "Go back", { onclick: closeDialog }),
        isBusy && onStop && button(undefined, "Stop", { onclick: onStop }),
        button(undefined, confirmLabel, {
          type: "submit",
          class: isDestructive ? "destructive" : "primary",
          "aria-disabled": isBusy,
        }),
      ),
    ),
  );
}
