// The filters of the list of tasks: how the address holds them, and the form that sets them.

import { tenantChooser } from "./chooser.js";
import { filterFormProps } from "./command.js";
import { h } from "./dom.js";
import { DAY, dateAndTime, HOUR, MINUTE, SECOND } from "./format.js";
import { listLink, navigate } from "./router.js";
import { readServerTime } from "./server.js";
import { ALL_STATES, STATES } from "./states.js";
import { button, field, select } from "./widgets.js";

/** @import { Query } from "./router.js" */

const NAMES = ["q", "tenant", "state", "held", "webhooks", "caller", "contextId"];
/** @type {Record<string, number>} */
const UNITS = { s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const PERIODS = new Map([
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
]);

/**
 * `within` is a period such as `2h`, which moves with the clock. `since` is a fixed time, and wins
 * if both are given.
 * @param {URLSearchParams} query
 * @returns {Query}
 */
export const readFilters = (query) =>
  Object.fromEntries([...NAMES, "within", "since"].map((name) => [name, query.get(name) ?? ""]));

/**
 * Returns the filters as the API takes them, with a period turned into a time.
 * @param {Query} filters
 * @param {AbortSignal} signal
 * @returns {Promise<Query>}
 */
export async function toSelection({ within, ...rest }, signal) {
  if (within && !rest.since) {
    const [, amount, unit = ""] = within.match(/^(\d{1,4})([smhd])$/) ?? [];
    const ms = Number(amount) * (UNITS[unit] ?? NaN);
    if (Number.isNaN(ms)) throw new Error(`“${within}” is not a period such as 30m, 2h or 7d.`);
    rest.since = new Date((await readServerTime(signal)) - ms).toISOString();
  }
  return Object.fromEntries(Object.entries(rest).filter(([, value]) => value));
}

/** @param {string} time */
const timeLabel = (time) => (Number.isNaN(Date.parse(time)) ? time : dateAndTime(time));

/**
 * Names each filter of a selection, for a dialog that acts on it.
 * @param {Query} selection
 */
export const describe = ({ q, tenant, state, held, since, webhooks, caller, contextId }) => ({
  Tenant: tenant ?? "All tenants",
  Search: q,
  State: state && STATES[/** @type {State} */ (state)]?.label,
  Held: held && "Only held",
  Changed: since && `Since ${timeLabel(since)}`,
  Webhooks: webhooks && "Failing",
  Caller: caller,
  Context: contextId,
});

/** @param {Query} filters */
export function filterForm(filters) {
  const { within, since } = filters;
  const changed = within || since || "";
  const form = filterFormProps((value) => {
    const chosen = Object.fromEntries(NAMES.map((name) => [name, value(name)]));
    const time = value("changed");
    navigate(listLink({ ...chosen, [time === since ? "since" : "within"]: time }));
  });

  /** @type {(name: string, anyLabel: string, options: [string, string][]) => import("./dom.js").View} */
  const choice = (name, anyLabel, options) => {
    const value = name === "changed" ? changed : (filters[name] ?? "");
    // An address may have a value that the form does not offer.
    if (value && !options.some(([known]) => known === value)) options.push([value, value]);
    return select({ name, value }, [["", anyLabel], ...options]);
  };
  /** @type {(name: string, placeholder?: string) => import("./dom.js").View} */
  const text = (name, placeholder = "Any") =>
    h("input", { name, value: filters[name], placeholder, autocomplete: "off" });

  /** @type {[string, string][]} */
  const states = ALL_STATES.map((state) => [state, STATES[state].label]);
  const periods = new Map(PERIODS);
  if (changed && !periods.has(changed)) {
    periods.set(changed, within ? `Last ${within}` : `Since ${timeLabel(changed)}`);
  }
  return h(
    "form.filters",
    form,
    h("div.wide", {}, field("Search", text("q", "Words of a message, or part of a task’s id"))),
    field("Tenant", tenantChooser({ value: filters.tenant, placeholder: "All tenants" })),
    field("State", choice("state", "Any state", states)),
    field("Held", choice("held", "Any", [["true", "Only held"]])),
    field("Changed", choice("changed", "Any time", [...periods])),
    field("Webhooks", choice("webhooks", "Any", [["failing", "Failing"]])),
    field("Caller", text("caller")),
    field("Context", text("contextId")),
    button(undefined, "Clear", {
      "aria-disabled": !Object.values(filters).some(Boolean),
      onclick: () => navigate(listLink()),
    }),
  );
}
