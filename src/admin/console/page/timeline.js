// The card that draws a task's steps, attempts, waits and webhook deliveries as bars along a time
// axis.

import { listPath } from "./api.js";
import { h } from "./dom.js";
import { timelineRows } from "./entries.js";
import { followEnd, isBeingRead } from "./follow.js";
import { dateAndTime, formatDuration, plural, shortId } from "./format.js";
import { icon } from "./icons.js";
import { want } from "./pieces.js";
import { retry } from "./retry.js";
import { taskLink } from "./router.js";
import { compressedScale } from "./scale.js";
import { redraw } from "./screen.js";
import { serverNow } from "./server.js";
import { button, card, definitionList } from "./widgets.js";

/** @import { TimelineRow } from "./entries.js" */
/** @typedef {ReturnType<typeof compressedScale> & { start: number, end: number }} Scale */

const ROWS_PER_BATCH = 200;

export function isTimelineBeingRead() {
  const box = document.querySelector(".timeline");
  return box !== null && isBeingRead(box);
}

export function timelinePanel() {
  let limit = ROWS_PER_BATCH;
  let onlyErrors = false;
  /** @type {Set<string>} */
  const opened = new Set();

  /** @type {TimelineRow[]} */
  let shownRows = [];

  /**
   * Returns the last rows, up to the limit. While the user is reading earlier rows, those stay too.
   * @param {TimelineRow[]} rows
   */
  function visibleRows(rows) {
    const kept = isTimelineBeingRead()
      ? rows.findIndex(({ key }) => key === shownRows[0]?.key)
      : -1;
    shownRows = rows.slice(-Math.max(limit, kept < 0 ? 0 : rows.length - kept));
    return shownRows;
  }

  /** @param {() => void} change */
  const andRedraw = (change) => () => {
    change();
    redraw();
  };

  /**
   * @param {TimelineRow} row
   * @param {Scale} scale
   * @param {TaskDetail} detail
   */
  function rowView(row, scale, detail) {
    const { key } = row;
    /** @param {MouseEvent & { currentTarget: Element }} event */
    function toggle({ currentTarget }) {
      if (!opened.delete(key)) opened.add(key);
      redraw();
      queueMicrotask(() => currentTarget.parentElement?.scrollIntoView({ block: "nearest" }));
    }
    const line = { type: "button", "aria-expanded": String(opened.has(key)), onclick: toggle };
    return h(
      "li",
      { key, class: `${row.tone} ${row.shape}` },
      h("button.line", line, rowSummary(row, scale)),
      opened.has(key)
        ? rowDetails(row, detail)
        : row.error && h("p.row-error.truncate", {}, row.error),
    );
  }

  return (/** @type {TaskDetail} */ detail) => {
    const all = timelineRows(detail);
    const errors = all.filter(({ error }) => error);
    const matching = onlyErrors ? errors : all;
    const shown = visibleRows(matching);
    const scale = scaleOf(onlyErrors ? all : shown);
    const origin = Date.parse(detail.createdAt ?? detail.statusAt);

    const filter =
      (errors.length > 0 || onlyErrors) &&
      button("alert", plural(errors.length, "error"), {
        class: "compact",
        title: "Show only the errors",
        "aria-pressed": String(onlyErrors),
        onclick: andRedraw(() => (onlyErrors = !onlyErrors)),
      });
    const left = matching.length - shown.length + detail.timelineOmitted;
    function showEarlier() {
      limit = shown.length + ROWS_PER_BATCH;
      want(listPath(detail.id, "timeline"), detail.timeline.length + ROWS_PER_BATCH);
    }
    const earlier =
      left > 0 &&
      button("plus", `Show earlier (${plural(left, "row")} left)`, {
        class: "compact",
        onclick: andRedraw(showEarlier),
      });
    return card(
      "Timeline",
      filter,
      axis(scale, origin),
      h(
        "div.timeline",
        { afterDraw: (/** @type {HTMLElement} */ box) => followEnd(box, shown.at(-1)?.key, "end") },
        earlier && h("p.earlier-rows.muted.small", {}, earlier),
        h(
          "div.rows",
          {},
          h(
            "div.idle-gaps",
            {},
            h(
              "div.track",
              {},
              scale.idleGaps.map((gap) => idleGapView(gap, scale)),
            ),
          ),
          h(
            "ol",
            {},
            shown.map((row) => rowView(row, scale, detail)),
          ),
        ),
      ),
    );
  };
}

/**
 * @param {TimelineRow[]} shown
 * @returns {Scale}
 */
function scaleOf(shown) {
  const present = serverNow();
  const spans = shown.map(({ shape, start, end = Math.max(start, present) }) => {
    return { shape, start, end };
  });
  const start = spans[0]?.start ?? present;
  const end = Math.max(start, ...spans.map(({ end }) => end));
  const busy = spans.map((span) => (span.shape === "wait" ? { ...span, end: span.start } : span));
  return { ...compressedScale(busy, start, end), start, end };
}

/**
 * @param {number} from
 * @param {number} to
 * @param {Scale} scale
 */
function positionStyle(from, to, { positionOf }) {
  const [left, right] = [positionOf(from), positionOf(to)];
  return { left: `${(100 * left).toFixed(2)}%`, width: `${(100 * (right - left)).toFixed(2)}%` };
}

/**
 * @param {Scale["idleGaps"][number]} gap
 * @param {Scale} scale
 */
const idleGapView = ({ from, ms }, scale) =>
  h("i", { style: positionStyle(from, from + ms, scale) });

/**
 * @param {Scale} scale
 * @param {number} origin when the task was created
 */
function axis({ start, end, idleGaps }, origin) {
  return h(
    "div.axis.muted.small",
    {},
    h("span", {}, "What happened"),
    h(
      "span.axis-range",
      {},
      h("span.axis-start", {}, formatDuration(start - origin)),
      idleGaps.length > 0 && h("span.idle-legend", {}, h("i"), "idle time, shortened"),
      h("span", {}, formatDuration(end - origin)),
    ),
    h("span.duration", {}, "Took"),
  );
}

/**
 * @param {TimelineRow} row
 * @param {Scale} scale
 */
function rowSummary({ shape, name, note, start, end, ...appearance }, scale) {
  const until = end ?? scale.end;
  const bar = h("i", {
    class: end === undefined && "open",
    style: positionStyle(start, until, scale),
  });
  return [
    h(
      "span.name",
      {},
      icon(appearance.icon),
      h("span.truncate", {}, h("b", {}, name), note && h("span.muted", {}, ` ${note}`)),
    ),
    h("span.track", {}, bar),
    h("span.duration", {}, shape !== "instant" && formatDuration(until - start)),
  ];
}

/**
 * @param {TimelineRow} row
 * @param {TaskDetail} detail
 */
function rowDetails({ shape, start, end, error, step, child, facts }, detail) {
  const canRetry = step !== undefined && detail.state === "TASK_STATE_FAILED";
  const retryProps = { class: "compact", onclick: () => retry(detail, step) };
  return definitionList({
    ...facts,
    Child: child && h("a", { href: taskLink(child) }, h("code", {}, shortId(child))),
    Error: error && h("span.danger-text", {}, error),
    [shape === "instant" ? "At" : "Started"]: dateAndTime(start),
    Ended: shape !== "instant" && end !== undefined && dateAndTime(end),
    Action: canRetry && button("retry", "Retry from this step", retryProps),
  });
}
