// Converts a task's timeline items and webhook attempts into the timeline's rows, sorted by start.

import { configName, dateAndTime } from "./format.js";
import { ALL_STATES, HELD, STATES } from "./states.js";

/**
 * @typedef {object} TimelineRow
 * @property {string} key
 * @property {"work" | "wait" | "instant"} shape
 * @property {import("./icons.js").Icon} icon
 * @property {import("./states.js").Tone} tone
 * @property {string} name
 * @property {string} [step] the name of the step that this is an attempt at
 * @property {string} [child] the id of the child that this is about
 * @property {string} [note] goes after the name
 * @property {number} start
 * @property {number} [end] absent while it lasts
 * @property {string} [error]
 * @property {Record<string, string | undefined>} [facts] shown when the row is opened
 */

/** @type {Record<string, Pick<TimelineRow, "icon" | "tone">>} */
const STEP_APPEARANCES = {
  running: { icon: "play", tone: "busy" },
  succeeded: { icon: "check", tone: "good" },
  succeededLate: { icon: "check", tone: "unusual" },
  failed: { icon: "cross", tone: "bad" },
  retried: { icon: "retry", tone: "bad" },
  interrupted: { icon: "stop", tone: "unusual" },
  carried: { icon: "check", tone: "neutral" },
};

const WAIT_LABELS = /** @type {const} */ ({
  question: { icon: "question", note: "waiting for an answer" },
  signal: { icon: "signal", note: "waiting for the signal" },
  timer: { icon: "clock", note: "sleeping" },
  backoff: { icon: "clock", note: "waiting to try again" },
  child: { icon: "branch", note: "waiting for the child" },
});

const CALL_LABELS = /** @type {const} */ ({
  state: { icon: "state", note: "conversation state" },
  messages: { icon: "message", note: "steering messages" },
  child: { icon: "branch", note: "start of a child" },
});

const HOLD_NOTES = {
  open: "waiting for a fix",
  released: "until the code fitted again",
  resumed: "until an operator resumed it",
  replaced: "until the reason changed",
  abandoned: "until the task ended",
};

/**
 * @param {TaskDetail} detail
 * @returns {TimelineRow[]}
 */
export function timelineRows({ timeline, webhooks }) {
  const items = timeline.map((item) => {
    const start = Date.parse(item.startedAt);
    const end = item.endedAt ? Date.parse(item.endedAt) : undefined;
    const key = "occurrence" in item ? callKey(item) : `${item.kind} ${item.startedAt}`;
    return { key, start, end, ...describe(item, start) };
  });
  const deliveries = webhooks.flatMap((webhook) =>
    webhook.attempts.map((attempt) => deliveryRow(webhook, attempt)),
  );
  return withUniqueKeys([...items, ...deliveries].sort((a, b) => a.start - b.start));
}

/** @param {Extract<TimelineItem, { occurrence: number }>} item */
const callKey = (item) => `${item.kind} ${item.name} ${item.occurrence}`;

/**
 * Makes every key unique by numbering those that repeat, such as the keys of one step's attempts.
 * @param {TimelineRow[]} list
 */
function withUniqueKeys(list) {
  const seen = new Map();
  return list.map((row) => {
    seen.set(row.key, (seen.get(row.key) ?? 0) + 1);
    return { ...row, key: `${row.key} ${seen.get(row.key)}` };
  });
}

/**
 * @param {TimelineItem} item
 * @param {number} start
 * @returns {Omit<TimelineRow, "key" | "start">}
 */
function describe(item, start) {
  const instant = /** @type {const} */ ({ shape: "instant", end: start });
  switch (item.kind) {
    case "step": {
      const { name, occurrence, attempt, outcome, error, result } = item;
      const note = [
        occurrence > 0 && `#${occurrence + 1}`,
        (attempt > 1 || outcome === "retried") && `attempt ${attempt}`,
        outcome === "interrupted" && "interrupted",
        outcome === "carried" && "carried over",
        outcome === "succeededLate" && "finished after the task had ended",
      ];
      return {
        icon: "play",
        tone: "neutral",
        ...STEP_APPEARANCES[outcome],
        ...(outcome === "carried" ? instant : { shape: "work" }),
        name,
        step: name,
        note: note.filter(Boolean).join(", "),
        error,
        facts: { Step: name, Outcome: outcome.replace("Late", " late"), Result: result },
      };
    }
    case "call": {
      const { name, call, outcome, error, result } = item;
      const isStart = call === "child";
      return {
        shape: "work",
        ...CALL_LABELS[call],
        tone: error ? "bad" : "neutral",
        name,
        error,
        child: isStart ? result?.match(/^"([^"]+)"$/)?.[1] : undefined,
        facts: { Call: name, Outcome: outcome, Result: isStart ? undefined : result },
      };
    }
    case "message": {
      const { text, child } = item;
      return {
        ...instant,
        icon: "message",
        tone: "unusual",
        name: child ? "Answer to a child" : "Steering message",
        note: text,
        child,
        facts: { Message: text },
      };
    }
    case "upgrade":
      return {
        ...instant,
        icon: "flag",
        tone: "unusual",
        name: "Moved on",
        note: `to version ${item.version}`,
      };
    case "wait": {
      if (item.wait === "child") return childWaitRow(item);
      const { name, wait, outcome, text, until } = item;
      return {
        ...(outcome === "carried" ? instant : { shape: "wait" }),
        icon: WAIT_LABELS[wait].icon,
        tone: outcome === "abandoned" || outcome === "carried" ? "neutral" : "waiting",
        name: wait === "backoff" ? "Backoff" : name,
        note:
          outcome === "open" ? WAIT_LABELS[wait].note : outcome.replace("carried", "carried over"),
        facts: {
          [wait === "backoff" ? "Step" : "Wait"]: name,
          Outcome: outcome,
          Question: text,
          Until: until && dateAndTime(until),
        },
      };
    }
    case "state": {
      const { label, icon, tone } = STATES[item.state];
      return {
        ...instant,
        icon,
        tone,
        name: label,
        note: item.text,
        facts: { Message: item.text },
      };
    }
    case "signal":
      return {
        ...instant,
        icon: "signal",
        tone: "unusual",
        name: item.name,
        note: "signal received",
      };
    case "hook":
      return {
        ...instant,
        icon: "cross",
        tone: "bad",
        name: "Cancel hook",
        note: "failed",
        error: item.error,
      };
    case "hold": {
      const { label, icon, tone } = HELD;
      return {
        shape: "wait",
        icon,
        tone,
        name: label,
        note: HOLD_NOTES[item.outcome],
        error: item.error,
      };
    }
  }
}

/**
 * A wait for a child succeeds however the child ended. Its result is the start of the child's JSON.
 * @param {Extract<TimelineItem, { kind: "wait" }>} item
 * @returns {Omit<TimelineRow, "key" | "start">}
 */
function childWaitRow({ name, outcome, text, result, error }) {
  const endState = ALL_STATES.find((state) => result?.includes(`"state":"${state}"`));
  const ending = endState && STATES[endState];
  const { icon, note } = WAIT_LABELS.child;
  const ownTone = outcome === "open" ? "waiting" : "neutral";
  return {
    shape: "wait",
    icon,
    tone: error ? "bad" : (ending?.tone ?? ownTone),
    name,
    note: ending ? `child ${ending.label.toLowerCase()}` : outcome === "open" ? note : outcome,
    error,
    child: text ?? result?.match(/^\{"id":"([^"]+)"/)?.[1],
    facts: { Wait: name, Result: result },
  };
}

/**
 * @param {Webhook} webhook
 * @param {Webhook["attempts"][number]} attempt
 * @returns {TimelineRow}
 */
function deliveryRow({ id, host }, { startedAt, durationMs, event, error }) {
  const start = Date.parse(startedAt);
  return {
    key: `webhook ${id} ${startedAt}`,
    shape: "work",
    icon: "send",
    tone: error ? "bad" : "good",
    name: "Webhook",
    note: `${configName(id)}, event ${event}`,
    start,
    end: start + durationMs,
    error,
    facts: { Host: host, Config: id, Outcome: error ? "failed" : "delivered" },
  };
}
