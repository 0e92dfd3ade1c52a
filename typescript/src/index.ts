/** Durable agents for the taskhold server. */

export { Agent, type AgentFunction, type AgentOptions, agent } from "./agent.js";
export type { Duration } from "./checks.js";
export { type Codec, saveClass } from "./classes.js";
export {
  Artifact,
  type ChildResult,
  type ClientRequest,
  type Content,
  Message,
  Part,
} from "./content.js";
export {
  Fail,
  Misuse,
  OutcomeUnknown,
  Reject,
  TaskholdError,
  TimedOut,
  Transient,
} from "./errors.js";
export { type RunningWorker, type ServeOptions, serve } from "./node-host.js";
export type {
  CallOptions,
  EmitOptions,
  StepContext,
  StepOptions,
  WaitOptions,
} from "./options.js";
export type { StandardSchema } from "./schema.js";
export { current, unguarded } from "./scope.js";
export type { Child, Task } from "./task.js";
export type { CanceledTask } from "./task-info.js";
