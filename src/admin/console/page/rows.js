// The rows that all lists of tasks share. On a busy server every row is replaced within seconds, so
// a list stops updating while the user is interacting with it.

import { h } from "./dom.js";
import { shortId, taskTitleText } from "./format.js";
import { navigate, taskLink } from "./router.js";

const HOVER_PAUSE_MS = 3000;

let lastHover = { id: "", at: 0 };

/**
 * Returns the props of a task's row. A click anywhere in the row opens the task.
 * @param {TaskSummary} task
 */
export const rowProps = ({ id }) => ({
  key: id,
  "data-task": id,
  onpointermove() {
    lastHover = { id, at: performance.now() };
  },
  onclick(/** @type {MouseEvent & { target: Element }} */ event) {
    if (!event.target.closest("a") && getSelection()?.isCollapsed) navigate(taskLink(id));
  },
});

/**
 * Shows a link to a task, with the end of its id and its status message underneath.
 * @param {TaskSummary} task
 */
export function taskTitle(task) {
  const { id, statusText } = task;
  return [
    h("a.title.truncate", { href: taskLink(id) }, taskTitleText(task)),
    h("div.truncate.muted.small", {}, h("code", {}, shortId(id)), statusText && ` · ${statusText}`),
  ];
}

/**
 * Returns a function that chooses which list to show. It chooses the latest list, but keeps the
 * previous one while the pointer is moving over it, or if the latest would remove the row that has
 * the focus or a selection.
 * @template {TaskList} T
 */
export function stableTaskList() {
  /** @type {T | undefined} */
  let shown;
  return (/** @type {T} */ latest) => {
    const isHovering =
      performance.now() - lastHover.at < HOVER_PAUSE_MS && hasTask(shown, lastHover.id);
    const wouldRemoveActiveRow = focusedOrSelectedTasks().some(
      (id) => hasTask(shown, id) && !hasTask(latest, id),
    );
    if (!shown || !(isHovering || wouldRemoveActiveRow)) shown = latest;
    return shown;
  };
}

/** Marks a list that is kept in place of the latest one. */
export const pausedLabel = () =>
  h("span.muted.small.truncate.waiting", {}, h("i.swatch"), "Paused while you use the list");

/**
 * @param {TaskList | undefined} taskList
 * @param {string | null | undefined} id
 */
const hasTask = (taskList, id) => taskList?.tasks.some((task) => task.id === id);

function focusedOrSelectedTasks() {
  const selection = getSelection();
  const selected = selection?.isCollapsed ? undefined : selection?.anchorNode?.parentElement;
  const elements = [document.activeElement, selected];
  return elements.map((element) => element?.closest("[data-task]")?.getAttribute("data-task"));
}
