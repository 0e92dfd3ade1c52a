// The page that lists the agents' former versions, with a button that moves a version's tasks on.

import * as api from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { watch } from "./live.js";
import { toast } from "./toast.js";
import { button, definitionList, emptyState, liveView } from "./widgets.js";

/**
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
export function versionsPage(signal) {
  const live = watch(() => api.formerVersions(signal), signal);

  /** @param {FormerVersion[]} versions */
  function content(versions) {
    const advice = ["No agent lists any in its ", h("code", {}, "former_versions"), "."];
    if (!versions.length) {
      return h("div.card", {}, emptyState("flag", "No former versions", advice));
    }
    return h(
      "div.card-grid",
      {},
      versions.map((version) => versionCard(version, live.refresh)),
    );
  }

  const purpose = "A task that began on one of these finishes there, unless you move it on.";
  const heading = h(
    "header.heading",
    {},
    h("div", {}, h("h1", {}, "Former versions"), h("p.muted", {}, purpose)),
  );
  return { title: () => "Former versions", view: () => [heading, liveView(live, content)] };
}

/**
 * @param {FormerVersion} former
 * @param {() => void} refresh
 */
function versionCard(former, refresh) {
  const { agent, version, presentVersion, tasks } = former;
  const title = `${agent}, version ${version}`;
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h(
      "header",
      {},
      h("h2.truncate", { title }, title),
      h("span.badge", { class: tasks ? "busy" : "good" }, tasks ? "In use" : "Unused"),
    ),
    definitionList({
      Tasks: tasks ? plural(tasks, "unfinished task") : "None is unfinished, so it can be removed",
      Present: `Version ${presentVersion}`,
    }),
    h(
      "footer.row",
      {},
      button("right", "Move on", {
        "aria-disabled": tasks === 0,
        onclick: tasks ? () => moveOn(former, refresh) : undefined,
      }),
    ),
  );
}

/**
 * @param {FormerVersion} former
 * @param {() => void} refresh
 */
function moveOn({ agent, version, presentVersion, tasks }, refresh) {
  openDialog({
    title: `Move ${plural(tasks, "task")} on to version ${presentVersion}?`,
    text:
      `The unfinished tasks of “${agent}” leave version ${version} once their running steps have ` +
      "ended. A task whose saved calls do not fit the present code is then held. " +
      "Tasks cannot be moved back.",
    confirmLabel: "Move the tasks",
    async onConfirm() {
      const { moved } = await api.moveOn(agent, version);
      toast(`Moved ${plural(moved, "task")}`);
      refresh();
    },
  });
}
