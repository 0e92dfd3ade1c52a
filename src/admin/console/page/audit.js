// The page that lists what operators have done, newest first.

import * as api from "./api.js";
import { tenantChooser } from "./chooser.js";
import { filterFormProps } from "./command.js";
import { h } from "./dom.js";
import { dateAndTime, shortId } from "./format.js";
import { watch } from "./live.js";
import { auditLink, navigate, taskLink } from "./router.js";
import { emptyState, field, forwardPager, liveView, wideTable } from "./widgets.js";

const PAGE_SIZE = 50;

const ACTIONS = new Map([
  ["DELETE /admin/tasks/{id}", "Erase a task"],
  ["DELETE /admin/tasks/{id}/conversation", "Erase a conversation"],
  ["DELETE /admin/tenants/{id}", "Erase a tenant’s tasks"],
  ["DELETE /admin/tenants/{id}/keys/{key}", "Revoke a key"],
  ["DELETE /admin/tenants/{id}/settings", "Remove a tenant"],
  ["POST /admin/bulk/{action}", "Command many tasks"],
  ["POST /admin/reload", "Reload the config"],
  ["POST /admin/reseal", "Encrypt the secrets again"],
  ["POST /admin/schedules/{name}/{action}", "Command a schedule"],
  ["POST /admin/tasks/{id}/answer", "Answer a task"],
  ["POST /admin/tasks/{id}/cancel", "Cancel a task"],
  ["POST /admin/tasks/{id}/resume", "Resume a task"],
  ["POST /admin/tasks/{id}/retry", "Retry a task"],
  ["POST /admin/tasks/{id}/signal", "Signal a task"],
  ["POST /admin/tasks/{id}/webhooks/{config}/redeliver", "Redeliver a webhook"],
  ["POST /admin/tenants/{id}/keys", "Create a key"],
  ["POST /admin/tenants/{id}/messages", "Send a message"],
  ["POST /admin/versions/move", "Move a version’s tasks on"],
  ["PUT /admin/tenants/{id}", "Save a tenant"],
  ["SIGHUP", "Reload the config, by SIGHUP"],
]);

const OUTCOMES = {
  done: { label: "Done", tone: "good" },
  refused: { label: "Refused", tone: "waiting" },
  failed: { label: "Failed", tone: "bad" },
  unknown: { label: "Unknown", tone: "neutral" },
};

/**
 * @param {URLSearchParams} query may have a `tenant`, a `task` and a `page`
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function auditPage(query, signal) {
  const filters = { tenant: query.get("tenant") ?? "", task: query.get("task") ?? "" };
  const pageToken = query.get("page") ?? "";
  const read = () => api.audit({ ...filters, pageToken, pageSize: `${PAGE_SIZE}` }, signal);
  const live = watch(read, signal);

  /** @param {AuditPage} page */
  function results({ entries, nextPageToken }) {
    const columns = ["Action", "Outcome", "Tenant", "Task", "When", "From"];
    const advice =
      filters.tenant || filters.task
        ? "A tenant or a task’s id must match in full."
        : "Each command of an operator will be listed here.";
    return [
      entries.length
        ? wideTable("Entries", columns, [], entries.map(row))
        : emptyState("inbox", "No entries", advice),
      (pageToken || nextPageToken) &&
        forwardPager("Newest first", pageToken, nextPageToken, (page) =>
          auditLink({ ...filters, page }),
        ),
    ];
  }

  const form = filterFormProps((value) =>
    navigate(auditLink({ tenant: value("tenant"), task: value("task") })),
  );
  const task = { name: "task", value: filters.task, placeholder: "Any", autocomplete: "off" };
  const purpose = h("p.muted", {}, "What operators have changed, sent, retried and erased.");
  const view = () => [
    h("header.heading", {}, h("div", {}, h("h1", {}, "Audit log"), purpose)),
    h(
      "form.filters",
      form,
      field("Tenant", tenantChooser({ value: filters.tenant, placeholder: "All tenants" })),
      field("Task id", h("input", task)),
    ),
    h("div.card.results", {}, liveView(live, results)),
  ];
  return { title: () => "Audit log", view };
}

/** @param {AuditEntry} entry */
function row({ id, at, action, tenant, task, peer, outcome, status, detail }) {
  const { label, tone } = OUTCOMES[outcome];
  return h(
    "tr",
    { key: id },
    h(
      "th",
      { scope: "row", title: action },
      ACTIONS.get(action) ?? action,
      detail && h("div.detail.muted.small", {}, detail),
    ),
    h("td", {}, h("span.badge", { class: tone, title: status && `HTTP ${status}` }, label)),
    h("td", {}, tenant && h("a", { href: auditLink({ tenant }) }, tenant)),
    h("td", {}, task && h("a", { href: taskLink(task) }, h("code", {}, shortId(task)))),
    h("td.muted", {}, h("time", { datetime: at }, dateAndTime(at))),
    h("td.muted", {}, peer),
  );
}
