// The page that sends a message to a tenant's agent.

import * as api from "./api.js";
import { Command, submits } from "./command.js";
import { h } from "./dom.js";
import { focusAtFirst } from "./focus.js";
import { MINUTE } from "./format.js";
import { partsView } from "./parts.js";
import { poll } from "./poll.js";
import { go, taskLink } from "./router.js";
import { redraw } from "./screen.js";
import { readServer } from "./server.js";
import { card, empty, field, loaded, select, submitButton } from "./widgets.js";

/**
 * @param {URLSearchParams} query may name the `tenant`, the `caller` and the `contextId`
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function sendPage(query, signal) {
  const overview = poll(
    () => readServer(signal),
    () => MINUTE,
    signal,
  );
  const command = new Command();
  let chosen = query.get("tenant") ?? "default";
  /** @type {Message | undefined} */
  let reply;
  let last = { request: "", messageId: "" };

  const form = submits((value) =>
    command.run(async () => {
      const message = {
        text: value("text"),
        caller: value("caller").trim() || undefined,
        contextId: value("contextId").trim() || undefined,
      };
      // Sent again after a lost answer, the message keeps its id, and so starts no second task.
      const request = JSON.stringify([value("tenant"), message]);
      if (request !== last.request) last = { request, messageId: randomId() };
      reply = undefined;
      const sent = await api.send(value("tenant"), { ...message, messageId: last.messageId });
      last.request = "";
      reply = sent.message;
      if (sent.task && !signal.aborted) go(taskLink(sent.task.id));
    }),
  );

  /** @param {Event & { target: HTMLSelectElement }} event */
  function onchange(event) {
    chosen = event.target.value;
    redraw();
  }

  /** @param {Overview} overview */
  function composer({ tenants }) {
    const served = tenants.filter(({ agent }) => agent);
    const tenant = served.find(({ id }) => id === chosen) ?? served[0];
    if (!tenant) return empty("inbox", "No agent to send to", "This node serves no tenant.");
    const options = served.map(
      ({ id, agent }) => /** @type {[string, string]} */ ([id, `${id} (${agent})`]),
    );
    /** @type {(name: string, placeholder: string) => import("./dom.js").View} */
    const optional = (name, placeholder) =>
      h("input", { name, placeholder, value: query.get(name), autocomplete: "off" });
    const text = { id: "text", name: "text", rows: 7, required: true, drawn: focusAtFirst };
    const fields = h(
      "form.card.padded.stack",
      form,
      h(
        "div.fields",
        {},
        field("Tenant", select({ name: "tenant", value: tenant.id, onchange }, options)),
        field("Caller", optional("caller", "Optional")),
        field("Context", optional("contextId", "A new conversation")),
      ),
      field("Message", h("textarea", text)),
      command.errorView(),
      h("div.row.end", {}, h("span.muted.small", {}, "Ctrl+Enter"), submitButton("Send", command)),
    );
    const direct = h("span.muted", {}, "The agent answered without starting a task");
    const answer = reply && card("Reply", direct, h("div.padded", {}, partsView(reply.parts)));
    return h(
      "div.columns",
      {},
      h("div.stack", {}, fields, h("div", { "aria-live": "polite" }, answer)),
      examples(tenant),
    );
  }

  const heading = h(
    "header.heading",
    {},
    h("div", {}, h("h1", {}, "New message"), h("p.muted", {}, "Start a task, and watch it run.")),
  );
  return { title: () => "New message", view: () => [heading, loaded(overview, composer)] };
}

/** @param {Tenant} tenant */
function examples({ skills = [] }) {
  const items = skills.flatMap(({ description, examples = [] }) =>
    examples.map((example) =>
      h(
        "button.example",
        { type: "button", onclick: () => fill(example) },
        h("strong", {}, example),
        h("span.muted.small", {}, withCode(description ?? "")),
      ),
    ),
  );
  const none = h("p.padded.muted", {}, "This agent’s card has no examples in its skills.");
  return card("Examples", undefined, items.length ? items : none);
}

/**
 * Descriptions often quote with backticks.
 * @param {string} text
 */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));

/** @param {string} example */
function fill(example) {
  const box = /** @type {HTMLTextAreaElement} */ (document.getElementById("text"));
  box.value = example;
  box.focus();
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
function randomId() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}
