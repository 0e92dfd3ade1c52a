// Keeps a value from the server fresh.

import { redraw } from "./screen.js";

const AFTER_ERROR_MS = 3000;
const WHILE_HIDDEN_MS = 15_000;

/**
 * After an error, `value` is the last one that was read.
 * @template T
 * @typedef {{ value?: T, error?: Error, refresh(): void }} Polled
 */

/**
 * Calls `read` until `signal` aborts, one call at a time.
 * @template T
 * @param {() => Promise<T>} read
 * @param {(value: T) => number} pauseMs
 * @param {AbortSignal} signal
 * @returns {Polled<T>}
 */
export function poll(read, pauseMs, signal) {
  let wake = () => {};
  /** @type {Polled<T>} */
  const polled = { refresh: () => wake() };
  document.addEventListener("visibilitychange", polled.refresh, { signal });

  async function run() {
    while (!signal.aborted) {
      // Made before the read, so that a refresh which comes during it is not lost.
      const woken = new Promise((resolve) => {
        wake = () => resolve(undefined);
      });
      const started = performance.now();
      let pause = AFTER_ERROR_MS;
      try {
        polled.value = await read();
        polled.error = undefined;
        pause = pauseMs(polled.value);
      } catch (error) {
        polled.error = /** @type {Error} */ (error);
      }
      if (signal.aborted) return;
      redraw();
      await Promise.resolve();

      // Reading and drawing a huge task, or asking a slow server, gets about a fifth of the time.
      const rest = Math.min(4 * (performance.now() - started), WHILE_HIDDEN_MS);
      const timer = setTimeout(wake, Math.max(pause, document.hidden ? WHILE_HIDDEN_MS : rest));
      await woken;
      clearTimeout(timer);
    }
  }
  run();
  return polled;
}
