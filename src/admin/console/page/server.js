// What every page needs to know of the server: its tenants and its clock.

import * as api from "./api.js";

/** @type {Overview | undefined} */
let latest;
let skewMs = 0;

/** The overview as it was last read. */
export const server = () => latest;

/** The time by the server's clock, which the times that it reports are compared with. */
export const now = () => Date.now() + skewMs;

/** @param {AbortSignal} signal */
export async function readServer(signal) {
  latest = await api.overview(signal);
  skewMs = Date.parse(latest.now) - Date.now();
  return latest;
}
