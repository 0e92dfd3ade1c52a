// The page that sends a message to a tenant's agent.

import * as api from "./api.js";
import { chooser, tenantChooser } from "./chooser.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { draft, draftProps, saveDraft } from "./drafts.js";
import { focusOnce } from "./focus.js";
import { SECOND } from "./format.js";
import { callerOf } from "./keys.js";
import { watch } from "./live.js";
import { partsView } from "./parts.js";
import { navigate, sendLink, taskLink } from "./router.js";
import { redraw } from "./screen.js";
import { Sender } from "./sender.js";
import * as tenantApi from "./tenant-api.js";
import { card, field, liveView, submitButton, warning } from "./widgets.js";

const DRAFT_KEY = "new message";

/**
 * @param {URLSearchParams} query may name the `tenant`, the `caller` and the `contextId`
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function sendPage(query, signal) {
  const sender = new Sender();
  /** @type {Record<string, string | undefined>} */
  const chosen = Object.fromEntries(query);
  /** @type {Message | undefined} */
  let reply;

  async function read() {
    // Once a tenant has been shown as chosen, only the user chooses another.
    if (chosen.tenant === undefined) choose("tenant", await defaultTenant(signal));
    const id = chosen.tenant;
    return { id, tenant: id ? await tenantApi.find(id, signal) : undefined };
  }
  const live = watch(read, signal, { pauseMs: 10 * SECOND });

  const form = formProps((value) => {
    const tenant = value("tenant").trim();
    const caller = value("caller").trim() || undefined;
    const contextId = value("contextId").trim() || undefined;
    sender.send(DRAFT_KEY, [tenant, caller, contextId], async (message) => {
      reply = undefined;
      const sent = await api.send(tenant, { ...message, caller, contextId });
      reply = sent.message;
      if (sent.task && !signal.aborted) navigate(taskLink(sent.task.id));
    });
  });

  /**
   * Keeps a choice in the address, so that it outlasts a reload, a sign-in and the Back button.
   * @param {string} name
   * @param {string} value
   */
  function choose(name, value) {
    if (signal.aborted) return;
    chosen[name] = value;
    history.replaceState(history.state, "", sendLink(chosen));
    redraw();
  }

  /** @param {string} name */
  const inputProps = (name) => ({
    name,
    value: chosen[name],
    autocomplete: "off",
    onchange(/** @type {{ target: HTMLInputElement }} */ { target }) {
      choose(name, target.value.trim());
      if (name === "tenant") live.refresh();
    },
  });

  /** @param {{ id: string | undefined, tenant: TenantDetail | undefined }} found */
  function messageForm({ id, tenant }) {
    const isUnknown = id && id === chosen.tenant && !tenant;
    /** @type {[string, string][]} */
    const callers = [...new Set(tenant?.keys.map(callerOf))].map((caller) => [caller, caller]);
    const text = { ...draftProps(DRAFT_KEY), id: "text", rows: 7, afterDraw: focusOnce };
    const fields = h(
      "form.card.padded.stack",
      form,
      h(
        "div.fields",
        {},
        field("Tenant", tenantChooser({ ...inputProps("tenant"), required: true })),
        field("Caller", chooser({ ...inputProps("caller"), placeholder: "Optional" }, callers)),
        field(
          "Context",
          h("input", { ...inputProps("contextId"), placeholder: "A new conversation" }),
        ),
      ),
      isUnknown && warning(`This node lists no tenant “${id}”.`),
      field("Message", h("textarea", text)),
      sender.errorView(),
      h("div.row.end", {}, h("span.muted.small", {}, "Ctrl+Enter"), submitButton("Send", sender)),
    );
    const directReplyNote = h("span.muted", {}, "The agent answered without starting a task");
    const answer = reply && card("Reply", directReplyNote, h("div.padded", {}, partsView(reply)));
    return h(
      "div.columns",
      {},
      h("div.stack", {}, fields, h("div", { "aria-live": "polite" }, answer)),
      tenant && examples(tenant),
    );
  }

  const heading = h(
    "header.heading",
    {},
    h("div", {}, h("h1", {}, "New message"), h("p.muted", {}, "Start a task, and watch it run.")),
  );
  return { title: () => "New message", view: () => [heading, liveView(live, messageForm)] };
}

/** @param {AbortSignal} signal */
async function defaultTenant(signal) {
  if (await tenantApi.exists("default", signal)) return "default";
  return (await tenantApi.list({ pageSize: "1" }, signal)).tenants[0]?.id ?? "";
}

/** @param {Tenant} tenant */
function examples({ skills }) {
  const all = skills.flatMap(({ examples = [] }) => examples);
  const items = skills.flatMap(({ description, examples = [] }) =>
    examples.map((example) =>
      h(
        "button.example",
        { type: "button", onclick: () => addExample(example, all) },
        h("strong", {}, example),
        h("span.muted.small", {}, withCode(description ?? "")),
      ),
    ),
  );
  const none = h("p.padded.muted", {}, "This agent’s card has no examples in its skills.");
  return card("Examples", undefined, items.length ? items : none);
}

/**
 * Shows text between backticks as code, because skill descriptions often use them.
 * @param {string} text
 */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));

/**
 * Puts an example in the box. It replaces another example, but goes below anything that was typed.
 * @param {string} example
 * @param {string[]} all
 */
function addExample(example, all) {
  const typed = draft(DRAFT_KEY);
  saveDraft(DRAFT_KEY, !typed.trim() || all.includes(typed) ? example : `${typed}\n${example}`);
  redraw();
  document.getElementById("text")?.focus();
}
