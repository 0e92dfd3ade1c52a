// The page that lists and searches tasks. The filters and the page token are kept in the URL.

import * as api from "./api.js";
import { bulkButtons } from "./bulk.js";
import { h } from "./dom.js";
import { filterForm, readFilters, toSelection } from "./filters.js";
import { formatCount, plural } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { listLink, navigate, rememberFilters, sendLink } from "./router.js";
import { pausedLabel, rowProps, stableTaskList, taskTitle } from "./rows.js";
import { badge, button, emptyState, liveView, relativeTime, warning } from "./widgets.js";

/** @import { Query } from "./router.js" */

/**
 * A page of tasks, with the address and the `since` that it was read for.
 * @typedef {TaskList & { link: string, since: Query[string] }} ListRead
 */

const PAGE_SIZE = 25;

/**
 * The list that was last read. It is shown until the next read finishes, so that the scroll
 * position survives when the user turns a page or comes back from a task.
 * @type {ListRead | undefined}
 */
let lastRead;

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function listPage(query, signal) {
  const filters = readFilters(query);
  const pageToken = query.get("page") ?? "";
  const link = listLink({ ...filters, page: pageToken });
  const firstPage = { ...filters, since: filters.within ? "" : filters.since };
  rememberFilters(firstPage);

  async function read() {
    const selection = await toSelection(filters, signal);
    const taskList = await api.list({ ...selection, pageToken, pageSize: `${PAGE_SIZE}` }, signal);
    lastRead = { ...taskList, link, since: selection.since };
    return lastRead;
  }
  const live = watch(read, signal);
  const placeholder = lastRead;
  /** @type {(latest: ListRead) => ListRead} */
  const stabilize = stableTaskList();

  /** @param {ListRead} shown */
  function results(shown) {
    const { tasks, totalSize, indexing, since } = shown;
    // A token works only with the `since` that it was made for, so a period stops moving while the
    // user is past the first page.
    const pageLink = (/** @type {string} */ page) =>
      listLink(page ? { ...filters, since, page } : firstPage);
    return [
      indexing && warning("Some messages are not indexed yet, so this search may miss tasks."),
      tasks.length ? table(tasks) : noTasksView(filters, Boolean(pageToken)),
      (totalSize > 0 || pageToken) &&
        pager(shown, Boolean(pageToken), shown.link === link ? pageLink : undefined),
    ];
  }

  function view() {
    const isWaiting = !live.value && !live.error;
    const value = isWaiting ? placeholder : live.value && stabilize(live.value);
    const isOutdated = value !== undefined && value.link !== link;
    const isPaused = !isWaiting && value !== live.value;
    const status = isPaused ? pausedLabel() : h("span.muted.small.good", {}, h("i.swatch"), "Live");
    const wayBack = h(
      "p.padded",
      {},
      h("a", { href: listLink(firstPage) }, "Go to the first page"),
    );
    return [
      h(
        "header.heading",
        {},
        h("div.row.titled", {}, h("h1", {}, "Tasks"), !live.error && status),
        bulkButtons(filters, live.refresh, signal),
      ),
      filterForm(filters),
      h(
        "div.card.results",
        { "aria-busy": isOutdated },
        liveView({ ...live, value }, results),
        !value && live.error && pageToken && wayBack,
      ),
    ];
  }
  return { title: () => "Tasks", view };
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
 * @param {TaskList} taskList
 * @param {boolean} isLaterPage
 * @param {((token: string) => string) | undefined} pageLink undefined while another list stands in
 *   for one that is loading, because its tokens would not work
 */
function pager(taskList, isLaterPage, pageLink) {
  const { tasks, offset, totalSize, more, previousPageToken, nextPageToken } = taskList;
  /** @type {(token: string, isEnabled: boolean) => import("./dom.js").Props} */
  const turnProps = (token, isEnabled) => ({
    type: "button",
    "aria-disabled": !isEnabled,
    onclick(/** @type {MouseEvent} */ event) {
      if (!isEnabled || !pageLink) return;
      navigate(pageLink(token));
      // Only a mouse click scrolls to the top. A keyboard user's focus should stay visible on the
      // button.
      if (event.detail > 0) scrollTo(0, 0);
    },
  });
  const range = `${formatCount(offset + 1)}–${formatCount(offset + tasks.length)} of `;
  const total = `${more ? "more than " : ""}${plural(totalSize, "task")}`;
  return h(
    "nav.pager",
    { "aria-label": "Paging" },
    h("span.muted", {}, tasks.length ? range + total : total),
    button("left", "Newer", turnProps(previousPageToken, isLaterPage)),
    h("button.button", turnProps(nextPageToken, Boolean(nextPageToken)), "Older", icon("right")),
  );
}

/**
 * @param {Query} filters
 * @param {boolean} isLaterPage
 */
function noTasksView(filters, isLaterPage) {
  if (isLaterPage)
    return emptyState("inbox", "No older tasks", "These have changed or been erased.");
  if (Object.values(filters).some(Boolean)) {
    const advice = filters.q
      ? "A search finds whole words, the start of an id, or its last eight characters."
      : "A tenant, a caller or a context must match exactly.";
    const all = h("a.button", { href: listLink() }, "Show all tasks");
    return emptyState("search", "No task matches", advice, all);
  }
  const send = h("a.button.primary", { href: sendLink() }, "Send a message");
  return emptyState(
    "inbox",
    "No tasks yet",
    "A task appears here as soon as a client sends one.",
    send,
  );
}
