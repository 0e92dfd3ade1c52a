/** Messages, artifacts and their parts, and their conversion to and from A2A's JSON. */

import { Buffer } from "node:buffer";
import { checkJson, checkOptional } from "./checks.js";
import { Misuse } from "./errors.js";
import type { A2aTask, JsonObject, Received, WireArtifact, WireMessage, WirePart } from "./wire.js";

/** A string becomes a text part, bytes a file part, and other JSON a data part. */
export type Content = string | Uint8Array | Part | readonly Part[] | Message | JsonData;

type JsonData = object | number | boolean | null;

/** One piece of a message or an artifact: `text`, a file's `raw` bytes, a `url`, or `data`. */
export class Part {
  declare readonly text?: string;
  declare readonly raw?: Uint8Array;
  declare readonly url?: string;
  declare readonly data?: unknown;
  declare readonly filename?: string;
  declare readonly mediaType?: string;
  declare readonly metadata?: JsonObject;

  constructor(fields: Part) {
    Object.assign(this, fields);
  }
}

/** The client's request that carried a message. It never holds the caller's credentials. */
export interface ClientRequest {
  readonly method: string;
  readonly peer: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  readonly extensions: readonly string[];
  readonly acceptedOutputModes: readonly string[];
  readonly metadata: JsonObject;
}

/** A message from a client or an agent. An agent sends only its `parts` and its `metadata`. */
export class Message {
  readonly parts: readonly Part[];
  readonly metadata: JsonObject;
  readonly id: string;
  readonly role: string;
  readonly extensions: readonly string[];
  readonly referenceTaskIds: readonly string[];
  readonly request: ClientRequest;

  constructor(parts: readonly Part[], fields: Partial<Omit<Message, "parts" | "text">> = {}) {
    this.parts = parts;
    this.metadata = fields.metadata ?? {};
    this.id = fields.id ?? "";
    this.role = fields.role ?? "ROLE_AGENT";
    this.extensions = fields.extensions ?? [];
    this.referenceTaskIds = fields.referenceTaskIds ?? [];
    this.request = fields.request ?? requestFromWire();
  }

  /** The text of all the text parts, joined with line breaks. */
  get text(): string {
    return textsOf(this.parts).join("\n");
  }
}

/** An output of a task. */
export class Artifact {
  readonly id: string;
  readonly name: string | undefined;
  readonly description: string | undefined;
  readonly parts: readonly Part[];
  readonly metadata: JsonObject;

  /** Reads an artifact from its JSON form in A2A 1.0. */
  constructor(artifact: WireArtifact) {
    this.id = artifact.artifactId;
    this.name = artifact.name;
    this.description = artifact.description;
    this.parts = (artifact.parts ?? []).map(partFromWire);
    this.metadata = artifact.metadata ?? {};
  }

  /** The text of all the text parts. Nothing is put between them, as they may be chunks. */
  get text(): string {
    return textsOf(this.parts).join("");
  }
}

/** How a child ended. */
export interface ChildResult {
  readonly id: string;
  readonly state: "completed" | "failed" | "canceled" | "rejected";
  /** The text of its artifacts, one on each line. If they have none, that of its last status. */
  readonly text: string;
  readonly artifacts: readonly Artifact[];
}

export function resultFromWire({ id, status, artifacts: wire = [] }: A2aTask): ChildResult {
  const artifacts = wire.map((artifact) => new Artifact(artifact));
  const texts = artifacts.map((artifact) => artifact.text).filter(Boolean);
  const text = texts.join("\n") || (status.message ? messageFromWire(status.message).text : "");
  const state = status.state.replace("TASK_STATE_", "").toLowerCase() as ChildResult["state"];
  return { id, state, text, artifacts };
}

export function messageFromWire(message: WireMessage, request?: Received["request"]): Message {
  return new Message(message.parts.map(partFromWire), {
    metadata: message.metadata,
    id: message.messageId,
    role: message.role,
    extensions: message.extensions,
    referenceTaskIds: message.referenceTaskIds,
    request: requestFromWire(request),
  });
}

export function messageToWire(content: Content): WireMessage {
  const parts = partsToWire(content);
  if (!(content instanceof Message)) return { parts };
  checkMetadata(content.metadata);
  return { parts, metadata: content.metadata };
}

export function partsToWire(content: Content): WirePart[] {
  if (content instanceof Message) {
    if (!Array.isArray(content.parts) || content.parts.length === 0) {
      throw new Misuse("A message needs an array of one part or more.");
    }
    return content.parts.map(partToWire);
  }
  const hasParts = Array.isArray(content) && content.some((item) => item instanceof Part);
  return hasParts ? content.map(partToWire) : [partToWire(content)];
}

function partToWire(content: unknown): WirePart {
  if (typeof content === "string") return { text: content };
  if (content === undefined) throw new Misuse("The content to send is undefined.");
  if (content instanceof Uint8Array) return { raw: Buffer.from(content).toString("base64") };
  if (!(content instanceof Part)) {
    checkJson("A data part", content);
    return { data: content };
  }
  const { text, raw, url, data, filename, mediaType, metadata } = content;
  for (const [name, value] of Object.entries({ text, url, filename, mediaType })) {
    checkOptional(`A part's \`${name}\``, value, "string");
  }
  if ([text, raw, url, data].filter((it) => it !== undefined).length !== 1) {
    throw new Misuse("A part holds exactly one of `text`, `raw`, `url` and `data`.");
  }
  if (raw !== undefined && !(raw instanceof Uint8Array)) {
    throw new Misuse("A part's `raw` must be a Uint8Array.");
  }
  checkJson("A data part", data);
  checkMetadata(metadata);
  return { text, url, data, ...(raw && partToWire(raw)), filename, mediaType, metadata };
}

function checkMetadata(metadata: unknown): void {
  checkOptional("`metadata`", metadata, "object");
  checkJson("`metadata`", metadata);
}

function partFromWire(part: WirePart): Part {
  if (part.raw === undefined) return new Part(part as Part);
  return new Part({ ...part, raw: new Uint8Array(Buffer.from(part.raw, "base64")) });
}

function requestFromWire(request: Received["request"] = {}): ClientRequest {
  return {
    method: request.method ?? "",
    peer: request.peer ?? undefined,
    headers: request.headers ?? {},
    extensions: request.extensions ?? [],
    acceptedOutputModes: request.accepted_output_modes ?? [],
    metadata: request.metadata ?? {},
  };
}

function textsOf(parts: readonly Part[]): string[] {
  return parts.map((part) => part.text).filter((text) => text !== undefined);
}
