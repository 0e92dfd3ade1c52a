// Keeps the tab's one stream of changes, and passes its news to whatever is on the screen.

import * as api from "./api.js";
import { redraw } from "./screen.js";
import { setServerTime } from "./server.js";

/** The server sends a heartbeat every two seconds. */
const SILENCE_MS = 3500;
const RECONNECT_MS = 1000;

/**
 * `change` says that something may have changed. `reset` asks for a read at once, as when the stream
 * has ended or begun again. `silence` says that the heartbeats have stopped.
 * @typedef {"change" | "reset" | "silence"} News
 * @typedef {{ task: string | undefined, hear(news: News): void }} Listener
 */

/** @type {Set<Listener>} */
const listeners = new Set();

/** @type {{ task: string | undefined, aborter: AbortController } | undefined} */
let stream;

/**
 * Passes news to a listener until `signal` aborts. One that names a task may hear of others too.
 * @param {Listener} listener
 * @param {AbortSignal} signal
 */
export function listen(listener, signal) {
  if (signal.aborted) return;
  listeners.add(listener);
  queueMicrotask(fitStream);
  signal.addEventListener("abort", () => {
    listeners.delete(listener);
    queueMicrotask(fitStream);
  });
}

/** @param {News} news */
export function announce(news) {
  for (const listener of listeners) listener.hear(news);
}

/**
 * Opens the stream that the listeners need, unless it is open. A hidden tab has none, because a
 * browser opens only six connections to a server for all its tabs together.
 */
function fitStream() {
  const tasks = new Set([...listeners].map(({ task }) => task));
  const task = tasks.size === 1 ? [...tasks][0] : undefined;
  const isNeeded = listeners.size > 0 && !document.hidden;
  if (isNeeded && stream && stream.task === task) return;
  stream?.aborter.abort();
  stream = isNeeded ? { task, aborter: new AbortController() } : undefined;
  if (stream) keepReading(task, stream.aborter.signal);
}

document.addEventListener("visibilitychange", fitStream);

/**
 * @param {string | undefined} task
 * @param {AbortSignal} signal
 */
async function keepReading(task, signal) {
  /** @type {News} */
  let firstNews = "change";
  while (!signal.aborted) {
    const ending = await readStream(task, firstNews, signal);
    if (signal.aborted) return;
    announce(ending);
    firstNews = "reset";
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/**
 * Reads one stream to its end, and returns why it ended.
 * @param {string | undefined} task
 * @param {News} news what its first change is announced as
 * @param {AbortSignal} signal
 * @returns {Promise<News>}
 */
async function readStream(task, news, signal) {
  const silence = new AbortController();
  const startTimer = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = startTimer();
  try {
    for await (const { name, now } of api.changes(
      task,
      AbortSignal.any([signal, silence.signal]),
    )) {
      clearTimeout(timer);
      timer = startTimer();
      setServerTime(now);
      if (name === "change") {
        announce(news);
        news = "change";
      } else {
        // Ages and running durations move on although nothing has changed.
        redraw();
      }
    }
  } catch {
    // The listeners read again, and so find out for themselves what is wrong.
  }
  clearTimeout(timer);
  return silence.signal.aborted ? "silence" : "reset";
}
