// Formats numbers, sizes and times for display.

import { serverNow } from "./server.js";

const numberFormat = new Intl.NumberFormat("en");
const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumFractionDigits: 1,
});
const timeFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dateTimeFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {[number, string][]} */
const UNITS = [
  [DAY, "d"],
  [HOUR, "h"],
  [MINUTE, "min"],
  [SECOND, "s"],
];

/** @param {number} n */
export const formatCount = (n) => numberFormat.format(n);

/** @param {number} n */
export const formatShortCount = (n) => compactFormat.format(n);

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${formatCount(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {string[]} names */
export const quotedList = (names) => names.map((name) => `“${name}”`).join(", ");

/** @param {number} n */
export function formatBytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return power ? `${(n / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB` : `${n} B`;
}

/**
 * Formats a length of time, as in `40 ms`, `2.5 s` or `3 h 20 min`.
 * @param {number} ms
 */
export function formatDuration(ms) {
  if (ms < SECOND) return `${Math.max(0, Math.floor(ms))} ms`;
  if (ms < MINUTE) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  return inUnits(ms, 2);
}

/**
 * Formats a time relative to now, as in `5 min ago` or `in 2 h`.
 * @param {Time} time
 */
export function formatRelative(time) {
  const ms = serverNow() - Date.parse(time);
  if (Math.abs(ms) < SECOND) return "just now";
  return ms > 0 ? `${inUnits(ms, 1)} ago` : `in ${timeLeft(-ms)}`;
}

/**
 * Rounds up to whole minutes, so that a timer of two hours that has just been set says "2 h".
 * @param {number} ms a second or more
 */
function timeLeft(ms) {
  const unit = ms < MINUTE ? SECOND : MINUTE;
  return inUnits(Math.ceil(ms / unit) * unit, 2);
}

/**
 * @param {number} ms a second or more
 * @param {number} maxUnits how many units to use
 */
function inUnits(ms, maxUnits) {
  const units = UNITS.filter(([size]) => size <= ms).slice(0, maxUnits);
  const amounts = units.map(([size, name], index) => {
    const amount = Math.floor((ms % (units[index - 1]?.[0] ?? Infinity)) / size);
    return amount && `${formatCount(amount)} ${name}`;
  });
  return amounts.filter(Boolean).join(" ");
}

/** @param {Time | number} time */
export const timeOfDay = (time) => timeFormat.format(new Date(time));

/** @param {Time | number} time */
export const dateAndTime = (time) => dateTimeFormat.format(new Date(time));

/**
 * Shortens an id to its end, because ids that were made at about the same time begin alike.
 * @param {string} id
 */
export const shortId = (id) => `…${id.slice(-8)}`;

/**
 * Names a push config by its id, which is shortened if the server generated it.
 * @param {string} id
 */
export const configName = (id) => (/^[0-9a-f-]{36}$/.test(id) ? shortId(id) : id);

/**
 * Returns a task's title, which is the start of its first message if that is readable and has text.
 * @param {TaskSummary} task
 */
export function taskTitleText({ preview, unreadable }) {
  if (unreadable) return "A task whose log cannot be read";
  return /[^\s\p{Cf}]/u.test(preview) ? preview.trim() : "A message with no text";
}
