// The page that shows all the tasks of a conversation as one chat, beside the conversation's state.

import * as api from "./api.js";
import { composer } from "./composer.js";
import { artifactList, earlierMessages, messageViews } from "./content.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { followEnd } from "./follow.js";
import { formatCount, plural, SECOND, shortId } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { limitedList } from "./more.js";
import { dataView } from "./parts.js";
import { extendTask } from "./pieces.js";
import { lastListLink, listLink, taskLink } from "./router.js";
import { FINISHED_STATES } from "./states.js";
import { toast } from "./toast.js";
import {
  badge,
  button,
  card,
  definitionList,
  emptyState,
  liveView,
  relativeTime,
} from "./widgets.js";

/**
 * @param {string} id any task of the conversation
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function chatPage(id, signal) {
  async function read() {
    const conversation = await api.conversation(id, signal);
    const tasks = await Promise.all(conversation.tasks.map((task) => extendTask(task, signal)));
    return { ...conversation, tasks };
  }
  const live = watch(read, signal, { pauseMs: SECOND / 2 });
  const composerView = composer(live.refresh);

  /** @param {Conversation} conversation */
  const content = (conversation) => [
    heading(id, conversation),
    h(
      "div.columns",
      {},
      card("Chat", undefined, transcript(conversation), composerView(conversation)),
      h("div.stack", {}, details(conversation), stateView(conversation)),
    ),
  ];

  function view() {
    if (!api.isNotFound(live.error)) return liveView(live, content);
    const advice = [
      "This address names the task ",
      h("code", {}, id),
      ". It may have been erased.",
    ];
    const all = h("a.button", { href: listLink() }, "Show all tasks");
    return emptyState("search", "No such task", advice, all);
  }
  return { title: () => `Conversation of ${shortId(id)}`, view };
}

/** @param {Task} task */
const isFinished = ({ status }) => FINISHED_STATES.includes(status.state);

/**
 * @param {string} id
 * @param {Conversation} conversation
 */
function heading(id, conversation) {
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
        h("a", { href: taskLink(id) }, h("code", {}, shortId(id))),
      ),
      h("h1", {}, "Conversation"),
    ),
    button("trash", "Erase conversation", { onclick: () => erase(id, conversation) }),
  );
}

/** @param {Conversation} conversation */
function transcript(conversation) {
  const { tenant, caller, contextId, tasks, totalSize } = conversation;
  const omitted = totalSize - tasks.length;
  const all = h("a", { href: listLink({ tenant, caller, contextId }) }, "List them all");
  return h(
    "div.chat",
    { afterDraw: (/** @type {HTMLElement} */ box) => followEnd(box, box.scrollHeight, "end") },
    omitted > 0 &&
      h("p.earlier-rows.muted.small", {}, `${plural(omitted, "earlier task")} left out. `, all),
    h(
      "ol",
      {},
      tasks.map((task) => exchange(task, caller)),
    ),
  );
}

/**
 * Shows what was said in one task. Artifacts have no time, so they follow the messages, and only
 * the agent's last word comes after them.
 * @param {Task} task
 * @param {string} caller
 */
function exchange(task, caller) {
  const { id, status, history = [], artifacts = [] } = task;
  const messages = messageViews(task, { caller, agent: "Agent" });
  const end = history.at(-1)?.role === "ROLE_AGENT" ? -1 : messages.length;
  return h(
    "li.stack",
    { key: id },
    earlierMessages(task),
    messages.slice(0, end),
    artifacts.length > 0 && h("div.message.from-agent.stack", {}, artifactList(task)),
    messages.slice(end),
    h(
      "div.row.muted.small",
      {},
      badge({ state: status.state, held: false }),
      h("a", { href: taskLink(id) }, "Task ", h("code", {}, shortId(id))),
      status.timestamp && relativeTime(status.timestamp),
    ),
  );
}

/** @param {Conversation} conversation */
function details({ tenant, caller, contextId, totalSize }) {
  return card(
    "Details",
    undefined,
    definitionList({
      Tenant: h("a", { href: listLink({ tenant }) }, tenant),
      Caller: h("a", { href: listLink({ tenant, caller }) }, caller),
      Context: h("p.truncate", { title: contextId }, contextId),
      Tasks: h("a", { href: listLink({ tenant, caller, contextId }) }, formatCount(totalSize)),
    }),
  );
}

/** @param {Conversation} conversation */
function stateView({ contextId, state }) {
  const entries = Object.entries(state);
  if (!entries.length) return card("State", h("span.muted.small", {}, "Nothing is saved."));
  const items = limitedList(`${contextId} state`, entries, "key", ([key, value]) =>
    h("article.artifact", { key }, h("h3", {}, h("code", {}, key)), dataView(value)),
  );
  return card(
    "State",
    h("span.muted.small", {}, plural(entries.length, "key")),
    h("div.padded.stack", {}, items),
  );
}

/**
 * @param {string} id
 * @param {Conversation} conversation
 */
function erase(id, { tasks, totalSize }) {
  const cancelNote = tasks.every(isFinished) ? "" : "Unfinished tasks are canceled first. ";
  openDialog({
    title: "Erase this conversation?",
    text: `${cancelNote}Its state and ${plural(totalSize, "task")}, with any children, are deleted for good.`,
    confirmLabel: "Erase the conversation",
    isDestructive: true,
    progress: "Erasing, once any cancel hooks have run…",
    async onConfirm(_, goTo) {
      await api.eraseConversation(id);
      toast("Erased the conversation");
      goTo(listLink(), { replace: true });
    },
  });
}
