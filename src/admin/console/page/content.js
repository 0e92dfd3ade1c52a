// The cards that show a task's messages and its artifacts.

import { listPath } from "./api.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";
import { partsView } from "./parts.js";
import { earlierButton } from "./pieces.js";
import { chatLink, sendLink } from "./router.js";
import { FINISHED_STATES } from "./states.js";
import { card } from "./widgets.js";

/** @param {TaskDetail} detail */
export function conversationView({ id, tenant, caller, contextId, agent, task }) {
  const links = h(
    "div.row.small",
    {},
    h("a", { href: chatLink(id) }, "Open as a chat"),
    h("span.muted", { "aria-hidden": true }, "·"),
    h("a", { href: sendLink({ tenant, caller, contextId }) }, "Follow up"),
  );
  const items = [earlierMessages(task), messageViews(task, { caller, agent })];
  return card("Conversation", links, h("div.padded.stack", {}, items));
}

/** @param {Task} task */
export const earlierMessages = ({ id, history = [], historyOmitted }) =>
  earlierButton(listPath(id, "history"), history, historyOmitted, "message");

/**
 * @param {Task} task
 * @param {{ caller: string, agent: string }} names
 */
export const messageViews = ({ history = [], historyOmitted = 0 }, { caller, agent }) =>
  history.map((message, index) => {
    const isCaller = message.role === "ROLE_USER";
    return h(
      "div.message",
      { key: historyOmitted + index, class: isCaller ? "from-caller" : "from-agent" },
      h("span.muted.small.truncate", {}, isCaller ? caller : agent),
      h("div.bubble", {}, partsView(message)),
    );
  });

/** @param {TaskDetail} detail */
export function artifactsView({ state, task }) {
  const { artifacts = [], artifactsOmitted = 0 } = task;
  if (!artifacts.length) {
    const emptyText = FINISHED_STATES.includes(state) ? "This task made none." : "None yet.";
    return card("Artifacts", h("span.muted.small", {}, emptyText));
  }
  return card(
    "Artifacts",
    h("span.muted.small", {}, plural(artifactsOmitted + artifacts.length, "artifact")),
    h("div.padded.stack", {}, artifactList(task)),
  );
}

/** @param {Task} task */
export const artifactList = ({ id, status, artifacts = [], artifactsOmitted }) => [
  earlierButton(listPath(id, "artifacts"), artifacts, artifactsOmitted, "artifact"),
  artifacts.map((artifact) => {
    const { artifactId, name, description } = artifact;
    return h(
      "article.artifact",
      { key: artifactId },
      h("h3", {}, icon("file"), h("span.truncate", {}, name ?? artifactId)),
      description && h("p.muted.small.truncate", { title: description }, description),
      partsView(artifact, !FINISHED_STATES.includes(status.state)),
    );
  }),
];
