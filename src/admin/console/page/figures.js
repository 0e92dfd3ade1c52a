// The tiles at the top of the overview. Each opens the list of exactly the tasks that it counts.

import { h } from "./dom.js";
import { formatCount, formatDuration, MINUTE, plural } from "./format.js";
import { icon } from "./icons.js";
import { listLink } from "./router.js";
import { countTasks, FINISHED_STATES, STATES } from "./states.js";

/** @typedef {{ value: number, filters: import("./router.js").Query, label: string }} Figure */

/**
 * @param {Sample} latest
 * @param {number} withFailingWebhooks how many tasks have a webhook that fails
 * @param {import("./series.js").Bucket[]} buckets
 * @param {string} period
 */
export function figuresView(latest, withFailingWebhooks, buckets, period) {
  const { states, queued, oldestQueuedMs = 0, webhooksPending } = latest;
  const since = new Date(buckets[0]?.start ?? 0).toISOString();
  /** @param {State[]} which */
  const countFinished = (...which) =>
    buckets.reduce((sum, bucket) => sum + countTasks(bucket.finished, which), 0);

  /** @type {(state: State) => Figure} */
  const now = (state) => ({
    label: STATES[state].label,
    value: states[state] ?? 0,
    filters: { state },
  });
  /** @type {(state: State) => Figure} */
  const finished = (state) => ({
    label: `${STATES[state].label} in ${period}`,
    value: countFinished(state),
    filters: { state, since },
  });
  const failed = finished("TASK_STATE_FAILED");
  const ofAllFinished = `of ${formatCount(countFinished(...FINISHED_STATES))} finished`;
  const webhooks = {
    label: "With failing webhooks",
    value: withFailingWebhooks,
    filters: { webhooks: "failing" },
  };
  // The queue also holds working tasks whose wait has ended, so no state stands for it.
  const queue = `${formatCount(queued)} queued, oldest ${formatDuration(oldestQueuedMs)}`;
  return h(
    "section.stats",
    { "aria-label": "Figures" },
    tile(now("TASK_STATE_WORKING"), "Running or sleeping"),
    tile(
      now("TASK_STATE_SUBMITTED"),
      queued ? queue : "Nothing is queued",
      oldestQueuedMs > MINUTE,
    ),
    tile(
      now("TASK_STATE_INPUT_REQUIRED"),
      `${formatCount(states.TASK_STATE_AUTH_REQUIRED ?? 0)} more in auth required`,
    ),
    tile(finished("TASK_STATE_COMPLETED"), ofAllFinished),
    tile(failed, ofAllFinished, failed.value > 0),
    tile(webhooks, `${plural(webhooksPending, "webhook")} pending`, withFailingWebhooks > 0),
  );
}

/**
 * @param {Figure} figure
 * @param {string} note
 * @param {boolean} [isAlarming]
 */
function tile({ label, value, filters }, note, isAlarming) {
  return h(
    "a.card.stat",
    { href: listLink(filters) },
    h("span.muted", {}, label),
    h("strong", {}, formatCount(value)),
    h(
      "span.small",
      { class: isAlarming ? "danger-text" : "muted" },
      isAlarming && icon("alert"),
      note,
    ),
  );
}
