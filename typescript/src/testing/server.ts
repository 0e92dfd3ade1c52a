/** The server of one test: a `taskhold test-server` process, with a database of its own. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { findBinary } from "../binary.js";
import type { JsonObject } from "../wire.js";
import { Refused, Stuck } from "./errors.js";

// The server answers at once, or within the patience that it was given. This is for a slow machine.
const GRACE_MS = 60_000;
const MAX_LOG_CHARS = 10_000;

// A test may replace the global timers with fake ones.
const { setTimeout, clearTimeout } = globalThis;

/** Takes orders about time and replays on its standard input, and all else over HTTP. */
export class Server {
  url = "";
  readonly #folder: string;
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #replies: AsyncIterator<string>;
  readonly #closed: Promise<unknown>;
  #lastOrder: Promise<unknown> = Promise.resolve();
  #log = "";

  static async start(config: JsonObject): Promise<Server> {
    const binary = findBinary();
    const lines = Object.entries(config).map(([key, value]) => `${key} = ${toToml(value)}\n`);
    const folder = await mkdtemp(join(tmpdir(), "taskhold-"));
    await writeFile(join(folder, "taskhold.toml"), lines.join(""));
    const server = new Server(binary, folder);
    try {
      server.url = (await server.#nextReply<{ url: string }>(0)).url;
      return server;
    } catch (error) {
      await server.stop();
      throw error;
    }
  }

  private constructor(binary: string, folder: string) {
    // Settings that are meant for the developer's own server must not reach this one.
    const variables = Object.entries(process.env).filter(([it]) => !/^(TASKHOLD|OTEL)_/.test(it));
    const child = spawn(binary, ["test-server", folder], { env: Object.fromEntries(variables) });
    const addToLog = (text: unknown) => {
      this.#log = `${this.#log}${text}`.slice(-MAX_LOG_CHARS);
    };
    child.on("error", addToLog).stderr.on("data", addToLog);
    // If the server has stopped, the missing reply says so, with the log.
    child.stdin.on("error", () => {});
    this.#folder = folder;
    this.#process = child;
    this.#replies = createInterface(child.stdout)[Symbol.asyncIterator]();
    this.#closed = new Promise((resolve) => child.on("close", resolve));
  }

  /** Gives an order that may take this long, after any earlier ones, and returns the reply. */
  order<Reply>(line: JsonObject, milliseconds = 0): Promise<Reply> {
    const reply = this.#lastOrder.then(() => {
      this.#process.stdin.write(`${JSON.stringify(line)}\n`);
      return this.#nextReply<Reply>(milliseconds);
    });
    this.#lastOrder = reply.catch(() => {});
    return reply;
  }

  /** Gets a path, or posts `body` to it. This avoids `fetch`, which a test may have replaced. */
  async request<Reply>(path: string, body?: JsonObject): Promise<Reply> {
    const options = {
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json" },
      signal: AbortSignal.timeout(GRACE_MS),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      httpRequest(`${this.url}${path}`, options, resolve)
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
    const reply = (await json(response)) as Reply & { error?: { message: string } };
    if (reply.error) throw new Refused(reply.error.message);
    return reply;
  }

  async stop(): Promise<void> {
    this.#process.kill("SIGKILL");
    await this.#closed;
    await rm(this.#folder, { recursive: true, force: true });
  }

  async #nextReply<Reply>(milliseconds: number): Promise<Reply> {
    let isLate = false;
    // A reply that came late would be taken for that of the next order.
    const timer = setTimeout(() => {
      isLate = this.#process.kill("SIGKILL");
    }, milliseconds + GRACE_MS);
    const { done, value } = await this.#replies.next();
    clearTimeout(timer);
    if (done) {
      await this.#closed;
      if (isLate) throw new Stuck(`The server does not answer. ${this.#log}`);
      const reason = this.#log.includes("unrecognized subcommand")
        ? "It is older than this package. Install the same version of both."
        : this.#log.trim();
      throw new Refused(`The server has stopped. ${reason}`);
    }
    const reply = JSON.parse(value);
    if (reply.error) throw new Refused(reply.error);
    return reply;
  }
}

function toToml(value: unknown): string {
  // The server would replace a dollar sign and a name in braces with a variable.
  if (typeof value === "string") return JSON.stringify(value.replaceAll("${", () => "$${"));
  if (Array.isArray(value)) return `[${value.map(toToml).join(", ")}]`;
  if (typeof value !== "object" || value === null) return String(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${toToml(key)} = ${toToml(item)}`).join(", ")}}`;
}
