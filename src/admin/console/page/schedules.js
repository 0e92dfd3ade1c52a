// The page that lists the schedules, with buttons that pause, resume and fire each of them.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { listLink, taskLink } from "./router.js";
import { toast } from "./toast.js";
import { button, definitionList, emptyState, liveView, relativeTime } from "./widgets.js";

/** The words of each command's dialog, and of the toast that follows it. */
const COMMANDS = {
  pause: {
    verb: "Pause",
    done: "Paused",
    text: "It starts no task, on any node, until it is resumed. The tasks that it has started go on.",
  },
  resume: {
    verb: "Resume",
    done: "Resumed",
    text: "It fires again from its next time. The times that it missed are not made up for.",
  },
  fire: {
    verb: "Fire",
    done: "Fired",
    text: "It starts a task now, even if it is paused or its last task is unfinished.",
  },
};

/**
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function schedulesPage(signal) {
  const live = watch(() => api.schedules(signal), signal);

  /** @param {Schedule[]} schedules */
  function content(schedules) {
    const advice = ["Add a ", h("code", {}, "[schedules.NAME]"), " section to the configuration."];
    if (!schedules.length) return h("div.card", {}, emptyState("clock", "No schedules", advice));
    return h(
      "div.card-grid",
      {},
      schedules.map((schedule) => scheduleCard(schedule, live.refresh)),
    );
  }

  const heading = h(
    "header.heading",
    {},
    h("div", {}, h("h1", {}, "Schedules"), h("p.muted", {}, "Each starts a task at set times.")),
  );
  return { title: () => "Schedules", view: () => [heading, liveView(live, content)] };
}

/**
 * @param {Schedule} schedule
 * @param {() => void} refresh
 */
function scheduleCard(schedule, refresh) {
  const { name, tenant, timing, message, overlap, paused, nextAt } = schedule;
  const { lastTaskId, lastFiredAt } = schedule;
  /** @param {keyof typeof COMMANDS} command */
  const props = (command) => ({ onclick: () => confirm(name, command, refresh) });
  return h(
    "section.card",
    { key: name, "aria-label": name },
    h(
      "header",
      {},
      h("h2.truncate", { title: name }, name),
      paused
        ? h("span.badge.waiting", {}, icon("pause"), "Paused")
        : h("span.badge.good", {}, icon("clock"), "Active"),
    ),
    definitionList({
      Timing: h("code", {}, timing),
      Message: h("p.truncate", { title: message }, message),
      Tenant: h("a", { href: listLink({ tenant }) }, tenant),
      Overlap: overlap === "skip" ? "Skips while its last task is unfinished" : "Allowed",
      Next: nextAt ? relativeTime(nextAt) : h("span.muted", {}, paused ? "Once resumed" : "Never"),
      Fired: lastFiredAt ? relativeTime(lastFiredAt) : h("span.muted", {}, "Not yet"),
    }),
    h(
      "footer.row",
      {},
      paused ? button("play", "Resume", props("resume")) : button("pause", "Pause", props("pause")),
      button("send", "Fire now", props("fire")),
      lastTaskId && h("a", { href: taskLink(lastTaskId) }, "Last task"),
    ),
  );
}

/**
 * @param {string} name
 * @param {keyof typeof COMMANDS} command
 * @param {() => void} refresh
 */
function confirm(name, command, refresh) {
  const { verb, done, text } = COMMANDS[command];
  openDialog({
    title: `${verb} “${name}”?`,
    text,
    confirmLabel: `${verb} the schedule`,
    async onConfirm() {
      await api.commandSchedule(name, command);
      toast(`${done} the schedule`);
      refresh();
    },
  });
}
