/** Turns an agent's function into a worker that the taskhold server can call. */

import type { IncomingMessage, ServerResponse } from "node:http";
import process from "node:process";
import { checkOptional, checkOptions, type Duration, toMilliseconds } from "./checks.js";
import { Connection, type Service } from "./connection.js";
import type { Content } from "./content.js";
import { serveFetchRequest } from "./fetch-host.js";
import { installGuards } from "./guards.js";
import { serveNodeRequest } from "./node-host.js";
import type { Run } from "./run.js";
import { scopes } from "./scope.js";
import { stoppedBodies } from "./stopped-bodies.js";
import { Task } from "./task.js";
import { CanceledTask } from "./task-info.js";
import { inTrace, type TraceHeaders } from "./tracing.js";
import type { FirstLine } from "./wire.js";

/** What the function returns becomes the task's last status message. An error fails the task. */
export type AgentFunction = (task: Task) => Promise<Content | undefined> | Promise<void>;

export interface AgentOptions {
  /**
   * The agent's `secret` in taskhold.toml, or a list of secrets of which any is accepted. Without
   * it, the environment variables `WORKER_SECRET` and `WORKER_SECRET_NEXT` are used.
   */
  secret?: string | readonly string[] | undefined;
  /** How old a request's signature may be. The default is five minutes. */
  maxAge?: Duration;
  /**
   * Undoes what a canceled task had started. It runs at least once after a cancel or a missed
   * deadline. If it throws, the error is logged and the hook is not run again.
   */
  onCancel?: (task: CanceledTask) => unknown;
  /** Says that the host of `fetch` streams a request's body while it streams the reply. */
  duplex?: boolean;
}

/** A worker. It keeps no state between requests, so any copy of it can serve any attempt. */
export class Agent {
  readonly #function: AgentFunction;
  readonly #options: AgentOptions;
  readonly #maxAgeSeconds: number;
  #service: Service | undefined;

  /** @internal */
  constructor(options: AgentOptions, agentFunction: AgentFunction) {
    if (typeof agentFunction !== "function") {
      throw new TypeError("`agent` takes its options, if any, and then an async function.");
    }
    checkOptions(options, ["secret", "maxAge", "onCancel", "duplex"]);
    checkOptional("`onCancel`", options.onCancel, "function");
    checkOptional("`duplex`", options.duplex, "boolean");
    this.#function = agentFunction;
    this.#options = options;
    this.#maxAgeSeconds = toMilliseconds("`maxAge`", options.maxAge ?? "5m") / 1000;
    // The environment is read later, so that a test can import an agent without setting a secret.
    if (options.secret !== undefined) this.service();
  }

  /** Serves a request on any host of the Fetch API. */
  readonly fetch = async (request: Request): Promise<Response> => {
    const service = this.service();
    const isDuplex = this.#options.duplex === true;
    return serveFetchRequest(request, isDuplex, (host) => new Connection(host, service));
  };

  /** Serves a request of `node:http`, or of a framework such as Express, whose body is unread. */
  readonly listener = (request: IncomingMessage, response: ServerResponse): void => {
    const service = this.service();
    serveNodeRequest(request, response, true, (host) => new Connection(host, service));
  };

  /**
   * Throws if the agent has no secret.
   * @internal
   */
  service(): Service {
    this.#service ??= this.serviceWith(this.#options.secret ?? secretsFromEnvironment());
    return this.#service;
  }

  /** @internal */
  serviceWith(secret: string | readonly string[]): Service {
    const secrets = [secret].flat();
    if (secrets.length === 0 || !secrets.every((it) => it && typeof it === "string")) {
      throw new Error(
        "An agent needs the secret that it has in taskhold.toml. Pass it as `secret`, or set " +
          "WORKER_SECRET. `taskhold dev` sets that for you.",
      );
    }
    installGuards();
    return {
      secrets,
      maxAgeSeconds: this.#maxAgeSeconds,
      start: (run, first, trace) => inTrace(trace, () => this.#start(run, first, trace)),
    };
  }

  #start(run: Run, first: FirstLine, { traceparent }: TraceHeaders): void {
    if (first.canceled) {
      // A hook is not replayed, so it may use the network. Its scope catches unhandled rejections.
      const scope = { task: undefined, run, step: undefined, isGuarded: false };
      const canceled = new CanceledTask(first, traceparent);
      scopes.run(scope, () => run.start(() => this.#runCancelHook(canceled)));
    } else {
      const task = new Task(run, traceparent);
      const scope = { task, run, step: undefined, isGuarded: true };
      scopes.run(scope, () => run.start(() => this.#function(task)));
    }
  }

  async #runCancelHook(task: CanceledTask): Promise<void> {
    const { onCancel } = this.#options;
    if (!onCancel) return;
    await stoppedBodies(task.id);
    await onCancel(task);
  }
}

/** Turns an async function that takes a `Task` into a worker. */
export function agent(run: AgentFunction): Agent;
export function agent(options: AgentOptions, run: AgentFunction): Agent;
export function agent(first: AgentOptions | AgentFunction, second?: AgentFunction): Agent {
  if (typeof first === "function" && second === undefined) return new Agent({}, first);
  return new Agent(first as AgentOptions, second as AgentFunction);
}

function secretsFromEnvironment(): string[] {
  const { WORKER_SECRET: secret = "", WORKER_SECRET_NEXT: next } = process.env;
  return next ? [secret, next] : [secret];
}
