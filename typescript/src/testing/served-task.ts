/** A task, as a test sees and drives it. */

import { checkOptions, type Duration } from "../checks.js";
import {
  type Artifact,
  type Content,
  type Message,
  messageFromWire,
  resultFromWire,
} from "../content.js";
import { quote } from "../errors.js";
import type { JsonObject } from "../wire.js";
import { Refused } from "./errors.js";
import type { Detail, Stage } from "./stage.js";

// The server runs this step itself, to read the conversation.
const EARLIER_TASKS = "taskhold.earlier_tasks";

export interface ActOptions {
  /** With `false`, the method returns while the task is still running. Call `wait` later. */
  wait?: boolean;
}

/**
 * Each method that acts on the task returns it once every task on the server has ended or waits.
 * The properties are as they were when a method of any of the test's tasks last returned.
 */
export class ServedTask {
  readonly id: string;
  readonly #stage: Stage;

  /** @internal */
  constructor(stage: Stage, id: string) {
    this.id = id;
    this.#stage = stage;
  }

  /** Such as "completed", "failed" or "input_required". A task that sleeps is "working". */
  get state(): string {
    return resultFromWire(this.#detail.task).state;
  }

  /** What the task is doing, in words. */
  get activity(): string {
    return this.#detail.activity.text;
  }

  get contextId(): string {
    return this.#detail.task.contextId;
  }

  /** The text of the question that is open, if one is. */
  get question(): string | undefined {
    const { question } = this.#detail;
    return question ? messageFromWire(question).text : undefined;
  }

  /** The text of the artifacts, one on each line, or else that of the last status. */
  get text(): string {
    return resultFromWire(this.#detail.task).text;
  }

  get artifacts(): readonly Artifact[] {
    return resultFromWire(this.#detail.task).artifacts;
  }

  /** The messages of both sides, with the agent's questions and status messages. */
  get history(): Message[] {
    return (this.#detail.task.history ?? []).map((message) => messageFromWire(message));
  }

  get metadata(): JsonObject {
    return this.#detail.task.metadata ?? {};
  }

  /** Why the task failed or was rejected, with the text that its caller is not shown. */
  get error(): string | undefined {
    const end = this.#detail.timeline.find(({ state = "" }) => /FAILED|REJECTED/.test(state));
    return end && (end.text ?? "");
  }

  /** The name of a step for each time that its body was started, in order. */
  get steps(): string[] {
    const { timeline, timelineOmitted } = this.#detail;
    if (timelineOmitted) {
      throw new Refused("The task's timeline is over 1,000 items long, so it lacks some steps.");
    }
    const names = timeline.filter((item) => item.kind === "step").map((item) => item.name ?? "");
    return names.filter((name) => name !== EARLIER_TASKS);
  }

  /** The name of each step after which `crashAfter` has crashed this task's worker. */
  get crashes(): string[] {
    return this.#stage.crashes.past.get(this.id) ?? [];
  }

  /** Returns the text of the artifact of this name. */
  artifact(name: string): string {
    const texts = new Map(this.artifacts.map((it) => [it.name ?? it.id, it.text]));
    const text = texts.get(name);
    if (text !== undefined) return text;
    const names = JSON.stringify([...texts.keys()]);
    throw new Refused(`${this} has no artifact ${quote(name)}. It has ${names}.`);
  }

  /** Returns the tasks that this one has started, in order. */
  async children(): Promise<ServedTask[]> {
    type Page = { tasks: { id: string }[]; after?: string | null };
    const ids: string[] = [];
    let after: Page["after"];
    do {
      const path = `/admin/tasks/${this.id}/children${after ? `?after=${after}` : ""}`;
      const page: Page = await this.#stage.server.request(path);
      ids.push(...page.tasks.map((task) => task.id));
      after = page.after;
    } while (after);
    for (const id of ids) await this.#stage.refresh(id);
    return ids.map((id) => new ServedTask(this.#stage, id));
  }

  /** Returns what `taskhold tasks export` prints, to give to `replay`. */
  export(): Promise<JsonObject> {
    return this.#stage.server.request(`/admin/tasks/${this.id}/export`);
  }

  /** Answers the open question. */
  async answer(message: Content): Promise<this> {
    if (!(await this.#stage.refresh(this.id)).question) {
      throw new Refused(`${this} has no open question.`);
    }
    return this.steer(message);
  }

  /** Sends a message to a task that has asked nothing. The agent needs `steering: true`. */
  async steer(message: Content, options: ActOptions = {}): Promise<this> {
    checkOptions(options, ["wait"]);
    await this.#stage.deliver(message, { taskId: this.id });
    return this.goOn(options);
  }

  /** Sends the signal that ends a `waitFor` of this name. */
  async signal(name: string, payload: unknown = null, options: ActOptions = {}): Promise<this> {
    checkOptions(options, ["wait"]);
    await this.#stage.server.request(`/admin/tasks/${this.id}/signal`, { name, payload });
    return this.goOn(options);
  }

  /** Cancels the task, and lets its cancel hook run. */
  async cancel(options: ActOptions = {}): Promise<this> {
    checkOptions(options, ["wait"]);
    await this.#stage.server.request(`/admin/tasks/${this.id}/cancel`, {});
    return this.goOn(options);
  }

  /**
   * Moves the clock on for all tasks. Each timer ends in its turn, and its work is done first. With
   * `atOnce`, the clock leaps as soon as the task has set a timer, even if a step is running.
   */
  async skip(duration: Duration, options: { atOnce?: boolean } = {}): Promise<this> {
    checkOptions(options, ["atOnce"]);
    if (options.atOnce) {
      await this.#stage.waitForTimer(this.id);
      await this.#stage.leap(duration);
    } else {
      await this.#stage.settle(duration);
    }
    return this.wait();
  }

  /** Returns once every task has ended or waits. This is for use after `wait: false`. */
  async wait(): Promise<this> {
    const { crashes, details } = this.#stage;
    await this.#stage.settle();
    if (!details.has(this.id)) await this.#stage.refresh(this.id);
    const plan = crashes.plans.get(this.id);
    if (plan !== crashes.defaultPlan && this.state === "completed") plan?.checkAllSeen();
    return this;
  }

  toString(): string {
    return `Task ${this.id} (${this.error ?? this.activity})`;
  }

  /** @internal */
  async goOn({ wait = true }: ActOptions = {}): Promise<this> {
    if (wait) return this.wait();
    await this.#stage.leap(0);
    await this.#stage.refresh(this.id);
    return this;
  }

  get #detail(): Detail {
    return this.#stage.details.get(this.id) as Detail;
  }
}
