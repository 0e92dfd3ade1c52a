// The dialog that retries a failed task, and says what would be done a second time.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { quotedList, shortId } from "./format.js";
import { taskLink } from "./router.js";
import { FINISHED_STATES } from "./states.js";
import { toast } from "./toast.js";
import { field, select, warning } from "./widgets.js";

/**
 * @param {TaskDetail} detail
 * @param {string} [from] the step that is selected when the dialog opens
 */
export function retry(detail, from) {
  const { id, retriedAs, webhooks } = detail;
  const isListed = from === undefined || detail.steps.some(({ name }) => name === from);
  const steps = isListed ? detail.steps : [{ name: from }, ...detail.steps];
  /** @type {[string, string][]} */
  const options = steps.map(({ name, atMostOnce }, index) => [
    `${index}`,
    `The step “${name}”${atMostOnce ? " (at most once)" : ""}`,
  ]);
  const chosen = from === undefined ? "" : `${steps.findIndex(({ name }) => name === from)}`;
  const keepsWebhooks = webhooks.some(({ phase, host }) => host && phase !== "gone");
  openDialog({
    title: retriedAs.length ? "Retry this task again?" : "Retry this task?",
    text:
      "A new task starts from this one’s answers and successful steps. " +
      "The steps that failed run again, with the same idempotency keys." +
      (keepsWebhooks ? " Its events go to the same webhooks." : ""),
    fields: [
      warnings(detail).map((text) => text && warning(text)),
      steps.length > 0 && [
        field(
          "Start from",
          select({ name: "from", value: chosen }, [["", "Where it failed"], ...options]),
        ),
        h(
          "p.muted.small",
          {},
          "From a step, only what had ended before its first call is kept. " +
            "That step and all after it run again, even those that succeeded.",
        ),
      ],
    ],
    confirmLabel: retriedAs.length ? "Retry it again" : "Retry the task",
    async onConfirm(value, goTo) {
      const from = value("from") ? steps[Number(value("from"))]?.name : undefined;
      const { task } = await api.retry(id, { from, after: retriedAs.at(-1)?.id });
      toast("Retried the task");
      goTo(taskLink(task.id));
    },
  });
}

/** @param {TaskDetail} detail */
function warnings({ retriedAs, steps, deadlineAt, statusAt }) {
  /**
   * @param {Step["atMostOnce"]} end
   * @param {string} problem
   */
  function atMostOnce(end, problem) {
    const names = steps.filter((step) => step.atMostOnce === end).map(({ name }) => name);
    const advice = "A retry runs it again, so first make sure that it had no effect.";
    return (
      names.length > 0 && `${quotedList(names)} must run at most once, and ${problem}. ${advice}`
    );
  }
  const isExpired = deadlineAt !== undefined && Date.parse(deadlineAt) <= Date.parse(statusAt);
  // A retry that may have done the work matters more than a later one that failed.
  const earlier = retriedAs.findLast((it) => !hasFailed(it)) ?? retriedAs.at(-1);
  return [
    earlier && retriedWarning(earlier),
    atMostOnce("unknown", "its outcome is unknown"),
    atMostOnce("failed", "it failed"),
    isExpired &&
      steps.length > 0 &&
      "The cancel hook ran at the deadline. If it undid a step, start from that one.",
  ];
}

/** @param {RetriedAs} retry */
const hasFailed = ({ state }) =>
  state !== undefined && state !== "TASK_STATE_COMPLETED" && FINISHED_STATES.includes(state);

/** @param {RetriedAs} retry */
function retriedWarning(retry) {
  const { id, state } = retry;
  const opening = `It was already retried as ${shortId(id)}`;
  if (hasFailed(retry)) {
    return `${opening}, which did not complete. Another retry keeps nothing of that one’s work.`;
  }
  const unfinished = state ? "has not finished" : "has been erased";
  const fate = state === "TASK_STATE_COMPLETED" ? "completed" : unfinished;
  return `${opening}, which ${fate}. Another retry may do the same work a second time.`;
}
