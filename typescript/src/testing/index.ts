/** Tests an agent on the real server: answers, signals, skipped time, crashes and replays. */

export { type CrashAfter, EVERY_STEP } from "./crashes.js";
export { Held, Refused, Stuck } from "./errors.js";
export { type ReplayOptions, replay } from "./replay.js";
export {
  type SendOptions,
  type ServedAgent,
  type Settings,
  serve,
  type TestOptions,
} from "./served-agent.js";
export type { ServedTask } from "./served-task.js";
