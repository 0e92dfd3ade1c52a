// The server sends only the newest items of a long list. This module fetches the earlier ones that
// the user has asked for, and fetches them again whenever their task is read again.

import * as api from "./api.js";
import { announce } from "./changes.js";
import { plural } from "./format.js";
import { button } from "./widgets.js";

const MORE_ITEMS = 20;

/**
 * How many items the user wants to see of each list, by the list's path in the API.
 * @type {Map<string, number>}
 */
const wanted = new Map();

/** Goes up whenever the user asks for more. */
let requests = 0;

/**
 * @param {string} path
 * @param {number} count
 */
export function want(path, count) {
  wanted.set(path, count);
  requests++;
  announce("reset");
}

/**
 * The button above a list that has earlier items.
 * @param {string} path
 * @param {unknown[]} items
 * @param {number | undefined} omitted
 * @param {string} noun
 */
export const earlierButton = (path, items, omitted, noun) =>
  omitted !== undefined &&
  omitted > 0 &&
  button("plus", `Show earlier (${plural(omitted, noun)} left)`, {
    class: "compact earlier",
    onclick: () => want(path, items.length + Math.max(MORE_ITEMS, items.length)),
  });

/**
 * Returns a function that reads a task with the earlier items that are wanted.
 * @param {string} id
 * @param {() => boolean} keepsTimeline whether the timeline must keep its first row as it grows
 * @param {AbortSignal} signal
 * @returns {() => Promise<TaskDetail>}
 */
export function detailReader(id, keepsTimeline, signal) {
  const read = api.taskReader(id, signal);
  /** @type {{ newest: TaskDetail, requests: number, detail: TaskDetail } | undefined} */
  let last;
  return async () => {
    const [newest, asked] = [await read(), requests];
    if (last?.newest === newest && last.requests === asked) return last.detail;

    const { timeline, timelineOmitted } = newest;
    const first = last && keepsTimeline() ? last.detail.timelineOmitted : timelineOmitted;
    const kept = timeline.length + timelineOmitted - first;
    const rows = await extend(
      api.listPath(id, "timeline"),
      timeline,
      timelineOmitted,
      signal,
      kept,
    );
    const detail = {
      ...newest,
      timeline: rows.items,
      timelineOmitted: rows.omitted,
      question: newest.question && (await extendParts(newest.question, signal)),
      task: await extendTask(newest.task, signal),
    };
    last = { newest, requests: asked, detail };
    return detail;
  };
}

/**
 * @param {Task} task
 * @param {AbortSignal} signal
 * @returns {Promise<Task>}
 */
export async function extendTask(task, signal) {
  const [history, artifacts] = await Promise.all([
    extend(api.listPath(task.id, "history"), task.history, task.historyOmitted, signal),
    extend(api.listPath(task.id, "artifacts"), task.artifacts, task.artifactsOmitted, signal),
  ]);
  return {
    ...task,
    history: await Promise.all(history.items.map((it) => extendParts(it, signal))),
    historyOmitted: history.omitted,
    artifacts: await Promise.all(artifacts.items.map((it) => extendParts(it, signal))),
    artifactsOmitted: artifacts.omitted,
  };
}

/**
 * @template {Parts} T
 * @param {T} holder a message or an artifact
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
async function extendParts(holder, signal) {
  if (!holder.partsPath) return holder;
  const { items, omitted } = await extend(
    holder.partsPath,
    holder.parts,
    holder.partsOmitted,
    signal,
  );
  return { ...holder, parts: items, partsOmitted: omitted };
}

/**
 * Puts earlier items before the newest, until there are as many as are wanted.
 * @template T
 * @param {string} path
 * @param {T[] | undefined} newest
 * @param {number | undefined} omitted
 * @param {AbortSignal} signal
 * @param {number} [atLeast]
 * @returns {Promise<Piece<T>>}
 */
async function extend(path, newest, omitted, signal, atLeast = 0) {
  let list = { items: newest ?? [], omitted: omitted ?? 0 };
  const count = Math.max(wanted.get(path) ?? 0, atLeast);
  while (list.omitted > 0 && list.items.length < count) {
    /** @type {Piece<T>} */
    const piece = await api.piece(path, list.omitted, signal);
    const surplus = Math.max(0, piece.items.length + list.items.length - count);
    const items = [...piece.items.slice(surplus), ...list.items];
    list = { items, omitted: piece.omitted + surplus };
  }
  return list;
}
