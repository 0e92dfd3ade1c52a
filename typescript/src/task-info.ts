/** The information about a task that both the agent and its cancel hook can read. */

import { type Message, messageFromWire } from "./content.js";
import { idempotencyKey } from "./fingerprint.js";
import { fromSaved, UnknownClass } from "./values.js";
import type { FirstLine, WireTask } from "./wire.js";

export class TaskInfo {
  readonly id: string;
  /** The conversation that the task belongs to. */
  readonly contextId: string;
  readonly tenant: string;
  readonly caller: string;
  /** The version of the agent under which the task began. */
  readonly agentVersion: string;
  /** The id of the task that started this one, if this is a child. */
  readonly parentId: string | undefined;
  /** The message that started the task. */
  readonly message: Message;
  /** Earlier turns that the client sent with its message, if its protocol allows that. */
  readonly preamble: readonly Message[];
  /** The W3C trace context of this attempt, if the server sent one. It differs on a replay. */
  readonly traceparent: string | undefined;

  /** @internal */
  constructor(task: WireTask, traceparent: string | undefined) {
    this.id = task.id;
    this.contextId = task.context_id;
    this.tenant = task.tenant;
    this.caller = task.caller;
    this.agentVersion = task.agent_version;
    this.parentId = task.parent_id;
    this.message = messageFromWire(task.message, task.request);
    this.preamble = task.preamble?.map((message) => messageFromWire(message)) ?? [];
    this.traceparent = traceparent;
  }
}

/** A canceled task and its journal, for the cancel hook to read. */
export class CanceledTask extends TaskInfo {
  readonly #first: FirstLine;

  /** @internal */
  constructor(first: FirstLine, traceparent: string | undefined) {
    super(first.task, traceparent);
    this.#first = first;
  }

  /** Returns the results of the steps of this name that succeeded, even after the cancel. */
  results<T = unknown>(name: string): T[] {
    return this.#first.journal.flatMap(({ key, outcome }) =>
      key[0] === name && typeof outcome === "object" && "value" in outcome
        ? [readLeniently(outcome.value) as T]
        : [],
    );
  }

  /**
   * Returns the idempotency key of a step. A step that the cancel interrupted has no result, but it
   * may have taken effect under this key.
   */
  idempotencyKey(name: string, occurrence = 0): string {
    const saved = this.#first.calls.find(({ key }) => key[0] === name && key[1] === occurrence);
    return idempotencyKey(this.#first.task, saved ?? { key: [name, occurrence] });
  }
}

/** A hook runs only once, so a class that a deploy has taken away must not stop it. */
function readLeniently(saved: unknown): unknown {
  try {
    return fromSaved(saved);
  } catch (error) {
    if (error instanceof UnknownClass) return fromSaved(saved, true);
    throw error;
  }
}
