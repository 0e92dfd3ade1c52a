// The overview's table of the tokens that LLM agents have spent.

import { h } from "./dom.js";
import { formatCount } from "./format.js";
import { listLink } from "./router.js";
import { card, wideTable } from "./widgets.js";

const COLUMNS = /** @type {const} */ ([
  ["Input", "promptTokens"],
  ["Input from cache", "cacheReadTokens"],
  ["Output", "completionTokens"],
  ["Total", "totalTokens"],
]);

/** @param {TokenTotal[]} totals */
export function tokensView(totals) {
  const counted = COLUMNS.map(([name]) => name);
  const table = wideTable("Totals", ["Tenant", "Agent", "Model"], counted, totals.map(row));
  const period = h("span.muted.small", {}, "On this node, since it started");
  return card("Tokens", period, table);
}

/** @param {TokenTotal} total */
function row(total) {
  const { tenant, agent, model } = total;
  return h(
    "tr",
    { key: JSON.stringify([tenant, agent, model]) },
    h("th", { scope: "row" }, h("a", { href: listLink({ tenant }) }, tenant)),
    h("td", {}, agent),
    h("td", {}, model),
    COLUMNS.map(([, count]) => h("td.number", {}, formatCount(total[count] ?? 0))),
  );
}
