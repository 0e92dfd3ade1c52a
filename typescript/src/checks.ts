/** Checks the arguments that an agent passes, so that a mistake is thrown where it was made. */

import { Buffer } from "node:buffer";
import { Misuse, quote } from "./errors.js";

/** A length of time: a number of milliseconds, or a text such as "10s" or "3d". */
export type Duration = number | `${number}${"ms" | "s" | "m" | "h" | "d"}`;

const MILLISECONDS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };
const MAX_MILLISECONDS = 365_000 * 864e5;
const MAX_COUNT = 2 ** 32 - 1;
const MAX_NAME_BYTES = 256;
const MAX_STATE_KEY_BYTES = 200;
const MAX_JSON_DEPTH = 100;

/** A negative duration counts as zero, because the time left until a date can be negative. */
export function toMilliseconds(what: string, duration: Duration): number {
  let length = duration;
  if (typeof duration === "string") {
    const [, count, unit = ""] = /^(-?[\d.]+)(ms|s|m|h|d)$/.exec(duration) ?? [];
    length = Number(count) * (MILLISECONDS[unit] ?? Number.NaN);
  }
  if (typeof length === "number" && length <= MAX_MILLISECONDS) return Math.max(length, 0);
  throw new Misuse(
    `${what} must be a number of milliseconds or a text such as "10s" or "3d", of at most 1,000 ` +
      `years, not ${show(duration)}.`,
  );
}

export function toSeconds(what: string, duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : toMilliseconds(what, duration) / 1000;
}

export function checkName(what: string, name: unknown, maxBytes = MAX_NAME_BYTES): void {
  if (typeof name !== "string" || !name || !name.isWellFormed() || isLonger(name, maxBytes)) {
    throw new Misuse(`${what} must be a string of 1 to ${maxBytes} bytes, not ${show(name)}.`);
  }
}

export function checkStateKey(key: string): void {
  checkName("A key of the state", key, MAX_STATE_KEY_BYTES);
  if (key.includes("\0")) throw new Misuse("A key of the state cannot hold a NUL.");
}

export function checkCount(what: string, count: number): void {
  if (!Number.isInteger(count) || count < 0 || count > MAX_COUNT) {
    throw new Misuse(`${what} must be a whole number from 0 to ${MAX_COUNT}, not ${show(count)}.`);
  }
}

/** Checks the type of a value that may be left out. */
export function checkOptional(
  what: string,
  value: unknown,
  type: "string" | "boolean" | "function" | "object",
): void {
  if (value !== undefined && (typeof value !== type || value === null || Array.isArray(value))) {
    throw new Misuse(`${what} must be of type ${type}, not ${show(value)}.`);
  }
}

/** Refuses an unknown option, since a misspelled `atMostOnce` would otherwise go unnoticed. */
export function checkOptions(options: object, known: readonly string[]): void {
  checkOptional("The options", options, "object");
  for (const name in options) {
    if (!known.includes(name)) {
      throw new Misuse(`There is no option ${quote(name)}. Choose from ${known.join(", ")}.`);
    }
  }
}

/**
 * Refuses a value that `JSON.stringify` would throw on or lose, such as a `Map`. If the agent will
 * read the value back, `isExact` also refuses one that would come back as another type, as a `Date`.
 */
export function checkJson(what: string, value: unknown, isExact = false, depth = 0): void {
  if (value == null || typeof value === "string" || typeof value === "boolean") return;
  if (Number.isFinite(value)) return;
  if (depth > MAX_JSON_DEPTH) throw new Misuse(`${what} contains itself, or is nested too deeply.`);
  if (typeof value === "object") {
    if (!isExact && "toJSON" in value && typeof value.toJSON === "function") {
      checkJson(what, value.toJSON(), isExact, depth + 1);
      return;
    }
    if (Array.isArray(value) || isPlainObject(value)) {
      for (const item of Object.values(value)) checkJson(what, item, isExact, depth + 1);
      return;
    }
  }
  throw new Misuse(
    `${what} must be JSON, but it holds ${show(value)}. Convert that to strings, numbers, ` +
      "arrays and plain objects first.",
  );
}

/** This also holds for an object from another realm, as under some test runners. */
export function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function isLonger(text: string, bytes: number): boolean {
  return text.length * 3 > bytes && Buffer.byteLength(text) > bytes;
}

function show(value: unknown): string {
  if (typeof value === "string") return quote(value.slice(0, 40));
  if (value == null || typeof value === "number") return String(value);
  return `a value of type ${typeof value === "object" ? value.constructor?.name : typeof value}`;
}
