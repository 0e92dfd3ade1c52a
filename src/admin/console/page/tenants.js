// Tables of tenants and their tasks. Each count links to the list of those tasks.

import { h } from "./dom.js";
import { formatCount } from "./format.js";
import { listLink, tenantsLink } from "./router.js";
import { ALL_STATES, countTasks, STATES } from "./states.js";
import { card, wideTable } from "./widgets.js";

/** @param {Overview} overview */
export function tenantsView({ tenants, moreTenants }) {
  const all = moreTenants ? `The first ${tenants.length}. See all` : "Manage";
  const counted = [...ALL_STATES.map((state) => STATES[state].label), "All"];
  return card(
    "Tenants",
    h("a.small", { href: tenantsLink() }, all),
    wideTable("Tasks of each tenant", ["Tenant", "Agent"], counted, tenants.map(row)),
  );
}

/** @param {Overview["tenants"][number]} tenant */
function row(tenant) {
  const { id, agent } = tenant;
  return h(
    "tr",
    { key: id },
    h("th", { scope: "row" }, h("a", { href: listLink({ tenant: id }) }, id)),
    h("td", {}, agent ?? h("span.badge.waiting", {}, "Not served here")),
    [...ALL_STATES, undefined].map((state) => h("td.number", {}, countLink(tenant, state))),
  );
}

/**
 * @param {Pick<Tenant, "id" | "states">} tenant
 * @param {State} [state] without one, all the tenant's tasks are counted
 */
export function countLink({ id, states }, state) {
  const n = countTasks(states, state && [state]);
  if (!n) return h("span.muted", {}, "0");
  return h("a", { href: listLink({ tenant: id, state }) }, formatCount(n));
}

/** @param {StateCounts} states */
export function stateBar(states) {
  const shares = ALL_STATES.map((state) => {
    const n = states[state] ?? 0;
    const { label, tone } = STATES[state];
    const title = `${label}: ${formatCount(n)}`;
    return n > 0 && h("i", { class: tone, title, style: { flexGrow: n } });
  });
  return h("div.state-bar", {}, shares);
}

/** @param {Tenant} tenant */
export const agentView = ({ agent, agentMissing }) => [
  agent,
  agentMissing && [" ", h("span.badge.waiting", {}, "Not on this node")],
];

/** @param {Tenant} tenant */
export const accessView = ({ open }) =>
  open ? h("span.badge.waiting", {}, "Open to everyone") : "Needs a credential";

/** @param {Tenant} tenant */
export const sourceText = ({ source }) => (source === "file" ? "Config file" : "Database");
