// How delivery to each of a task's webhooks stands, with the command to deliver again.

import * as api from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { toast } from "./toast.js";
import { button, card, facts, when } from "./widgets.js";

/**
 * @param {Detail} detail
 * @param {() => void} refresh
 */
export function webhooksView({ id, webhooks }, refresh) {
  const items = webhooks.map((webhook) => {
    const { host, pending, skipped, failures, failingSince, nextAt, lastError } = webhook;
    const [label, tone] = standing(webhook);
    return h(
      "article.webhook",
      { key: webhook.id },
      h(
        "div.row",
        {},
        h("h3.clip", { title: webhook.id }, host ?? webhook.id),
        h("span.badge", { class: tone }, label),
      ),
      failures > 0 && lastError && h("p.error.small", {}, lastError),
      facts({
        Pending: pending > 0 && plural(pending, "event"),
        Skipped: skipped > 0 && plural(skipped, "event"),
        Failures: failures > 0 && `${count(failures)} in a row`,
        Since: failingSince && when(failingSince),
        "Next try": failures > 0 && nextAt && when(nextAt),
      }),
      button("send", "Redeliver", { onclick: () => redeliver(id, webhook, refresh) }),
    );
  });
  return items.length > 0 && card("Webhooks", undefined, items);
}

/** @param {Webhook} webhook */
export const isInTrouble = (webhook) => standing(webhook)[1] === "bad";

/**
 * @param {Webhook} webhook
 * @returns {[string, import("./states.js").Tone]}
 */
function standing({ phase, pending, failures }) {
  if (phase === "given_up") return ["Given up", "bad"];
  if (phase === "gone") return ["Gone", "bad"];
  if (failures > 0) return [phase === "final_only" ? "Final event only" : "Failing", "bad"];
  return pending > 0 ? ["Delivering", "busy"] : ["Up to date", "good"];
}

/**
 * @param {string} task
 * @param {Webhook} webhook
 * @param {() => void} refresh
 */
function redeliver(task, { id, host, pending }, refresh) {
  const box = h("input", { type: "checkbox", name: "fromStart", checked: pending === 0 });
  ask({
    title: "Redeliver to this webhook?",
    text: `What is still owed to ${host ?? "it"} is sent now, even if delivery had stopped.`,
    fields: h("label.row", {}, box, "Send every event again, from the first"),
    verb: "Redeliver now",
    async work(value) {
      await api.redeliver(task, id, Boolean(value("fromStart")));
      toast("Delivering again");
      refresh();
    },
  });
}
