/** Serves one request from the server, which carries one attempt or, if it is shared, many. */

import type { Buffer } from "node:buffer";
import { randomUUID } from "node:crypto";
import { log, messageOf } from "./errors.js";
import { Outbox, type ReplyBody, Writer } from "./outbox.js";
import { Run } from "./run.js";
import { type HeaderReader, RequestRefused, Verifier } from "./signature.js";
import type { TraceHeaders } from "./tracing.js";
import { encode, type FirstLine, type LaterLine, LineSplitter } from "./wire.js";

const PROTOCOL = 1;
// The server sends this version to check that the worker is up, without running a task.
const PROBE_PROTOCOL = 0;

// After the first number of heartbeats without a line from the server, an attempt ends as soon as
// it needs one. After the second, the server is assumed to be gone.
const MISSED_HEARTBEATS_BEFORE_IDLE = 2;
const MISSED_HEARTBEATS_BEFORE_STOP = 12;

const ABILITIES = ["claims", "stop", "start"];
const ABILITIES_LINE = `${encode({ abilities: ABILITIES })}\n`;
const DUPLEX_ABILITIES_LINE = `${encode({ abilities: [...ABILITIES, "stay", "share"] })}\n`;

const REPLY_HEADERS = { "content-type": "application/x-ndjson", "x-accel-buffering": "no" };

// Some hosts have neither a clock nor random numbers until a request comes, so these are set late.
let startedAt = Date.now();
let processId: string | undefined;

/** One HTTP request, and the means to reply to it. */
export interface Host extends ReplyBody {
  readonly method: string;
  readonly header: HeaderReader;
  /** Whether the request's body is known to keep arriving while the reply is written. */
  readonly isDuplex: boolean;
  /** Starts the reply. */
  open(status: number, headers: Record<string, string>): void;
}

/** What a connection needs from the agent that it serves. */
export interface Service {
  readonly secrets: readonly string[];
  readonly maxAgeSeconds: number;
  start(run: Run, first: FirstLine, trace: TraceHeaders): void;
}

type SharedItem = FirstLine | LaterLine | "end" | "drop";

/** The host calls the public methods as its request goes on. None of them throws. */
export class Connection {
  readonly #host: Host;
  readonly #service: Service;
  readonly #outbox: Outbox;
  readonly #lines = new LineSplitter();
  readonly #runs = new Map<number, Run>();
  #verifier: Verifier | undefined;
  #state: "new" | "single" | "shared" | "closed" = "new";
  #hasRequestEnded = false;
  #highestId = -1;
  #heartbeat: NodeJS.Timeout | undefined;
  #missedHeartbeats = 0;

  constructor(host: Host, service: Service) {
    this.#host = host;
    this.#service = service;
    this.#outbox = new Outbox(host);
    if (host.method !== "POST") {
      this.#replyWithText(405, "This is a taskhold worker. Send messages to its server.");
      return;
    }
    try {
      this.#verifier = new Verifier(host.header, service.secrets, service.maxAgeSeconds);
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Whether the request's headers have ruled it out. */
  get isRefused(): boolean {
    return !this.#verifier;
  }

  onData(chunk: Buffer): void {
    const verifier = this.#verifier;
    if (!verifier || this.#state === "closed") return;
    if (this.#missedHeartbeats > MISSED_HEARTBEATS_BEFORE_IDLE) this.#setCanReceive(true);
    this.#missedHeartbeats = 0;
    try {
      for (const line of this.#lines.push(chunk)) this.#read(line, verifier);
    } catch (error) {
      this.#fail(error);
    }
  }

  onRequestEnd(): void {
    this.#hasRequestEnded = true;
    if (this.#state === "new") {
      const reason = "The request has no first line. Check that no middleware reads its body.";
      this.#fail(new RequestRefused(400, reason));
    }
    this.#setCanReceive(false);
    this.#closeIfDone();
  }

  onDrain(): void {
    this.#outbox.onDrain();
  }

  onDisconnect(): void {
    this.#outbox.abandon();
    this.#close();
  }

  #read(line: Buffer, verifier: Verifier): void {
    if (this.#state === "new") {
      this.#open(JSON.parse(verifier.verifyFirst(line)));
    } else if (this.#state !== "closed" && line.length > 1) {
      const content = JSON.parse(verifier.verifyNext(line));
      if (this.#state === "single") this.#runs.get(0)?.receive(content);
      else for (const [id, item] of content) this.#readShared(id, item);
    }
  }

  #open(first: FirstLine & { shared?: boolean }): void {
    if (first.protocol === PROBE_PROTOCOL) {
      this.#replyWithText(426, "This worker is well.");
      return;
    }
    if (first.protocol !== PROTOCOL) {
      throw new RequestRefused(426, "taskhold speaks another protocol than this package.");
    }
    if (!first.shared && first.now === undefined) {
      throw new RequestRefused(426, "taskhold is older than this package. Upgrade the server.");
    }
    const { header, isDuplex } = this.#host;
    processId ??= randomUUID();
    this.#host.open(200, { ...REPLY_HEADERS, "taskhold-process": processId });
    this.#state = first.shared ? "shared" : "single";
    this.#heartbeat = setInterval(() => this.#onHeartbeat(), first.heartbeat * 1000);
    // Some hosts do not send the headers until there is a body, so something is always written.
    const abilities = isDuplex ? DUPLEX_ABILITIES_LINE : ABILITIES_LINE;
    this.#outbox.put(first.shared || first.canceled ? "\n" : abilities);
    if (first.shared) return;
    this.#startRun(0, first, {
      traceparent: header("traceparent"),
      tracestate: header("tracestate"),
    });
  }

  #readShared(id: number, item: SharedItem): void {
    const run = this.#runs.get(id);
    if (item === "end") run?.setCanReceive(false);
    else if (item === "drop") run?.end();
    else if (!("task" in item)) run?.receive(item);
    else if (id > this.#highestId) {
      this.#highestId = id;
      this.#startRun(id, item, { traceparent: item.traceparent, tracestate: item.tracestate });
    }
  }

  #startRun(id: number, first: FirstLine, trace: TraceHeaders): void {
    const writer = new Writer(this.#outbox, this.#state === "shared" ? `${id} ` : "", () => {
      this.#runs.delete(id);
      this.#closeIfDone();
    });
    try {
      const run = new Run(first, writer);
      this.#runs.set(id, run);
      this.#service.start(run, first, trace);
    } catch (error) {
      log(`An attempt could not start. ${messageOf(error)}`);
      writer.close("");
    }
  }

  /** Silence is counted in heartbeats, so that a blocked event loop is not blamed on the server. */
  #onHeartbeat(): void {
    this.#outbox.put("\n");
    if (this.#hasRequestEnded) return;
    this.#missedHeartbeats += 1;
    if (this.#missedHeartbeats > MISSED_HEARTBEATS_BEFORE_STOP) {
      this.#fail(new Error("taskhold has fallen silent."));
    } else if (this.#missedHeartbeats > MISSED_HEARTBEATS_BEFORE_IDLE) {
      this.#setCanReceive(false);
    }
  }

  #setCanReceive(canReceive: boolean): void {
    for (const run of this.#runs.values()) run.setCanReceive(canReceive);
  }

  #fail(error: unknown): void {
    // The text of a syntax error quotes the line, which may hold a user's data.
    const reason = error instanceof SyntaxError ? "A line is not JSON." : messageOf(error);
    if (this.#state === "new") {
      log(`A request was refused. ${reason}`);
      this.#replyWithText(error instanceof RequestRefused ? error.status : 400, reason);
    } else {
      log(`A request was stopped. ${reason}`);
      this.#close();
    }
  }

  /** The server tries its held tasks again when it sees a newer process, which may have new code. */
  #replyWithText(status: number, text: string): void {
    startedAt ||= Date.now();
    this.#state = "closed";
    this.#host.open(status, {
      "content-type": "text/plain; charset=utf-8",
      allow: "POST",
      "taskhold-started": String(startedAt),
    });
    this.#host.end(`${text}\n`);
    this.#outbox.abandon();
  }

  #closeIfDone(): void {
    if (this.#runs.size === 0 && (this.#state === "single" || this.#hasRequestEnded)) this.#close();
  }

  #close(): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    clearInterval(this.#heartbeat);
    for (const run of this.#runs.values()) run.end();
    this.#outbox.end();
  }
}
