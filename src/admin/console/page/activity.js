// The panel that says what a task is doing and why. If the task has asked a question, the panel has
// a form for the answer. If it takes messages while it works, the panel has a form for those.

import * as api from "./api.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { draft, draftKeys, draftProps, saveDraft } from "./drafts.js";
import { dateAndTime, plural, quotedList, shortId } from "./format.js";
import { icon } from "./icons.js";
import { partsView } from "./parts.js";
import { chatLink, taskLink } from "./router.js";
import { redraw } from "./screen.js";
import { Sender } from "./sender.js";
import { FINISHED_STATES, HELD, STATES } from "./states.js";
import { toast } from "./toast.js";
import { isFailing } from "./webhooks.js";
import { badge, button, definitionList, relativeTime, submitButton } from "./widgets.js";

/** @type {Partial<Record<ActivityKind, Omit<import("./states.js").Appearance, "label">>>} */
const APPEARANCES = {
  running: { tone: "busy", icon: "play" },
  queued: { tone: "neutral", icon: "queue" },
  question: { tone: "waiting", icon: "question" },
  signal: { tone: "waiting", icon: "signal" },
  child: { tone: "busy", icon: "branch" },
  turn: { tone: "neutral", icon: "queue" },
  timer: { tone: "busy", icon: "clock" },
  agentMissing: { tone: "bad", icon: "alert" },
  heldUp: { tone: "bad", icon: "alert" },
  mismatch: HELD,
  cleaningUp: { tone: "neutral", icon: "stop" },
};

const ANSWER_WORDS = { label: "Answer", noun: "answer", verb: "Answer" };
const STEERING_WORDS = { label: "Steering message", noun: "message", verb: "Steer it" };

/** @param {() => void} refresh */
export function activityPanel(refresh) {
  const sender = new Sender();

  /**
   * The form that answers `question`, or that steers the task if there is none.
   * @param {string} id
   * @param {Message} [question]
   */
  function messageForm(id, question) {
    const questionId = question?.messageId;
    // Each question has a draft of its own, so that an answer never goes to the next question.
    const key = question ? `answer ${id} ${questionId}` : `steer ${id}`;
    const { label, noun, verb } = question ? ANSWER_WORDS : STEERING_WORDS;
    const form = formProps((_, element) => {
      const panel = element.closest("section");
      sender.send(key, id, async (message) => {
        await api.answer(id, { ...message, questionId });
        // The form of an answer is removed, so the focus moves to the panel instead of being lost.
        if (question && document.activeElement?.closest("form.answer, main:focus")) panel?.focus();
        toast(`Sent the ${noun}`);
        refresh();
      });
    });
    const placeholder = `${verb} on the caller’s behalf`;
    return h(
      "form.answer",
      { ...form, key },
      question && h("blockquote", {}, partsView(question)),
      h(
        "div.row",
        {},
        h("textarea", { ...draftProps(key), rows: 1, placeholder, "aria-label": label }),
        submitButton(`Send ${noun}`, sender),
      ),
    );
  }

  return (/** @type {TaskDetail} */ detail) => {
    const { id, activity, question, state, steering, task } = detail;
    const { kind } = activity;
    sender.lookFor(task.history ?? []);
    const appearance = APPEARANCES[kind] ?? STATES[state];
    const takesMessage = question || (steering && !FINISHED_STATES.includes(state));
    const form = takesMessage ? messageForm(id, question) : undefined;
    const unsent = draftKeys(`answer ${id} `).concat(draftKeys(`steer ${id}`));
    return h(
      "section.activity",
      { class: appearance.tone, "aria-label": "Activity", tabindex: -1 },
      h("span.icon-circle", { class: kind === "running" && "pulse" }, icon(appearance.icon)),
      h(
        "div",
        {},
        h("p.activity-text", { "aria-live": "polite" }, inLocalTime(activity)),
        statusLine(detail),
        detail.retriedAs.map(retriedAsView),
        kind === "turn" && h("a", { href: chatLink(detail.id) }, "See the earlier tasks"),
        detail.hold && holdView(detail.hold),
        [form],
        sender.errorView(),
        !sender.isBusy && unsent.map((key) => key !== form?.props.key && unsentView(key)),
      ),
    );
  };
}

/**
 * Rewrites the times that the server gives in UTC. The text of an ending may be an agent's own, so
 * it is left alone.
 * @param {TaskDetail["activity"]} activity
 */
function inLocalTime({ kind, text }) {
  if (kind === "finished" || kind === "cleaningUp") return text;
  return text.replace(/(?<=until |follow at )\d{4}-[\d-]+T[\d:.]+Z(?=\.( |$))/g, (time) =>
    Number.isNaN(Date.parse(time)) ? time : dateAndTime(time),
  );
}

/** @param {RetriedAs} retry */
function retriedAsView({ id, at, state }) {
  const name = h("code", {}, shortId(id));
  return h(
    "p.retried-as",
    { key: id },
    h(
      "span",
      {},
      "Retried as ",
      state ? h("a", { href: taskLink(id) }, name) : name,
      " ",
      relativeTime(at),
    ),
    state ? badge({ state, held: false }) : h("span.badge.neutral", {}, "Erased"),
  );
}

/**
 * Shows a draft whose form is gone, for example because its question has timed out.
 * @param {string} key
 */
function unsentView(key) {
  function discard() {
    saveDraft(key, "");
    redraw();
  }
  return h(
    "div.answer",
    { key },
    h("p.muted", {}, "You had typed this, and it was not sent."),
    h(
      "div.row",
      {},
      h("textarea", { value: draft(key), rows: 1, readonly: true, "aria-label": "Unsent draft" }),
      button(undefined, "Discard", { onclick: discard }),
    ),
  );
}

/** @param {Hold} hold */
function holdView({ since, unclaimed, unusable }) {
  return h(
    "div.hold",
    {},
    definitionList({
      "Held since": relativeTime(since),
      "Saved, but not called": quotedList(unclaimed),
      "Saved, but not usable": quotedList(unusable),
    }),
    h(
      "p",
      {},
      "Deploy code that makes the saved calls, and the task goes on by itself. " +
        "Or resume it, to go on with the code as it is.",
    ),
  );
}

/**
 * Shows what the activity's text leaves out: the agent's status message and any webhook trouble.
 * @param {TaskDetail} detail
 */
function statusLine({ activity, state, statusAt, statusText, webhooks }) {
  const showsStatusText = state === "TASK_STATE_WORKING" || state === "TASK_STATE_COMPLETED";
  const failingCount = webhooks.filter(isFailing).length;
  const skipped = webhooks.reduce((total, webhook) => total + webhook.skipped, 0);
  return h(
    "p.muted",
    {},
    "Status changed ",
    relativeTime(statusAt),
    showsStatusText && activity.kind !== "heldUp" && statusText && `: ${statusText}`,
    failingCount > 0 && [
      " · ",
      h("span.danger-text", {}, `${plural(failingCount, "webhook")} failing`),
    ],
    skipped > 0 && ` · ${plural(skipped, "webhook event")} skipped`,
  );
}
