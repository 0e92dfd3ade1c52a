// The page that lists tasks. The filters and the page token are kept in the URL.

import * as api from "./api.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { DAY, formatCount, HOUR, MINUTE, plural } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { listLink, navigate, sendLink } from "./router.js";
import { rowProps, stableTaskList, taskTitle } from "./rows.js";
import { latestOverview, serverNow } from "./server.js";
import { ALL_STATES, STATES } from "./states.js";
import { badge, button, emptyState, field, liveView, relativeTime, select } from "./widgets.js";

/** @import { Query } from "./router.js" */

const PAGE_SIZE = 25;
const FILTERS = ["tenant", "state", "held", "within", "webhooks", "caller", "contextId"];
const PERIODS = new Map([
  ["15m", { label: "Last 15 minutes", ms: 15 * MINUTE }],
  ["1h", { label: "Last hour", ms: HOUR }],
  ["24h", { label: "Last 24 hours", ms: DAY }],
  ["7d", { label: "Last 7 days", ms: 7 * DAY }],
]);

/**
 * The list that was last read. It is shown until the next read finishes, so that the scroll
 * position survives when the user turns a page or comes back from a task.
 * @type {{ link: string, taskList: TaskList } | undefined}
 */
let lastRead;

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function listPage(query, signal) {
  /** @type {Query} */
  const filters = Object.fromEntries(FILTERS.map((name) => [name, query.get(name) ?? ""]));
  const pageToken = query.get("page") ?? "";
  const link = listLink({ ...filters, page: pageToken });
  const isFiltered = Object.values(filters).some(Boolean);

  async function read() {
    const { within, ...exact } = filters;
    const period = PERIODS.get(within ?? "");
    const since = period && new Date(serverNow() - period.ms).toISOString();
    const taskList = await api.list(
      { ...exact, since, pageToken, pageSize: `${PAGE_SIZE}` },
      signal,
    );
    lastRead = { link, taskList };
    return taskList;
  }
  const live = watch(read, signal);
  const placeholderRead = lastRead;
  const stabilize = stableTaskList();

  /** @param {TaskList} taskList */
  const results = (taskList) => [
    taskList.tasks.length ? table(taskList.tasks) : noTasksView(isFiltered, Boolean(pageToken)),
    (taskList.tasks.length > 0 || pageToken) && pager(filters, pageToken, taskList),
  ];

  function view() {
    const isWaiting = !live.value && !live.error;
    const value = isWaiting ? placeholderRead?.taskList : live.value && stabilize(live.value);
    const isOutdated = isWaiting && placeholderRead !== undefined && placeholderRead.link !== link;
    const isPaused = !isWaiting && value !== live.value;
    const liveStatus = h("span.muted.small", { class: isPaused ? "waiting" : "good" }, [
      h("i.swatch"),
      isPaused ? "Paused while you use the list" : "Live",
    ]);
    return [
      h("header.heading", {}, h("h1", {}, "Tasks"), !live.error && liveStatus),
      filterForm(filters, isFiltered),
      h("div.card.results", { "aria-busy": isOutdated }, liveView({ ...live, value }, results)),
    ];
  }
  return { title: () => "Tasks", view };
}

/**
 * @param {Query} filters
 * @param {boolean} isFiltered
 */
function filterForm(filters, isFiltered) {
  const form = formProps((value) =>
    navigate(listLink(Object.fromEntries(FILTERS.map((name) => [name, value(name).trim()])))),
  );
  /** @param {Event} event */
  const onchange = (event) => /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
  /** @type {(name: string, anyLabel: string, options: [string, string][]) => import("./dom.js").View} */
  const choice = (name, anyLabel, options) => {
    const value = filters[name] ?? "";
    // A link may name a tenant that has not been loaded yet, or that no longer exists.
    if (value && !options.some(([known]) => known === value)) options.push([value, value]);
    return select({ name, value }, [["", anyLabel], ...options]);
  };
  /** @param {string} name */
  const text = (name) =>
    h("input", { name, value: filters[name], placeholder: "Any", autocomplete: "off" });

  /** @type {[string, string][]} */
  const tenants = latestOverview()?.tenants.map(({ id }) => [id, id]) ?? [];
  /** @type {[string, string][]} */
  const states = ALL_STATES.map((state) => [state, STATES[state].label]);
  /** @type {[string, string][]} */
  const periods = [...PERIODS].map(([value, { label }]) => [value, label]);
  return h(
    "form.filters",
    { ...form, onchange, "aria-label": "Filters" },
    field("Tenant", choice("tenant", "All tenants", tenants)),
    field("State", choice("state", "Any state", states)),
    field("Held", choice("held", "Any", [["true", "Only held"]])),
    field("Changed", choice("within", "Any time", periods)),
    field("Webhooks", choice("webhooks", "Any", [["failing", "Failing"]])),
    field("Caller", text("caller")),
    field("Context", text("contextId")),
    button(undefined, "Clear", {
      "aria-disabled": !isFiltered,
      onclick: () => navigate(listLink()),
    }),
  );
}

/** @param {TaskSummary[]} tasks */
function table(tasks) {
  const names = ["Task", "State", "Tenant", "Caller", "Changed"];
  const head = names.map((name) => h("th", { scope: "col" }, name));
  return h("table.tasks", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, tasks.map(row)));
}

/** @param {TaskSummary} task */
function row(task) {
  return h(
    "tr",
    rowProps(task),
    h("td", {}, taskTitle(task)),
    h("td", {}, badge(task)),
    h("td.truncate", {}, task.tenant),
    h("td.truncate.muted", { title: task.caller }, task.caller),
    h("td.muted", {}, relativeTime(task.statusAt)),
  );
}

/**
 * Draws the paging buttons. The API has no token for the previous page, so each entry in the
 * browser's history stores the tokens of the pages before it.
 * @param {Query} filters
 * @param {string} token
 * @param {TaskList} taskList
 */
function pager(filters, token, { tasks, nextPageToken, totalSize }) {
  /** @type {string[]} */
  const earlierTokens = history.state?.earlierTokens ?? [];
  /** @type {(page: string | undefined, earlierTokens: string[]) => (event: MouseEvent) => void} */
  const goToPage = (page, earlierTokens) => (event) => {
    navigate(listLink({ ...filters, page }), { state: { earlierTokens } });
    // Only a mouse click scrolls to the top. A keyboard user's focus should stay visible on the
    // button.
    if (event.detail > 0) scrollTo(0, 0);
  };
  const newer = token ? goToPage(earlierTokens.at(-1), earlierTokens.slice(0, -1)) : undefined;
  // While a page loads, the previous one is still shown, and its next token is the current token.
  const hasOlder = nextPageToken && nextPageToken !== token;
  const older = hasOlder ? goToPage(nextPageToken, [...earlierTokens, token]) : undefined;

  // A page that was opened from a shared link has no earlier tokens, so its position is unknown.
  const isPositionKnown = tasks.length > 0 && (earlierTokens[0] ?? token) === "";
  const before = earlierTokens.length * PAGE_SIZE;
  const range = isPositionKnown
    ? `${formatCount(before + 1)}–${formatCount(before + tasks.length)} of `
    : "";
  return h(
    "nav.pager",
    { "aria-label": "Paging" },
    h("span.muted", {}, range + plural(totalSize, "task")),
    button("left", "Newer", { onclick: newer, "aria-disabled": !token }),
    h(
      "button.button",
      { type: "button", onclick: older, "aria-disabled": !nextPageToken },
      "Older",
      icon("right"),
    ),
  );
}

/**
 * @param {boolean} isFiltered
 * @param {boolean} isLaterPage
 */
function noTasksView(isFiltered, isLaterPage) {
  if (isLaterPage)
    return emptyState("inbox", "No older tasks", "These have changed or been erased.");
  if (isFiltered) {
    const all = h("a.button", { href: listLink() }, "Show all tasks");
    return emptyState(
      "search",
      "No task matches",
      "A caller or a context must match exactly.",
      all,
    );
  }
  const send = h("a.button.primary", { href: sendLink() }, "Send a message");
  return emptyState(
    "inbox",
    "No tasks yet",
    "A task appears here as soon as a client sends one.",
    send,
  );
}
