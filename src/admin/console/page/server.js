// Keeps the server's clock, so that ages and periods are right even if the browser's is wrong.

import * as api from "./api.js";

/** @type {number | undefined} */
let skewMs;

export const serverNow = () => Date.now() + (skewMs ?? 0);

/** @param {Time} now */
export function setServerTime(now) {
  skewMs = Date.parse(now) - Date.now();
}

/**
 * Like `serverNow`, but asks the server if it has not told its time yet.
 * @param {AbortSignal} signal
 */
export async function readServerTime(signal) {
  if (skewMs === undefined) await readOverview(signal);
  return serverNow();
}

/** @param {AbortSignal} signal */
export async function readOverview(signal) {
  const overview = await api.overview(signal);
  setServerTime(overview.now);
  return overview;
}
