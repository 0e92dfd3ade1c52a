// The form under a chat, which sends the conversation's next message on its caller's behalf.

import * as api from "./api.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { draftProps } from "./drafts.js";
import { partsView } from "./parts.js";
import { Sender } from "./sender.js";
import { submitButton } from "./widgets.js";

/** @param {() => void} refresh */
export function composer(refresh) {
  const sender = new Sender();
  /** @type {Message | undefined} */
  let reply;

  return (/** @type {Conversation} */ { tenant, caller, contextId, tasks }) => {
    const asking = askingTask(tasks);
    const key = `chat ${JSON.stringify([tenant, caller, contextId])}`;
    sender.lookFor(tasks.flatMap(({ history = [] }) => history));
    const form = formProps((_, element) =>
      sender.send(key, asking?.id, async (message) => {
        reply = undefined;
        if (asking) await api.answer(asking.id, { ...message, questionId: questionId(asking) });
        else reply = (await api.send(tenant, { ...message, caller, contextId })).message;
        element.parentElement?.querySelector(".chat")?.scrollTo({ top: 2 ** 30 });
        refresh();
      }),
    );
    const label = asking ? "Answer" : "Next message";
    const textareaProps = { ...draftProps(key), rows: 1, "aria-label": label };
    return h(
      "form.answer.composer",
      form,
      h("div", { "aria-live": "polite" }, reply && replyView(reply)),
      h(
        "div.row",
        {},
        h("textarea", { ...textareaProps, placeholder: `${label}, on the caller’s behalf` }),
        submitButton(asking ? "Send answer" : "Send", sender),
      ),
      sender.errorView(),
    );
  };
}

/**
 * Returns the newest task that has started, if it waits for an answer. The answer must name that
 * task, because in a `parallel` conversation a message that names none starts another.
 * @param {Task[]} tasks
 */
function askingTask(tasks) {
  const task = tasks.findLast(({ status }) => status.state !== "TASK_STATE_SUBMITTED");
  return task?.status.state === "TASK_STATE_INPUT_REQUIRED" ? task : undefined;
}

/** @param {Task} task */
const questionId = ({ status }) => status.message?.messageId;

/** @param {Message} reply */
const replyView = (reply) =>
  h(
    "div.message",
    {},
    h("span.muted.small", {}, "The agent answered without starting a task, so this is not saved"),
    h("div.bubble", {}, partsView(reply)),
  );
