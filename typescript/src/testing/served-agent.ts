/** An agent that runs behind a real server for the length of a test. */

import { randomUUID } from "node:crypto";
import { Agent } from "../agent.js";
import { checkOptions, type Duration, toMilliseconds } from "../checks.js";
import { Connection } from "../connection.js";
import type { Content } from "../content.js";
import { listen, type RunningWorker, serveNodeRequest } from "../node-host.js";
import type { JsonObject } from "../wire.js";
import { type CrashAfter, Crashes, Plan } from "./crashes.js";
import { type ActOptions, ServedTask } from "./served-task.js";
import { Server } from "./server.js";
import { Stage } from "./stage.js";

const MAIN_KEY = "main";

/** An agent's keys in taskhold.toml. */
export interface Settings {
  conversation?: "parallel" | "queue" | "interrupt";
  steering?: boolean;
  [key: string]: unknown;
}

export interface TestOptions extends Settings {
  /** The agents that it can call, by key. Each is an app, or a pair of an app and its settings. */
  agents?: Record<string, Agent | readonly [Agent, Settings]>;
  /** The worker crashes whenever such a step has been saved. */
  crashAfter?: CrashAfter;
  /** The tenant's deadline. */
  deadline?: Duration;
  /** A helper that has to wait for longer than this throws `Stuck`. The default is 30 seconds. */
  patience?: Duration;
}

export interface SendOptions extends ActOptions {
  /** The conversation to continue. */
  contextId?: string;
  /** Replaces that of `serve`, for this task and its children. */
  crashAfter?: CrashAfter;
}

/** What `serve` returns. Close it when the test ends, or declare it with `await using`. */
export class ServedAgent {
  /** The server's URL, for an A2A client of your own. */
  readonly url: string;
  /** @internal */
  readonly stage: Stage;
  readonly #workers: readonly RunningWorker[];

  /** @internal */
  constructor(stage: Stage, workers: readonly RunningWorker[]) {
    this.url = stage.server.url;
    this.stage = stage;
    this.#workers = workers;
  }

  /** Starts a task, and returns it once it has ended or waits. */
  async send(message: Content, options: SendOptions = {}): Promise<ServedTask> {
    checkOptions(options, ["contextId", "crashAfter", "wait"]);
    const { contextId, crashAfter } = options;
    const plan = crashAfter === undefined ? undefined : new Plan(crashAfter);
    const id = await this.stage.deliver(message, { contextId }, plan);
    return new ServedTask(this.stage, id).goOn(options);
  }

  /** Stops the server and the workers. The tasks' properties can still be read afterwards. */
  readonly close = async (): Promise<void> => {
    await this.stage.server.stop();
    await closeAll(this.#workers);
    this.stage.crashes.defaultPlan.checkAllSeen();
  };

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Starts a server with a new database, and runs `app` as its agent, in this process. */
export async function serve(app: Agent, options: TestOptions = {}): Promise<ServedAgent> {
  const { agents = {}, crashAfter = [], deadline, patience = "30s", ...settings } = options;
  if (MAIN_KEY in agents)
    throw new Error(`"${MAIN_KEY}" is the first agent's key. Choose another.`);
  const crashes = new Crashes(crashAfter);
  const patienceMs = toMilliseconds("`patience`", patience);
  const tenant = {
    agent: MAIN_KEY,
    deadline: deadline && `${Math.ceil(toMilliseconds("`deadline`", deadline))}ms`,
  };
  const workers: RunningWorker[] = [];
  try {
    const tables: JsonObject = {};
    for (const [key, entry] of Object.entries({ [MAIN_KEY]: [app, settings], ...agents })) {
      const [itsApp, itsSettings] = [entry].flat();
      const secret = randomUUID();
      const worker = await startWorker(itsApp, secret, crashes);
      workers.push(worker);
      tables[key] = { ...itsSettings, kind: "http", url: worker.url, secret };
    }
    const server = await Server.start({ "tenants.default": tenant, agents: tables });
    return new ServedAgent(new Stage(server, crashes, patienceMs), workers);
  } catch (error) {
    await closeAll(workers);
    throw error;
  }
}

function startWorker(app: unknown, secret: string, crashes: Crashes): Promise<RunningWorker> {
  if (!(app instanceof Agent)) throw new TypeError("`serve` takes what `agent` returns.");
  const service = crashes.wrap(app.serviceWith(secret));
  // A worker that does not claim to be duplex keeps no run warm, so a test replays after each wait.
  const isDuplex = false;
  return listen(
    (request, response) =>
      serveNodeRequest(request, response, isDuplex, (host) => new Connection(host, service)),
    { port: 0 },
  );
}

async function closeAll(workers: readonly RunningWorker[]): Promise<void> {
  await Promise.all(workers.map((worker) => worker.close(0)));
}
