// The page of one task, which updates as the task runs. It shows what the task is doing, and below
// that its history.

import { actionsView } from "./actions.js";
import { activityPanel } from "./activity.js";
import { isNotFound } from "./api.js";
import { listen } from "./changes.js";
import { childrenPanel } from "./children.js";
import { artifactsView, conversationView } from "./content.js";
import { h } from "./dom.js";
import { formatBytes, formatCount, formatDuration, shortId, taskTitleText } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { dataView } from "./parts.js";
import { detailReader } from "./pieces.js";
import { lastListLink, listLink, taskLink } from "./router.js";
import { FINISHED_STATES } from "./states.js";
import { isTimelineBeingRead, timelinePanel } from "./timeline.js";
import { webhooksView } from "./webhooks.js";
import {
  badge,
  card,
  copyButton,
  definitionList,
  emptyState,
  liveView,
  relativeTime,
} from "./widgets.js";

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function taskPage(id, signal) {
  const readDetail = detailReader(id, isTimelineBeingRead, signal);
  let followsRetries = false;
  async function read() {
    const detail = await readDetail();
    // The page shows the state of each retry, so it then has to hear of other tasks too.
    if (detail.retriedAs.length > 0 && !followsRetries) {
      followsRetries = true;
      listen({ task: undefined, hear() {} }, signal);
    }
    return detail;
  }
  const live = watch(read, signal, { task: id, pauseMs: 0 });
  const activityView = activityPanel(live.refresh);
  const timelineView = timelinePanel();
  const childrenView = childrenPanel(signal);

  /** @param {TaskDetail} detail */
  const content = (detail) => [
    heading(detail, live.refresh),
    activityView(detail),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        detail.unreadable
          ? unreadableView()
          : [
              timelineView(detail),
              childrenView(detail),
              artifactsView(detail),
              conversationView(detail),
            ],
      ),
      h("div.stack", {}, details(detail), webhooksView(detail, live.refresh), metadata(detail)),
    ),
  ];

  function view() {
    if (!isNotFound(live.error)) return liveView(live, content);
    const causes = ". It may have been erased, or this may not be the whole id.";
    const advice = ["No task has the id ", h("code", {}, id), causes];
    const all = h("a.button", { href: listLink() }, "Show all tasks");
    return emptyState("search", "No such task", advice, all);
  }
  return { title: () => `Task ${shortId(id)}`, view };
}

function unreadableView() {
  const advice =
    "The log is left as it is, and other tasks go on. " +
    "Repair the record or upgrade the server, and then restart it.";
  return h(
    "div.card",
    {},
    emptyState("alert", "Its timeline and messages cannot be shown", advice),
  );
}

/**
 * @param {TaskDetail} detail
 * @param {() => void} refresh
 */
function heading(detail, refresh) {
  const { id, parentId, preview } = detail;
  return h(
    "header.heading.task",
    {},
    h(
      "div",
      {},
      h(
        "div.breadcrumbs.muted",
        {},
        h("a", { href: lastListLink() }, "Tasks"),
        icon("right"),
        parentId && [h("a", { href: taskLink(parentId) }, "Parent"), icon("right")],
        h("code.truncate", {}, id),
        copyButton("id", id),
      ),
      h("div.row", {}, h("h1.truncate", { title: preview }, taskTitleText(detail)), badge(detail)),
    ),
    actionsView(detail, refresh),
  );
}

/** @param {TaskDetail} detail */
function details(detail) {
  const { tenant, caller, contextId, retryOf, createdAt, statusAt, dueAt, deadlineAt } = detail;
  const { agentVersion, version = agentVersion } = detail;
  const isFinished = FINISHED_STATES.includes(detail.state);
  return card(
    "Details",
    undefined,
    definitionList({
      Tenant: h("a", { href: listLink({ tenant }) }, tenant),
      Caller: h("a", { href: listLink({ tenant, caller }) }, caller),
      Agent: [detail.agent, " ", h("span.muted", {}, version)],
      "Began on": version !== agentVersion && agentVersion,
      Context: h(
        "a.truncate",
        { href: listLink({ tenant, contextId }), title: contextId },
        contextId,
      ),
      Turn: detail.turn !== undefined && formatCount(detail.turn),
      "Retry of": retryOf && h("a", { href: taskLink(retryOf) }, h("code", {}, shortId(retryOf))),
      Created: createdAt && relativeTime(createdAt),
      Took: isFinished && createdAt && formatDuration(Date.parse(statusAt) - Date.parse(createdAt)),
      [detail.held ? "Next try" : "Due"]: dueAt && relativeTime(dueAt),
      Deadline: !isFinished && deadlineAt && relativeTime(deadlineAt),
      Node: detail.node && h("code", { title: detail.node }, shortId(detail.node)),
      Crashes: detail.crashes > 0 && formatCount(detail.crashes),
      Stored: formatBytes(detail.bytes),
    }),
  );
}

/** @param {TaskDetail} detail */
function metadata({ task: { metadata, metadataCut } }) {
  if (!metadata && !metadataCut) return undefined;
  return card("Metadata", undefined, h("div.padded.part", {}, dataView(metadata, metadataCut)));
}
