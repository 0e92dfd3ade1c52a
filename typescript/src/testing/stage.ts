/** What the helpers of one test share: its server, its clock and its crashes. */

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { type Duration, toMilliseconds } from "../checks.js";
import { type Content, messageToWire } from "../content.js";
import type { A2aTask, WireMessage } from "../wire.js";
import type { Crashes, Plan } from "./crashes.js";
import { Held, Stuck } from "./errors.js";
import type { Server } from "./server.js";

/** What the admin API says about a task. */
export interface Detail {
  task: A2aTask;
  activity: { kind: string; text: string };
  question?: WireMessage | null;
  timeline: {
    kind: string;
    name?: string;
    state?: string;
    text?: string;
    outcome?: string;
    until?: unknown;
  }[];
  timelineOmitted: number;
}

interface Standing {
  is_at_rest: boolean;
  held: string[];
  busy: string[];
}

const POLL_MS = 5;
const MAX_TASKS_DESCRIBED = 5;

/** Sends messages, and waits for the tasks to come to rest. */
export class Stage {
  readonly server: Server;
  readonly crashes: Crashes;
  /** The latest details of the tasks that the test has in hand. */
  readonly details = new Map<string, Detail>();
  readonly #patience: number;
  #held: string[] = [];

  constructor(server: Server, crashes: Crashes, patience: number) {
    this.server = server;
    this.crashes = crashes;
    this.#patience = patience;
  }

  /** Sends a message as a client does, and returns the id of the task that took it. */
  async deliver(content: Content, ids: { contextId?: string; taskId?: string }, plan?: Plan) {
    const messageId = randomUUID();
    if (plan) this.crashes.plans.set(messageId, plan);
    const message = { ...messageToWire(content), ...ids, messageId, role: "ROLE_USER" };
    const body = { message, configuration: { returnImmediately: true } };
    return (await this.server.request<{ task: A2aTask }>("/message:send", body)).task.id;
  }

  async refresh(id: string): Promise<Detail> {
    const detail = await this.server.request<Detail>(`/admin/tasks/${id}/full`);
    this.details.set(id, detail);
    return detail;
  }

  /** Moves the clock on at once, and leaves it running. */
  async leap(duration: Duration): Promise<void> {
    await this.server.order({ leap: { span: wholeMilliseconds(duration) } });
  }

  /** Returns once the task has a timer or stops running. A leap would miss a later timer. */
  async waitForTimer(id: string): Promise<void> {
    const deadline = performance.now() + this.#patience;
    while (performance.now() < deadline) {
      const { activity, timeline } = await this.refresh(id);
      if (!["queued", "running"].includes(activity.kind)) return;
      if (timeline.some((item) => item.outcome === "open" && item.until)) return;
      await setTimeout(POLL_MS);
    }
    throw new Stuck(`The task has set no timer to skip. ${await this.#describe([id])}`);
  }

  /** Skips this much time, and returns once every task has ended or waits. */
  async settle(skip: Duration = 0): Promise<void> {
    const patience = wholeMilliseconds(this.#patience);
    const order = { skip: { span: wholeMilliseconds(skip), patience } };
    const standing = await this.server.order<Standing>(order, patience);
    await this.#refreshUnfinished();
    const newlyHeld = standing.held.filter((id) => !this.#held.includes(id));
    this.#held = standing.held;
    if (newlyHeld.length > 0) throw new Held(await this.#describe(newlyHeld));
    if (standing.is_at_rest) return;
    const doing = (await this.#describe(standing.busy)) || "There were more timers to end.";
    throw new Stuck(
      `The agent did not end or come to a wait within ${patience / 1000} seconds. ${doing} If it ` +
        "only needs longer, pass `patience` to `serve`.",
    );
  }

  async #refreshUnfinished(): Promise<void> {
    const unfinished = [...this.details].filter(
      ([, { task }]) => !/COMPLETED|FAILED|CANCELED|REJECTED/.test(task.status.state),
    );
    await Promise.all(unfinished.map(([id]) => this.refresh(id)));
  }

  async #describe(ids: string[]): Promise<string> {
    const describe = async (id: string) => `Task ${id}: ${(await this.refresh(id)).activity.text}`;
    return (await Promise.all(ids.slice(0, MAX_TASKS_DESCRIBED).map(describe))).join(" ");
  }
}

function wholeMilliseconds(duration: Duration): number {
  return Math.ceil(toMilliseconds("The time", duration));
}
