/** The lines of the worker protocol, and their JSON encoding. */

import { Buffer } from "node:buffer";
import { Misuse } from "./errors.js";

export type JsonObject = { [name: string]: unknown };

/** Identifies a call in the journal, by its name and a number that is unique for that name. */
export type Key = readonly [name: string, number: number];

export type Kind =
  "step" | "question" | "timer" | "signal" | "state" | "messages" | "child" | "child_end";

/** A call that is saved in the journal, or is about to be. */
export interface Call {
  key: Key;
  /** A wait that an older server saved has no kind. */
  kind?: Kind | null;
  /** The fingerprint of the call's input. */
  input?: string | null;
  /** How many calls of the same name and input came before it. */
  nth?: number | null;
  /** The hash of the function that a saved step ran. */
  body?: string | null;
  /** Whether an operator has said to use its outcome although the code has changed. */
  loose?: boolean;
}

export interface WireError {
  kind: string;
  message: string;
  details?: unknown;
}

export type Outcome =
  "elapsed" | { value?: unknown; error?: WireError; answer?: Received; signal?: unknown };

export interface OutcomeLine {
  key: Key;
  outcome: Outcome;
  at: number;
  start?: boolean;
}

export interface OrderLine {
  key: Key;
  attempt: number;
}

export type LaterLine = OutcomeLine | OrderLine | { stop: true } | { rest: true };

export interface FirstLine {
  protocol: number;
  task: WireTask;
  calls: Call[];
  journal: OutcomeLine[];
  run: OrderLine[];
  now?: number;
  heartbeat: number;
  canceled: boolean;
  start?: boolean;
  stay?: boolean;
  traceparent?: string;
  tracestate?: string;
}

export interface WireTask extends Received {
  id: string;
  first_id: string;
  context_id: string;
  tenant: string;
  caller: string;
  agent_version: string;
  created_at: number;
  parent_id?: string;
  steering?: boolean;
  preamble?: WireMessage[];
  seed: string;
  key_format: number;
}

/** A client's message, with the request that carried it. */
export interface Received {
  message: WireMessage;
  request?: {
    method?: string;
    peer?: string | null;
    headers?: Record<string, string>;
    extensions?: string[];
    accepted_output_modes?: string[];
    metadata?: JsonObject;
  };
}

export interface WirePart {
  text?: string;
  raw?: string;
  url?: string;
  data?: unknown;
  filename?: string;
  mediaType?: string;
  metadata?: JsonObject;
}

export interface WireMessage {
  parts: WirePart[];
  metadata?: JsonObject;
  messageId?: string;
  role?: string;
  extensions?: string[];
  referenceTaskIds?: string[];
}

export interface WireArtifact {
  artifactId: string;
  name?: string;
  description?: string;
  parts?: WirePart[];
  metadata?: JsonObject;
}

/** A task in the JSON form of A2A 1.0. */
export interface A2aTask {
  id: string;
  contextId: string;
  status: { state: string; message?: WireMessage; timestamp?: string };
  artifacts?: WireArtifact[];
  history?: WireMessage[];
  metadata?: JsonObject;
}

const MAX_LINE_MIB = 16;
const MAX_LINE_BYTES = MAX_LINE_MIB << 20;
const MAX_BYTES_PER_CHAR = 3;

/** Returns a text that stands for a key, for use in maps. */
export function idOf(key: Key): string {
  return `${key[1]}/${key[0]}`;
}

/** Encodes a line, without its line break. If it is too long, the error starts with `what`. */
export function encode(line: object, what = "A line"): string {
  let text = JSON.stringify(line);
  // Half of a surrogate pair is written as an escape that the server refuses.
  if (text.includes("\\ud")) {
    text = text.replace(/\\\\|\\ud[89a-f]../g, (it) => (it === "\\\\" ? it : "\ufffd"));
  }
  if (
    text.length * MAX_BYTES_PER_CHAR > MAX_LINE_BYTES &&
    Buffer.byteLength(text) > MAX_LINE_BYTES
  ) {
    throw new Misuse(
      `${what} is larger than ${MAX_LINE_MIB} MiB. Put it in a store of your own, and use its key.`,
    );
  }
  return text;
}

/** Cuts a body into lines as its chunks arrive. */
export class LineSplitter {
  #unfinished: Buffer[] = [];

  /** Returns the lines that this chunk completes, each with its line break. */
  push(chunk: Buffer): Buffer[] {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, start)) {
      const piece = chunk.subarray(start, end + 1);
      lines.push(
        this.#unfinished.length ? Buffer.concat([...this.#unfinished.splice(0), piece]) : piece,
      );
      start = end + 1;
    }
    if (start < chunk.length) this.#unfinished.push(chunk.subarray(start));
    return lines;
  }
}
