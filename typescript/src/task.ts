/** The `Task` class, through which an agent runs steps, waits and writes output. */

import {
  checkCount,
  checkJson,
  checkName,
  checkOptions,
  checkStateKey,
  type Duration,
  toMilliseconds,
  toSeconds,
} from "./checks.js";
import {
  type ChildResult,
  type Content,
  type Message,
  messageFromWire,
  messageToWire,
  partsToWire,
  resultFromWire,
} from "./content.js";
import { Misuse } from "./errors.js";
import {
  CALL_OPTIONS,
  type CallOptions,
  checkCall,
  checkEmit,
  type EmitOptions,
  WAIT_OPTIONS,
  type WaitOptions,
} from "./options.js";
import { TaskBase } from "./task-base.js";
import type { A2aTask, JsonObject, Received } from "./wire.js";

/** A child that `task.start` has started. */
export interface Child {
  /** The id of the child's task. */
  readonly id: string;
  /** Waits for the child to end. A child that fails throws nothing, so look at its `state`. */
  result(options?: { signal?: AbortSignal }): Promise<ChildResult>;
}

// The calls that reach the conversation repeat no effect outside taskhold, so a deploy may add them.
const ALWAYS_ADDED: CallOptions = { added: true };

/** The task that an agent is running. The agent's function gets it as its only argument. */
export class Task extends TaskBase {
  /**
   * Moves the task to input required, and returns the answer, or `undefined` after `timeout`.
   *
   * The client sees the question once no step is running. Questions from several branches take
   * turns. A saved answer is used only for a question with the same content.
   */
  ask(
    name: string,
    question: Content,
    options?: CallOptions & { timeout?: never },
  ): Promise<Message>;
  ask(name: string, question: Content, options: WaitOptions): Promise<Message | undefined>;
  async ask(name: string, question: Content, options: WaitOptions = {}) {
    checkCall(name, options, WAIT_OPTIONS);
    return this.#question("ask", name, question, options);
  }

  /** Moves the task to auth required, and returns the client's next message. */
  async requireAuth(name: string, prompt: Content, options: CallOptions = {}): Promise<Message> {
    checkCall(name, options, CALL_OPTIONS);
    return this.#question("require_auth", name, prompt, options) as Promise<Message>;
  }

  /** Sleeps on a timer that survives restarts. */
  async sleep(name: string, duration: Duration, options: CallOptions = {}): Promise<void> {
    checkCall(name, options, CALL_OPTIONS);
    const details = { seconds: toMilliseconds("A sleep", duration) / 1000 };
    const input = this.fingerprint(details.seconds);
    await this.wait({ name, method: "sleep", details, options, input }, "elapsed");
  }

  /** Returns the payload of the next signal of this name, or `undefined` after `timeout`. */
  waitFor<T = unknown>(name: string, options?: CallOptions & { timeout?: never }): Promise<T>;
  waitFor<T = unknown>(name: string, options: WaitOptions): Promise<T | undefined>;
  async waitFor(name: string, options: WaitOptions = {}): Promise<unknown> {
    checkCall(name, options, WAIT_OPTIONS);
    const details = { timeout: toSeconds("`timeout`", options.timeout) };
    return this.wait({ name, method: "wait_for", details, options }, "signal");
  }

  /**
   * Writes the artifact of this name, or appends to it.
   *
   * Outside a step, a write happens once however often the agent is replayed. Inside a step, the
   * write belongs to that step, and is withdrawn if the step has to run again.
   */
  async emit(name: string, content: Content, options: EmitOptions = {}): Promise<void> {
    checkEmit(name, options);
    const { append = false, last = false, description, metadata } = options;
    checkJson("`metadata`", metadata);
    const artifact = { artifactId: name, name, description, parts: partsToWire(content), metadata };
    return this.output("emit", { chunk: { artifact, append, lastChunk: last } });
  }

  /** Tells the client how the work is going. The message enters the task's history. */
  async status(message: Content): Promise<void> {
    return this.output("status", { message: messageToWire(message) });
  }

  /** Sets one key of the task's metadata. */
  async setMetadata(key: string, value: unknown): Promise<void> {
    checkName("A key of the metadata", key, Number.POSITIVE_INFINITY);
    checkJson("A value of the metadata", value);
    return this.output("metadata", { key, value: value ?? null });
  }

  /** Returns the last `limit` tasks before this one in its conversation, as A2A 1.0 JSON. */
  async earlierTasks(limit: number): Promise<A2aTask[]> {
    checkCount("`limit`", limit);
    const name = "taskhold.earlier_tasks";
    return this.wait({ name, method: "earlier_tasks", details: { limit }, options: {} }, "value");
  }

  /** Returns a key of the conversation's state, or `fallback` if the key is not set. */
  getState<T = unknown>(key: string): Promise<T | undefined>;
  getState<T>(key: string, fallback: T): Promise<T>;
  async getState(key: string, fallback?: unknown): Promise<unknown> {
    checkStateKey(key);
    return (await this.#conversationCall(`get ${key}`, "get_state", { key })) ?? fallback;
  }

  /**
   * Sets a key of the conversation's state to a JSON value. `null` or `undefined` removes the key.
   * It throws `Misuse` in a `parallel` conversation, where it could lose updates.
   */
  async setState(key: string, value: unknown): Promise<void> {
    checkStateKey(key);
    checkJson("A value of the state", value, true);
    await this.#conversationCall(`set ${key}`, "set_state", { key, value: value ?? null });
  }

  /** Returns the messages that clients have sent since the last call. It does not wait for one. */
  async messages(): Promise<Message[]> {
    if (!this.allowsSteering()) return [];
    const unread = await this.#conversationCall<Received[]>("messages", "messages", {});
    return unread.map(({ message, request }) => messageFromWire(message, request));
  }

  /** Starts a child and waits for it to end. */
  async call(
    name: string,
    agent: string,
    message: Content,
    options: CallOptions = {},
  ): Promise<ChildResult> {
    const child = await this.start(name, agent, message, options);
    return child.result({ signal: options.signal });
  }

  /**
   * Sends `message` to the agent with this key in `[agents]`, as a task of its own. The child is
   * created exactly once, and is canceled if this task ends in any way but by completing.
   */
  async start(
    name: string,
    agent: string,
    message: Content,
    options: CallOptions = {},
  ): Promise<Child> {
    checkCall(name, options, CALL_OPTIONS);
    checkName("A child's agent", agent);
    const details = { agent, message: messageToWire(message) };
    const input = this.fingerprint(agent, details.message.parts);
    const id = await this.wait<string>({ name, method: "start", details, options, input }, "value");
    return { id, result: (own = {}) => this.#childResult(name, id, options, own) };
  }

  async #childResult(name: string, id: string, start: CallOptions, own: { signal?: AbortSignal }) {
    checkOptions(own, ["signal"]);
    const options = { ...start, signal: own.signal };
    const spec = { name, details: { id }, options, input: this.fingerprint(id) };
    return resultFromWire(await this.wait({ ...spec, method: "result" }, "value"));
  }

  async #question(
    method: "ask" | "require_auth",
    name: string,
    content: Content,
    options: WaitOptions,
  ): Promise<Message | undefined> {
    if (content === undefined) {
      throw new Misuse(
        'A question takes a name and then its text, as in `task.ask("approve", "Refund?")`.',
      );
    }
    const message = messageToWire(content);
    const details = { message, timeout: toSeconds("`timeout`", options.timeout) };
    const spec = { name, method, details, options, input: this.fingerprint(method, message.parts) };
    const answer = await this.wait<Received | undefined>(spec, "answer");
    return answer && messageFromWire(answer.message, answer.request);
  }

  #conversationCall<T>(
    name: string,
    method: "get_state" | "set_state" | "messages",
    details: JsonObject,
  ): Promise<T> {
    const input = this.fingerprint(details.value);
    return this.wait({ name, method, details, options: ALWAYS_ADDED, input }, "value");
  }
}
