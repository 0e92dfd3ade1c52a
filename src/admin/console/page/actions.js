// The buttons with which an operator acts on a task. Each asks for confirmation in a dialog that
// explains what will happen.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { retry } from "./retry.js";
import { lastListLink } from "./router.js";
import { signal } from "./signal.js";
import { FINISHED_STATES } from "./states.js";
import { toast } from "./toast.js";
import { button } from "./widgets.js";

/**
 * @param {TaskDetail} detail
 * @param {() => void} refresh
 */
export function actionsView(detail, refresh) {
  const { id, state, activity, hold, unreadable } = detail;
  if (unreadable) return h("div.row.actions", {}, eraseButton(detail));
  return h(
    "div.row.actions",
    {},
    state === "TASK_STATE_FAILED" &&
      button("retry", "Retry", {
        class: !detail.retriedAs.length && "primary",
        onclick: () => retry(detail),
      }),
    hold && button("play", "Resume", { class: "primary", onclick: () => resume(id, refresh) }),
    !FINISHED_STATES.includes(state) && [
      button("signal", "Signal", {
        class: activity.kind === "signal" && "primary",
        onclick: () => signal(detail, refresh),
      }),
      button("stop", "Cancel", { onclick: () => cancel(detail, refresh) }),
    ],
    eraseButton(detail),
  );
}

/** @param {TaskDetail} detail */
const eraseButton = (detail) => button("trash", "Erase", { onclick: () => erase(detail) });

export const keepResultsField = () => [
  h("label.row", {}, h("input", { type: "checkbox", name: "keep" }), "Keep the saved results"),
  h(
    "p.muted.small",
    {},
    "A step with the same name and another input then gets the result that was saved, and " +
      "does not run again. Choose this only if the old result is still right for the new input.",
  ),
];

/**
 * @param {string} id
 * @param {() => void} refresh
 */
function resume(id, refresh) {
  openDialog({
    title: "Resume this task?",
    text:
      "It goes on with the present code, and every step that does not match a saved one runs as " +
      "new. So a step that was renamed, or whose input changed, does its work a second time.",
    fields: keepResultsField(),
    confirmLabel: "Resume the task",
    async onConfirm(value) {
      await api.resume(id, Boolean(value("keep")));
      toast("Resumed the task");
      refresh();
    },
  });
}

/**
 * @param {TaskDetail} detail
 * @param {() => void} refresh
 */
function cancel({ id, children }, refresh) {
  const childrenNote = children > 0 ? " Its unfinished children are canceled too." : "";
  openDialog({
    title: "Cancel this task?",
    text: `The agent stops at once, and may undo what it has started. The task cannot be resumed.${childrenNote}`,
    confirmLabel: "Cancel the task",
    isDestructive: true,
    async onConfirm() {
      await api.cancel(id);
      toast("Canceled the task");
      refresh();
    },
  });
}

/** @param {TaskDetail} detail */
function erase({ id, state, children }) {
  const childrenNote = children > 0 ? " So are its children, and theirs." : "";
  const cancelNote = FINISHED_STATES.includes(state) ? "" : "The task is canceled first. ";
  openDialog({
    title: "Erase this task?",
    text: `${cancelNote}Its messages, artifacts, steps and webhooks are deleted for good.${childrenNote}`,
    confirmLabel: "Erase the task",
    isDestructive: true,
    progress: "Erasing, once any cancel hook has run…",
    async onConfirm(_, goTo) {
      await api.erase(id);
      toast("Erased the task");
      goTo(lastListLink(), { replace: true });
    },
  });
}
