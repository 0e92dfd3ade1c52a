// Cancels, retries or resumes all the tasks of a filter, after a preview of how many they are.

import { keepResultsField } from "./actions.js";
import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { describe, toSelection } from "./filters.js";
import { formatCount, plural, shortId } from "./format.js";
import { taskLink } from "./router.js";
import { redraw } from "./screen.js";
import { UNFINISHED_STATES } from "./states.js";
import { failureToast, toast } from "./toast.js";
import { button, definitionList } from "./widgets.js";

/** @import { Query } from "./router.js" */

const MOST_REFUSALS_SHOWN = 20;

const ACTIONS = /** @type {const} */ ({
  cancel: {
    icon: "stop",
    verb: "Cancel",
    done: "Canceled",
    noun: "unfinished task",
    states: UNFINISHED_STATES,
    text: "They stop at once, with their children, and cannot be resumed.",
  },
  retry: {
    icon: "retry",
    verb: "Retry",
    done: "Retried",
    noun: "failed task",
    states: ["TASK_STATE_FAILED"],
    text:
      "Each gets a new task that keeps its successful steps, unless it has been retried before. " +
      "A step that failed runs again, even an at-most-once step that may have had its effect.",
  },
  resume: {
    icon: "play",
    verb: "Resume",
    done: "Resumed",
    noun: "held task",
    states: UNFINISHED_STATES,
    text:
      "They go on with the present code. A step that was renamed, or whose input changed, does " +
      "its work a second time.",
  },
});

/**
 * Draws a button for each action that could apply to a task in the state that the filters name.
 * @param {Query} filters
 * @param {() => void} refresh
 * @param {AbortSignal} signal
 */
export function bulkButtons(filters, refresh, signal) {
  /** @param {BulkAction} action */
  async function preview(action) {
    try {
      const filter = await toSelection(filters, signal);
      const { tasks, asOf } = await api.previewBulk(action, filter);
      if (signal.aborted) return;
      if (tasks) confirm(action, { filter, asOf }, tasks, refresh, signal);
      else toast(`No ${ACTIONS[action].noun} matches`);
    } catch (error) {
      if (!signal.aborted) failureToast(/** @type {Error} */ (error).message);
    }
  }
  const buttons = /** @type {BulkAction[]} */ (Object.keys(ACTIONS)).map((action) => {
    const { icon, verb, states } = ACTIONS[action];
    const applies = !filters.state || states.some((state) => state === filters.state);
    return applies && button(icon, `${verb} all`, { onclick: () => preview(action) });
  });
  return h("div.row.wrap", {}, buttons);
}

/**
 * @param {BulkAction} action
 * @param {{ filter: Query, asOf: Time }} previewed
 * @param {number} total
 * @param {() => void} refresh
 * @param {AbortSignal} signal leaving the page stops the action, so that it never runs unseen
 */
function confirm(action, previewed, total, refresh, signal) {
  const { verb, noun, text } = ACTIONS[action];
  // These outlast an error, so that confirming again goes on from the batch that failed.
  /** @type {BulkBatch} */
  const sofar = { done: 0, refused: [], nextPageToken: "" };
  let isStopping = false;
  const handled = () => sofar.done + sofar.refused.length;

  /** @param {boolean} keep */
  async function run(keep) {
    isStopping = false;
    do {
      const pageToken = sofar.nextPageToken || undefined;
      const batch = await api.actOnBatch(action, { ...previewed, pageToken, keep });
      sofar.done += batch.done;
      sofar.refused.push(...batch.refused);
      sofar.nextPageToken = batch.nextPageToken;
      redraw();
    } while (sofar.nextPageToken && !isStopping && !signal.aborted);
  }

  openDialog({
    title: `${verb} ${plural(total, noun)}?`,
    text: `${text} A task whose status changes from now on is left alone.`,
    fields: [definitionList(describe(previewed.filter)), action === "resume" && keepResultsField()],
    confirmLabel: `${verb} ${plural(total, "task")}`,
    isDestructive: action === "cancel",
    progress: () => [
      h("progress", { max: total, value: handled(), "aria-label": "Progress" }),
      isStopping ? "Stopping…" : `${formatCount(handled())} of ${formatCount(total)}`,
    ],
    onStop() {
      isStopping = true;
      redraw();
    },
    async onConfirm(value) {
      await run(Boolean(value("keep"))).catch((error) => {
        const doneSoFar = `${ACTIONS[action].done} at least ${plural(sofar.done, "task")} so far.`;
        throw sofar.done ? new Error(`${doneSoFar} ${error.message}`) : error;
      });
      refresh();
      report(action, sofar, total);
    },
  });
}

/**
 * @param {BulkAction} action
 * @param {BulkBatch} result
 * @param {number} total
 */
function report(action, { done, refused, nextPageToken }, total) {
  const pastVerb = ACTIONS[action].done;
  if (done >= total && !refused.length) return toast(`${pastVerb} ${plural(done, "task")}`);
  const items = refused.slice(0, MOST_REFUSALS_SHOWN).map(({ id, message }) => {
    const link = h("a", { href: taskLink(id) }, h("code", {}, shortId(id)));
    return h("li", {}, link, ` ${message}`);
  });
  const reasons = [
    nextPageToken && "It was stopped, and left the rest alone.",
    !nextPageToken && done + refused.length < total && "Some had changed since the preview.",
    refused.length > 0 && `The server refused ${plural(refused.length, "task")}, such as these:`,
  ];
  openDialog({
    title: `${pastVerb} ${formatCount(done)} of ${plural(total, "task")}`,
    text: reasons.filter(Boolean).join(" "),
    fields: items.length > 0 && h("ul.small", {}, items),
    confirmLabel: "Close",
  });
}
