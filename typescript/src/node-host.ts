/** Serves an agent with `node:http`. */

import { once } from "node:events";
import {
  createServer,
  type IncomingMessage,
  type RequestListener,
  type ServerResponse,
} from "node:http";
import type { AddressInfo } from "node:net";
import process from "node:process";
import type { Agent } from "./agent.js";
import { checkOptions, type Duration, toMilliseconds } from "./checks.js";
import type { Connection, Host } from "./connection.js";

export interface ServeOptions {
  /** The default is the environment variable `PORT`, or else 9000. With 0, a free one is chosen. */
  port?: number;
  /** The address to listen on. The default is 127.0.0.1, so a container needs "0.0.0.0". */
  host?: string;
}

export interface RunningWorker {
  readonly url: string;
  readonly port: number;
  /**
   * Stops listening, and waits for the running tasks to end or park. After `grace`, which is 30
   * seconds by default, their steps are aborted, and run again on another worker.
   */
  close(grace?: Duration): Promise<void>;
}

export type RequestEvents = Pick<
  Connection,
  "onData" | "onRequestEnd" | "onDrain" | "onDisconnect"
>;

// A request lasts as long as its task runs. An idle connection is kept for longer than the server
// keeps it, so that the server never sends a request on one that is being closed.
const SERVER_OPTIONS = { requestTimeout: 0, headersTimeout: 60_000, keepAliveTimeout: 120_000 };
const IDLE_CHECK_MS = 50;
const REFUSED_REQUEST_MS = 5000;

/** Serves an agent over HTTP, and returns once it is listening. */
export async function serve(app: Agent, options: ServeOptions = {}): Promise<RunningWorker> {
  if (typeof app?.service !== "function") {
    throw new TypeError("`serve` takes what `agent` returns.");
  }
  checkOptions(options, ["port", "host"]);
  app.service();
  return listen(app.listener, options);
}

export async function listen(
  listener: RequestListener,
  { port = Number(process.env.PORT || 9000), host = "127.0.0.1" }: ServeOptions,
): Promise<RunningWorker> {
  const server = createServer(SERVER_OPTIONS, listener);
  await once(server.listen({ port, host, backlog: 4096 }), "listening");
  const bound = (server.address() as AddressInfo).port;
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${bound}/`,
    port: bound,
    async close(grace = "30s") {
      const deadline = Date.now() + toMilliseconds("`grace`", grace);
      const sweep = () =>
        Date.now() < deadline ? server.closeIdleConnections() : server.closeAllConnections();
      // A busy connection might otherwise never be idle when the sweep comes.
      server.prependListener("request", (_, response) => response.setHeader("connection", "close"));
      const closed = new Promise((resolve) => server.close(resolve));
      const sweeper = setInterval(sweep, IDLE_CHECK_MS);
      sweep();
      await closed;
      clearInterval(sweeper);
    },
  };
}

export function serveNodeRequest(
  request: IncomingMessage,
  response: ServerResponse,
  isDuplex: boolean,
  connect: (host: Host) => RequestEvents,
): void {
  const connection = connect({
    method: request.method ?? "",
    header: (name) => request.headers[name] as string | undefined,
    isDuplex,
    open(status, headers) {
      response.writeHead(status, headers);
      // A request has no time limit, so a stranger must not be able to keep one open.
      if (status === 200) return;
      setTimeout(() => request.complete || request.destroy(), REFUSED_REQUEST_MS).unref();
    },
    write(text) {
      // Without the cork, Node would hold the text back until the running code has ended.
      response.cork();
      const hasSpace = response.write(text);
      response.uncork();
      return hasSpace;
    },
    end: (text) => response.end(text),
  });
  request.on("data", (chunk) => connection.onData(chunk));
  // If middleware has read the body, no further event comes.
  if (request.readableEnded) connection.onRequestEnd();
  else request.on("end", () => connection.onRequestEnd());
  response.on("drain", () => connection.onDrain());
  response.on("close", () => connection.onDisconnect());
}
