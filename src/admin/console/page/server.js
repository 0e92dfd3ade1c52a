// Keeps the server's latest overview, because every page needs its tenants and its clock.

import * as api from "./api.js";

/** @type {Overview | undefined} */
let latest;
let skewMs = 0;

/** Returns the overview that was last read. */
export const latestOverview = () => latest;

/**
 * Returns the time by the server's clock, so that ages are right even if the browser's is wrong.
 */
export const serverNow = () => Date.now() + skewMs;

/** @param {Time} now */
export function setServerTime(now) {
  skewMs = Date.parse(now) - Date.now();
}

/** @param {AbortSignal} signal */
export async function readOverview(signal) {
  latest = await api.overview(signal);
  setServerTime(latest.now);
  return latest;
}
