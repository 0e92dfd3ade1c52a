// The dialogs that create a tenant in the database, and change its settings.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { tenantLink } from "./router.js";
import * as tenantApi from "./tenant-api.js";
import { failureToast, toast } from "./toast.js";
import { field, select } from "./widgets.js";

export async function createTenant() {
  const agents = await readAgents();
  if (!agents) return;
  const input = { name: "id", required: true, autocomplete: "off", autocapitalize: "none" };
  openDialog({
    title: "New tenant",
    text: "It is stored in the database, and every node serves it within seconds.",
    fields: [field("Id", h("input", input)), settingsFields({ agent: agents[0] ?? "" }, agents)],
    confirmLabel: "Create the tenant",
    async onConfirm(value, goTo) {
      const id = value("id").trim();
      const settings = readSettings(value);
      // Saving would replace the settings of a tenant that has this id.
      if (await tenantApi.exists(id)) throw new Error(`There is already a tenant “${id}”.`);
      await tenantApi.save(id, settings);
      toast("Created the tenant");
      goTo(tenantLink(id));
    },
  });
}

/**
 * @param {string} id
 * @param {TenantSettings} settings
 * @param {() => void} refresh
 */
export async function editTenant(id, settings, refresh) {
  const agents = await readAgents();
  if (!agents) return;
  openDialog({
    title: `Edit “${id}”`,
    text: "Its keys and its signing secret stay. Finished tasks older than the retention are erased.",
    fields: settingsFields(settings, agents),
    confirmLabel: "Save the settings",
    async onConfirm(value) {
      await tenantApi.save(id, readSettings(value));
      toast("Saved the settings");
      refresh();
    },
  });
}

/** Returns the agents that a tenant may have, or says why they cannot be read. */
const readAgents = () =>
  tenantApi.list({ pageSize: "1" }).then(
    ({ agents }) => agents,
    (error) => failureToast(error.message),
  );

/**
 * @param {TenantSettings} settings
 * @param {string[]} agents
 */
function settingsFields({ agent, open, retention, deadline, ...others }, agents) {
  /** @type {[string, string][]} */
  const options = agents.map((key) => [key, key]);
  if (agent && !agents.includes(agent)) options.unshift([agent, `${agent} (not on this node)`]);
  /** @type {(name: string, value: string | undefined, example: string) => import("./dom.js").View} */
  const duration = (name, value, example) =>
    h("input", { name, value, placeholder: `Such as ${example}`, autocomplete: "off" });
  const json = {
    name: "others",
    value: Object.keys(others).length ? JSON.stringify(others, null, 2) : "",
    placeholder: '{"limits": {"requests_per_second": 50}}',
    rows: 6,
    spellcheck: "false",
  };
  return [
    field("Agent", select({ name: "agent", value: agent }, options)),
    h(
      "div.fields",
      {},
      field("Retention", duration("retention", retention, "30d")),
      field("Deadline", duration("deadline", deadline, "1h")),
    ),
    field("Other settings, as JSON", h("textarea.code", json)),
    h(
      "label.row",
      {},
      h("input", { type: "checkbox", name: "open", checked: open === true }),
      "Open to everyone, with no key",
    ),
  ];
}

/**
 * @param {(name: string) => string} value
 * @returns {TenantSettings}
 */
function readSettings(value) {
  const others = parseObject(value("others").trim() || "{}");
  const fields = {
    agent: value("agent"),
    retention: value("retention").trim() || undefined,
    deadline: value("deadline").trim() || undefined,
    open: Boolean(value("open")) || undefined,
  };
  const repeated = Object.keys(fields).find((name) => name in others);
  if (repeated) throw new Error(`Set “${repeated}” in its own field, and not in the JSON.`);
  return { ...fields, ...others };
}

/** @param {string} text */
function parseObject(text) {
  try {
    const parsed = JSON.parse(text);
    if (parsed?.constructor === Object) return parsed;
  } catch {
    // The error below covers this too.
  }
  throw new Error("The other settings must be a JSON object.");
}
