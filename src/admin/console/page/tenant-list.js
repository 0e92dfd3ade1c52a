// The page that lists the tenants, and finds them by the start of their id.

import { filterFormProps } from "./command.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { plural, SECOND } from "./format.js";
import { watch } from "./live.js";
import { navigate, tenantLink, tenantsLink } from "./router.js";
import * as tenantApi from "./tenant-api.js";
import { createTenant } from "./tenant-form.js";
import { accessView, agentView, countLink, sourceText, stateBar } from "./tenants.js";
import { toast } from "./toast.js";
import { button, emptyState, field, forwardPager, liveView, wideTable } from "./widgets.js";

const PAGE_SIZE = 25;

/**
 * @param {URLSearchParams} query may have a `prefix` and a `page`
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function tenantListPage(query, signal) {
  const prefix = query.get("prefix") ?? "";
  const pageToken = query.get("page") ?? "";
  const read = () => tenantApi.list({ prefix, pageToken, pageSize: `${PAGE_SIZE}` }, signal);
  const live = watch(read, signal, { pauseMs: 3 * SECOND });

  /** @param {TenantList} list */
  function results({ tenants, total, nextPageToken }) {
    const columns = ["Tenant", "Agent", "Defined in", "Access", "Share of states"];
    return [
      tenants.length
        ? wideTable("Tenants", columns, ["Tasks"], tenants.map(row))
        : emptyState("search", "No tenant matches", "An id must start with exactly this text."),
      forwardPager(`${plural(total, "tenant")} in all`, pageToken, nextPageToken, (page) =>
        tenantsLink({ prefix, page }),
      ),
    ];
  }

  const form = filterFormProps((value) => navigate(tenantsLink({ prefix: value("prefix") })));
  const input = { name: "prefix", value: prefix, autocomplete: "off", autocapitalize: "none" };
  const view = () => [
    h(
      "header.heading",
      {},
      h("h1", {}, "Tenants"),
      h(
        "div.row.wrap",
        {},
        button("retry", "Reload config", { onclick: () => reload(live.refresh) }),
        button("plus", "New tenant", { onclick: createTenant }),
      ),
    ),
    h("form.filters", form, field("Id starts with", h("input", input))),
    h("div.card.results", {}, liveView(live, results)),
  ];
  return { title: () => "Tenants", view };
}

/** @param {Tenant} tenant */
const row = (tenant) =>
  h(
    "tr",
    { key: tenant.id },
    h("th", { scope: "row" }, h("a", { href: tenantLink(tenant.id) }, tenant.id)),
    h("td", {}, agentView(tenant)),
    h("td", {}, sourceText(tenant)),
    h("td", {}, accessView(tenant)),
    h("td", {}, stateBar(tenant.states)),
    h("td.number", {}, countLink(tenant)),
  );

/** @param {() => void} refresh */
function reload(refresh) {
  openDialog({
    title: "Reload the config file?",
    text:
      "The node that answers reads its file again. Other nodes do not. If the file has a mistake, " +
      "or a change that needs a restart, nothing changes.",
    confirmLabel: "Reload the file",
    async onConfirm() {
      const { tenants } = await tenantApi.reload();
      toast(`Reloaded, with ${plural(tenants, "tenant")}`);
      refresh();
    },
  });
}
