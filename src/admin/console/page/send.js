// The page that sends a message to a tenant's agent.

import * as api from "./api.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { draft, draftProps, saveDraft } from "./drafts.js";
import { focusOnce } from "./focus.js";
import { SECOND } from "./format.js";
import { watch } from "./live.js";
import { partsView } from "./parts.js";
import { navigate, sendLink, taskLink } from "./router.js";
import { redraw } from "./screen.js";
import { Sender } from "./sender.js";
import { readOverview } from "./server.js";
import { card, emptyState, field, liveView, select, submitButton, warning } from "./widgets.js";

const DRAFT_KEY = "new message";

/**
 * @param {URLSearchParams} query may name the `tenant`, the `caller` and the `contextId`
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function sendPage(query, signal) {
  const overview = watch(() => readOverview(signal), signal, { pauseMs: 10 * SECOND });
  const sender = new Sender();
  /** @type {Record<string, string | undefined>} */
  const chosen = Object.fromEntries(query);
  /** @type {Message | undefined} */
  let reply;

  const form = formProps((value) => {
    const tenant = value("tenant");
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
   * @param {Event & { target: HTMLInputElement }} event
   */
  function onchange({ target }) {
    if (signal.aborted) return;
    chosen[target.name] = target.value;
    history.replaceState(history.state, "", sendLink(chosen));
    redraw();
  }

  /** @param {Overview} overview */
  function messageForm({ tenants }) {
    const served = tenants.filter(({ agent }) => agent);
    // Once a tenant has been shown as chosen, only the user chooses another.
    chosen.tenant ||= (served.find(({ id }) => id === "default") ?? served[0])?.id;
    const tenantId = chosen.tenant;
    if (!tenantId) return emptyState("inbox", "No agent to send to", "This node serves no tenant.");
    const tenant = served.find(({ id }) => id === tenantId);
    /** @type {[string, string][]} */
    const options = served.map(({ id, agent }) => [id, `${id} (${agent})`]);
    if (!tenant) options.unshift([tenantId, `${tenantId} (not served)`]);
    /** @type {(name: string, placeholder: string) => import("./dom.js").View} */
    const optional = (name, placeholder) =>
      h("input", { name, placeholder, value: chosen[name], onchange, autocomplete: "off" });
    const text = { ...draftProps(DRAFT_KEY), id: "text", rows: 7, afterDraw: focusOnce };
    const fields = h(
      "form.card.padded.stack",
      form,
      h(
        "div.fields",
        {},
        field("Tenant", select({ name: "tenant", value: tenantId, onchange }, options)),
        field("Caller", optional("caller", "Optional")),
        field("Context", optional("contextId", "A new conversation")),
      ),
      !tenant && warning(`This node does not serve the tenant “${tenantId}”.`),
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
  return { title: () => "New message", view: () => [heading, liveView(overview, messageForm)] };
}

/** @param {Tenant} tenant */
function examples({ skills = [] }) {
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
