// The dialog that sends a signal. The signal goes to the wait that was open when the dialog opened,
// and never to a later one, unless the operator asks for that.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { requestIds } from "./sender.js";
import { toast } from "./toast.js";
import { field } from "./widgets.js";

/**
 * @param {TaskDetail} detail
 * @param {() => void} refresh
 */
export function signal({ id, signals }, refresh) {
  const idOf = requestIds();
  openDialog({
    title: "Send a signal",
    text: "It ends the wait of the same name.",
    fields: [
      field("Name", h("input", { name: "name", value: signals[0]?.name, required: true })),
      field(
        "Payload, as JSON",
        h("textarea.code", { name: "payload", rows: 4, placeholder: "null", spellcheck: "false" }),
      ),
      h(
        "label.row",
        {},
        h("input", { type: "checkbox", name: "early" }),
        "If nothing waits for it yet, keep it for a later wait",
      ),
    ],
    confirmLabel: "Send the signal",
    async onConfirm(value) {
      const [name, payload] = [value("name").trim(), checkedPayload(value("payload"))];
      const wait = findWait(signals, value("name"));
      if (!wait && !value("early")) throw new Error(`Nothing waits for the signal “${name}”.`);
      const target = wait ?? { name };
      await api.signal(id, { ...target, id: idOf([target, payload]) }, payload);
      toast(wait ? "Sent the signal" : "Saved the signal for a later wait");
      refresh();
    },
  });
}

/**
 * Finds the wait that a name was typed for. A text input drops line breaks, and a pasted name often
 * has spaces around it.
 * @param {SignalWait[]} waits
 * @param {string} typed
 */
function findWait(waits, typed) {
  const shown = (/** @type {SignalWait} */ { name }) => name.replace(/[\r\n]/g, "");
  return (
    waits.find((wait) => shown(wait) === typed) ??
    waits.find((wait) => shown(wait).trim() === typed.trim())
  );
}

/** @param {string} text */
function checkedPayload(text) {
  const payload = text.trim() || "null";
  try {
    JSON.parse(payload);
  } catch (error) {
    throw new Error(`The payload is not JSON. ${/** @type {Error} */ (error).message}`);
  }
  return payload;
}
