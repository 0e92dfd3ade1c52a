// The card that shows the delivery status of each of a task's webhooks, with a button to deliver
// again.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { configName, formatCount, plural } from "./format.js";
import { toast } from "./toast.js";
import { button, card, definitionList, relativeTime, warning } from "./widgets.js";

/**
 * @param {TaskDetail} detail
 * @param {() => void} refresh
 */
export function webhooksView({ id, webhooks }, refresh) {
  const items = webhooks.map((webhook) => {
    const { host, pending, skipped, failures, failingSince, nextAt, lastError } = webhook;
    const [label, tone] = deliveryStatus(webhook);
    return h(
      "article.webhook",
      { key: webhook.id },
      h(
        "div.row",
        {},
        h("h3.truncate", {}, host ?? "Unknown host"),
        h("span.badge", { class: tone }, label),
      ),
      failures > 0 && lastError && h("p.error.small", {}, lastError),
      skipped > 0 &&
        warning(`${plural(skipped, "event")} never reached it, because it failed for over a day.`),
      definitionList({
        Config: h("code", { title: webhook.id }, configName(webhook.id)),
        Pending: pending > 0 && plural(pending, "event"),
        Failures: failures > 0 && `${formatCount(failures)} in a row`,
        Since: failingSince && relativeTime(failingSince),
        "Next try": failures > 0 && nextAt && relativeTime(nextAt),
      }),
      button("send", "Redeliver", { onclick: () => redeliver(id, webhook, refresh) }),
    );
  });
  return items.length > 0 && card("Webhooks", undefined, items);
}

/** @param {Webhook} webhook */
export const isFailing = (webhook) => deliveryStatus(webhook)[1] === "bad";

/**
 * @param {Webhook} webhook
 * @returns {[string, import("./states.js").Tone]}
 */
function deliveryStatus({ phase, pending, skipped, failures }) {
  if (phase === "given_up") return ["Given up", "bad"];
  if (phase === "gone") return ["Gone", "bad"];
  if (failures > 0) return [phase === "final_only" ? "Final event only" : "Failing", "bad"];
  if (pending > 0) return ["Delivering", "busy"];
  return skipped > 0 ? ["Events skipped", "waiting"] : ["Up to date", "good"];
}

/**
 * @param {string} task
 * @param {Webhook} webhook
 * @param {() => void} refresh
 */
function redeliver(task, { id, host, pending, skipped }, refresh) {
  const receiver = `${host ?? "the receiver"} (${configName(id)})`;
  const checkbox = h("input", { type: "checkbox", name: "fromStart", checked: skipped > 0 });
  const lack = skipped > 0 ? "It lacks the events that were skipped" : "It has had every event";
  openDialog({
    title: "Redeliver to this webhook?",
    text: pending
      ? `The events that have not reached ${receiver} are sent now, even if delivery had stopped.`
      : `Nothing is waiting to go to ${receiver}. ${lack}. You can send them all, from the first.`,
    fields: pending > 0 && h("label.row", {}, checkbox, "Send every event again, from the first"),
    confirmLabel: pending ? "Redeliver now" : "Send every event again",
    async onConfirm(value) {
      await api.redeliver(task, id, !pending || Boolean(value("fromStart")));
      toast("Delivering again");
      refresh();
    },
  });
}
