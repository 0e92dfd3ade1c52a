// The page of one tenant: its settings, its keys and how many tasks it has.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { SECOND } from "./format.js";
import { icon } from "./icons.js";
import { keysView } from "./keys.js";
import { watch } from "./live.js";
import { auditLink, sendLink, tenantsLink } from "./router.js";
import { ALL_STATES, countTasks, STATES } from "./states.js";
import * as tenantApi from "./tenant-api.js";
import { editTenant } from "./tenant-form.js";
import { accessView, agentView, countLink, sourceText } from "./tenants.js";
import { toast } from "./toast.js";
import { button, card, definitionList, emptyState, field, liveView } from "./widgets.js";

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function tenantPage(id, signal) {
  const read = async () => ({ tenant: await tenantApi.find(id, signal) });
  const live = watch(read, signal, { pauseMs: 3 * SECOND });

  /** @param {{ tenant: TenantDetail | undefined }} found */
  function content({ tenant }) {
    if (!tenant) {
      const all = h("a.button", { href: tenantsLink() }, "Show all tenants");
      return emptyState("search", "No such tenant", `This node lists no tenant “${id}”.`, all);
    }
    return [
      heading(tenant, live.refresh),
      h(
        "div.columns",
        {},
        h("div.stack", {}, settingsView(tenant), keysView(tenant, live.refresh)),
        tasksView(tenant),
      ),
    ];
  }
  return { title: () => id, view: () => liveView(live, content) };
}

/**
 * @param {TenantDetail} tenant
 * @param {() => void} refresh
 */
function heading({ id, settings, states }, refresh) {
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h("div.breadcrumbs.muted", {}, h("a", { href: tenantsLink() }, "Tenants"), icon("right")),
      h("h1", {}, id),
    ),
    h(
      "div.row.wrap",
      {},
      h("a.button", { href: sendLink({ tenant: id }) }, icon("send"), "Send a message"),
      settings && button(undefined, "Edit", { onclick: () => editTenant(id, settings, refresh) }),
      countTasks(states) > 0 &&
        button("trash", "Erase tasks", { onclick: () => eraseTasks(id, refresh) }),
      settings && button("cross", "Remove", { onclick: () => remove(id) }),
    ),
  );
}

/** @param {TenantDetail} tenant */
function settingsView(tenant) {
  const { id, source, settings, hasSigningSecret } = tenant;
  const { agent: _agent, open: _open, retention, deadline, ...others } = settings ?? {};
  return card(
    "Settings",
    h("a.small", { href: auditLink({ tenant: id }) }, "Audit log"),
    definitionList({
      Agent: agentView(tenant),
      Access: accessView(tenant),
      Source: [sourceText(tenant), source === "file" && ". Change it there, and reload."],
      Retention: retention,
      Deadline: deadline,
      Webhooks: hasSigningSecret && "Signed with its own secret",
      Other: Object.keys(others).length > 0 && h("pre", {}, JSON.stringify(others, null, 2)),
    }),
  );
}

/** @param {TenantDetail} tenant */
function tasksView(tenant) {
  const counts = ALL_STATES.map((state) => [STATES[state].label, countLink(tenant, state)]);
  const list = definitionList({ ...Object.fromEntries(counts), All: countLink(tenant) });
  return card("Tasks", undefined, h("div.counts", {}, list));
}

/**
 * @param {string} id
 * @param {() => void} refresh
 */
function eraseTasks(id, refresh) {
  openDialog({
    title: `Erase all the tasks of “${id}”?`,
    text: "The unfinished ones are canceled first. Then all are deleted for good. The tenant stays.",
    fields: field(
      "Type the tenant’s id to confirm",
      h("input", { name: "id", autocomplete: "off" }),
    ),
    confirmLabel: "Erase the tasks",
    isDestructive: true,
    progress: "Erasing…",
    async onConfirm(value) {
      if (value("id").trim() !== id) throw new Error(`Type “${id}” to erase its tasks.`);
      await tenantApi.eraseTasks(id);
      toast("Erased the tasks");
      refresh();
    },
  });
}

/** @param {string} id */
function remove(id) {
  openDialog({
    title: `Remove “${id}”?`,
    text: "Its settings and its keys are deleted for good. Its tasks must be erased first.",
    confirmLabel: "Remove the tenant",
    isDestructive: true,
    async onConfirm(_, goTo) {
      await tenantApi.removeTenant(id);
      toast("Removed the tenant");
      goTo(tenantsLink(), { replace: true });
    },
  });
}
