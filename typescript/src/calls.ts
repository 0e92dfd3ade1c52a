/** A call, from how the agent's code makes it to how it ended. */

import type { CallOptions } from "./options.js";
import type { Step, StepAttempt } from "./step-attempt.js";
import { type Call, encode, type JsonObject, type Kind, type Outcome } from "./wire.js";

export const KINDS = {
  step: "step",
  earlier_tasks: "step",
  ask: "question",
  require_auth: "question",
  sleep: "timer",
  wait_for: "signal",
  get_state: "state",
  set_state: "state",
  messages: "messages",
  start: "child",
  result: "child_end",
} as const satisfies Record<string, Kind>;

/** A call as the agent's code makes it, before it is matched to the journal. */
export interface CallSpec {
  name: string;
  /** The protocol's name for this kind of call. */
  method: keyof typeof KINDS;
  details: JsonObject;
  options: CallOptions;
  /** The fingerprint of the call's input. */
  input?: string | undefined;
  step?: Step;
}

/** A step or a wait that the agent has made. */
export interface OpenCall {
  readonly id: string;
  readonly spec: CallSpec;
  readonly call: Call;
  readonly kind: Kind;
  readonly isSaved: boolean;
  /** The time of the last outcome before the call was made. */
  readonly madeAt: number;
  readonly onEnd: (ended: Ended) => void;
  hasBegun: boolean;
  /** The latest attempt at its body. */
  attempt: StepAttempt | undefined;
}

export interface Ended {
  call: Call;
  outcome: Outcome;
  /** Whether an earlier attempt, which may have run other code, got this outcome. */
  isReplayed: boolean;
}

/** Returns the line that tells the server of a call. `isStarted` says that it needs no order. */
export function beginLine({ spec, call }: OpenCall, isStarted: boolean): string {
  const { name, method, options } = spec;
  let details = spec.details;
  if (method === "wait_for" && options.was) {
    details = { ...details, alias: call.key[0] === name ? options.was : name };
  }
  const begin = {
    key: call.key,
    as: { [method]: details },
    input: call.input ?? undefined,
    nth: call.nth ?? undefined,
    body: spec.step?.hash,
    added: options.added || undefined,
    started: isStarted || undefined,
  };
  return encode({ begin }, "A call");
}
