// The overview page. It shows the state of the cluster, and the tasks that need an operator.

import * as api from "./api.js";
import { chartView } from "./chart.js";
import { h } from "./dom.js";
import { figuresView } from "./figures.js";
import { formatCount, MINUTE, plural, SECOND, shortId } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { listLink, sendLink, withQuery } from "./router.js";
import { pausedLabel, rowProps, stableTaskList, taskTitle } from "./rows.js";
import { toBuckets } from "./series.js";
import { readOverview } from "./server.js";
import { countTasks, FINISHED_STATES, STATES, UNFINISHED_STATES } from "./states.js";
import { tenantsView } from "./tenants.js";
import { tokensView } from "./tokens.js";
import { card, emptyState, liveView, relativeTime } from "./widgets.js";

/** @import { Chart } from "./chart.js" */
/** @import { Bucket } from "./series.js" */

const DEFAULT_RANGE = {
  id: "5m",
  label: "5 min",
  buckets: 30,
  bucketMs: 10 * SECOND,
  bucketLabel: "10 s",
};
const RANGES = [
  DEFAULT_RANGE,
  // The server keeps only one sample for each minute beyond the last few.
  { id: "15m", label: "15 min", buckets: 15, bucketMs: MINUTE, bucketLabel: "minute" },
  { id: "1h", label: "1 h", buckets: 60, bucketMs: MINUTE, bucketLabel: "minute" },
];

/** @type {Chart} */
const THROUGHPUT = {
  title: "Throughput",
  shape: "bars",
  isFromStore: true,
  emptyText: "No task has finished in this time",
  series: FINISHED_STATES.map((state) => ({
    ...STATES[state],
    value: (bucket) => bucket.finished[state] ?? 0,
  })),
};

/** @type {Chart} */
const IN_PROGRESS = {
  title: "States",
  shape: "areas",
  emptyText: "Nothing is in progress",
  series: UNFINISHED_STATES.map((state) => ({
    ...STATES[state],
    value: (bucket) => bucket.samples.at(-1)?.states[state] ?? 0,
  })),
};

/** @param {"queued" | "webhooksPending" | "webhooksFailing"} name */
const peak = (name) => (/** @type {Bucket} */ bucket) =>
  Math.max(0, ...bucket.samples.map((sample) => sample[name]));

/** @type {Chart} */
const BACKLOG = {
  title: "Backlog",
  shape: "lines",
  emptyText: "Nothing is waiting its turn",
  series: [
    { label: "Queued tasks", tone: "busy", value: peak("queued") },
    { label: "Pending webhooks", tone: "waiting", value: peak("webhooksPending") },
    { label: "Failing webhooks", tone: "bad", value: peak("webhooksFailing") },
  ],
};

/** @typedef {{ overview: Overview } & Record<"asking" | "failed" | "undelivered", TaskList>} OverviewData */

/**
 * The data that was last read. It is shown while the page loads again.
 * @type {OverviewData | undefined}
 */
let lastRead;

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function overviewPage(query, signal) {
  const range = RANGES.find(({ id }) => id === query.get("range")) ?? DEFAULT_RANGE;

  async function read() {
    const overview = await readOverview(signal);
    const [asking, failed, undelivered] = await Promise.all([
      api.list({ state: "TASK_STATE_INPUT_REQUIRED", pageSize: "4" }, signal),
      api.list({ state: "TASK_STATE_FAILED", pageSize: "4" }, signal),
      api.list({ webhooks: "failing", pageSize: "1" }, signal),
    ]);
    lastRead = { overview, asking, failed, undelivered };
    return lastRead;
  }
  const live = watch(read, signal, { pauseMs: 3 * SECOND });
  live.value = lastRead;
  const [stabilizeAsking, stabilizeFailed] = [stableTaskList(), stableTaskList()];

  /** @param {OverviewData} data */
  function content({ overview, asking, failed, undelivered }) {
    const buckets = toBuckets(overview, range);
    const latest = overview.samples.at(-1);
    return [
      latest && countTasks(latest.states) === 0 && welcome(),
      overview.held > 0 && heldNotice(overview.held),
      latest && [
        figuresView(latest, undelivered.totalSize, buckets, range.label),
        h(
          "div.charts",
          {},
          chartView(THROUGHPUT, buckets, `Tasks finished per ${range.bucketLabel}`),
          chartView(IN_PROGRESS, buckets, "Unfinished tasks"),
          chartView(BACKLOG, buckets, `Peak per ${range.bucketLabel}`),
        ),
      ],
      h(
        "div.card-pair",
        {},
        taskPreview(
          "Waiting for an answer",
          "TASK_STATE_INPUT_REQUIRED",
          asking,
          stabilizeAsking(asking),
          "No open questions.",
        ),
        taskPreview(
          "Latest failures",
          "TASK_STATE_FAILED",
          failed,
          stabilizeFailed(failed),
          "No task has failed.",
        ),
      ),
      tenantsView(overview),
      overview.tokens.length > 0 && tokensView(overview.tokens),
    ];
  }
  const view = () => [heading(range, live.value?.overview), liveView(live, content)];
  return { title: () => "Overview", view };
}

/**
 * @param {typeof DEFAULT_RANGE} chosen
 * @param {Overview | undefined} overview
 */
function heading(chosen, overview) {
  const links = RANGES.map(({ id, label }) =>
    h("a", { href: withQuery("#/", { range: id }), "aria-current": id === chosen.id }, label),
  );
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h("h1", {}, "Overview"),
      overview &&
        h(
          "p.muted",
          {},
          `Version ${overview.version}, node `,
          h("code", { title: overview.node }, shortId(overview.node)),
        ),
    ),
    h("nav.range-picker", { "aria-label": "Time range" }, links),
  );
}

/** @param {number} held */
function heldNotice(held) {
  const link = h("a", { href: listLink({ held: "true" }) }, `${plural(held, "task")} held`);
  const why = ": the code does not fit what was saved, or a log cannot be read.";
  return h("p.notice.bad", {}, icon("pause"), h("span", {}, link, why));
}

function welcome() {
  const send = h("a.button.primary", { href: sendLink() }, "Send a message");
  const advice = "Send the agent a message, or point an A2A client at this server.";
  return h("div.card", {}, emptyState("inbox", "No tasks yet", advice, send));
}

/**
 * @param {string} title
 * @param {State} state
 * @param {TaskList} latest
 * @param {TaskList} shown
 * @param {string} emptyText
 */
function taskPreview(title, state, latest, shown, emptyText) {
  const items = shown.tasks.map((task) =>
    h(
      "li",
      { ...rowProps(task), class: STATES[state].tone },
      icon(STATES[state].icon),
      h("div", {}, taskTitle(task)),
      h("span.muted.small", {}, relativeTime(task.statusAt)),
    ),
  );
  const all = h(
    "a.small",
    { href: listLink({ state }) },
    `See all ${formatCount(latest.totalSize)}`,
  );
  return card(
    title,
    h("div.row.end", {}, shown !== latest && pausedLabel(), latest.totalSize > 0 && all),
    items.length ? h("ul.task-preview", {}, items) : h("p.padded.muted", {}, emptyText),
  );
}
