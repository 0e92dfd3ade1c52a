// Keeps a value from the server up to date. Every page gets its data in this way.

import { listen } from "./changes.js";
import { redraw } from "./screen.js";

const AFTER_ERROR_MS = 2000;
const LONGEST_PAUSE_MS = 15_000;
/** How long a read may take, once the heartbeats have stopped, before the page gives a warning. */
const GRACE_MS = 1000;

/**
 * After an error, `value` is the last one that was read.
 * @template T
 * @typedef {{ value?: T, error?: Error, refresh(): void }} Live
 */

/**
 * Calls `read` now and after each change on the server, one call at a time, until `signal` aborts.
 * @template T
 * @param {() => Promise<T>} read
 * @param {AbortSignal} signal
 * @param {{ task?: string, pauseMs?: number }} [options] `task` is the only task that the value
 *   depends on. `pauseMs` is the least time between two reads that changes cause.
 * @returns {Live<T>}
 */
export function watch(read, signal, { task, pauseMs = 1000 } = {}) {
  let isReading = false;
  let hasMissedChange = false;
  let pauseEnds = 0;
  /** When the next read is due. */
  let dueAt = Infinity;
  let readTimer = 0;
  let warningTimer = 0;

  /** @type {Live<T>} */
  const live = { refresh: () => readAt(0) };

  /** @param {number} time */
  function readAt(time) {
    dueAt = Math.min(dueAt, time);
    clearTimeout(readTimer);
    if (!isReading && dueAt < Infinity) readTimer = setTimeout(readNow, dueAt - performance.now());
  }

  async function readNow() {
    if (signal.aborted) return;
    [isReading, hasMissedChange, dueAt] = [true, false, Infinity];
    const started = performance.now();
    try {
      live.value = await read();
      live.error = undefined;
    } catch (error) {
      live.error = /** @type {Error} */ (error);
    }
    clearTimeout(warningTimer);
    if (signal.aborted) return;
    redraw();
    await Promise.resolve();

    // The pause grows with the time that reading and drawing took, so that a huge task or a slow
    // server keeps the page busy only about a fifth of the time.
    const now = performance.now();
    const workPauseMs = Math.min(4 * (now - started), LONGEST_PAUSE_MS);
    pauseEnds = now + (live.error ? AFTER_ERROR_MS : Math.max(pauseMs, workPauseMs));
    isReading = false;
    readAt(hasMissedChange || live.error ? pauseEnds : Infinity);
  }

  function warn() {
    live.error = new Error("The server is not answering.");
    redraw();
  }

  /** @param {import("./changes.js").News} news */
  function hear(news) {
    if (news === "silence") {
      clearTimeout(warningTimer);
      warningTimer = setTimeout(warn, GRACE_MS);
    }
    if (news !== "change") live.refresh();
    else if (isReading) hasMissedChange = true;
    else readAt(pauseEnds);
  }

  listen({ task, hear }, signal);
  readNow();
  return live;
}
