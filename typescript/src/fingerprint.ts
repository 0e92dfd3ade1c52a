/** The hashes that identify a call: its fingerprint, its body's hash and its idempotency key. */

import { createHash } from "node:crypto";
import { toSaved } from "./values.js";
import type { Call, JsonObject, WireTask } from "./wire.js";

const FINGERPRINT_CHARS = 22;

/** Returns a hash of a step's input that is the same in every process. */
export function fingerprintOfInput(task: WireTask, input: unknown): string {
  return fingerprint(task, toSaved("A step's `input`", input, true));
}

/** Returns a hash of some JSON. It is salted for each task, because the JSON may be a secret. */
export function fingerprint(task: WireTask, json: unknown): string {
  let form = JSON.stringify(json, inCanonicalOrder);
  // A retried task has a new id, and its calls must still match those of the first one.
  if (task.id !== task.first_id) form = form.replaceAll(task.id, task.first_id);
  const digest = createHash("sha256").update(`${task.seed}${form}`).digest("base64url");
  return digest.slice(0, FINGERPRINT_CHARS);
}

function inCanonicalOrder(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  const { $: tag, value: items } = value as JsonObject;
  if ((tag === "Map" || tag === "Set" || tag === "entries") && Array.isArray(items)) {
    return [tag, items.map((item) => JSON.stringify(item, inCanonicalOrder)).sort()];
  }
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Returns the FNV-1a hash of a function's source, which only has to notice an edit. */
export function bodyHash(body: (...args: never[]) => unknown): string {
  const source = Function.prototype.toString.call(body);
  let hash = 0x811c9dc5;
  for (let index = 0; index < source.length; index++) {
    const code = source.charCodeAt(index);
    // White space is skipped, so that indenting a step does not count as an edit.
    if (code > 32) hash = Math.imul(hash ^ code, 0x01000193);
  }
  return (hash >>> 2).toString(36);
}

/** Returns a version 5 UUID, made as the protocol's page describes. */
export function idempotencyKey(task: WireTask, { key: [name, number], input, nth }: Call): string {
  const isByPosition = task.key_format === 1 || input == null;
  const bytes = createHash("sha1")
    .update(task.seed.replaceAll("-", ""), "hex")
    .update(isByPosition ? `${number}/${name}` : `${nth}/${name}/${input}`)
    .digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x50, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString("hex", 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
