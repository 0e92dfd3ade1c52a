/**
 * Tells `taskhold dev` when the code under the working directory changes.
 *
 * The first line that it prints is empty once it watches, or else says what is wrong. Each further
 * line names a file that has changed. It watches each folder by itself, because on Linux a recursive
 * `fs.watch` would watch every file in node_modules.
 */

import { lstatSync, readdirSync, watch } from "node:fs";
import { basename, join } from "node:path";
import process from "node:process";

// Changes that follow each other within this time cause one reload.
const QUIET_MS = 50;

/** @type {Map<string, import("node:fs").FSWatcher>} */
const watchers = new Map();
/** @type {NodeJS.Timeout | undefined} */
let report;

/** @param {string} path */
function isIgnored(path) {
  return /^(\.|node_modules$)/.test(basename(path));
}

/** @param {string} path */
function isSource(path) {
  return path === ".env" || (!isIgnored(path) && /\.([cm]?[jt]s|[jt]sx)$/.test(path));
}

/**
 * Watches a folder and those in it, and returns the source files that they have.
 * @param {string} folder
 * @returns {string[]}
 */
function watchTree(folder) {
  watchers.get(folder)?.close();
  const watcher = watch(folder, (_, name) => name && onChange(join(folder, name)));
  watchers.set(folder, watcher);
  return readdirSync(folder).flatMap((name) => visit(join(folder, name)));
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function visit(path) {
  if (isSource(path)) return [path];
  try {
    return !isIgnored(path) && lstatSync(path).isDirectory() ? watchTree(path) : [];
  } catch (error) {
    const { code = "" } = /** @type {NodeJS.ErrnoException} */ (error);
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(code)) return [];
    throw error;
  }
}

/** @param {string} path */
function onChange(path) {
  const [file] = visit(path);
  if (!file) return;
  clearTimeout(report);
  report = setTimeout(() => console.log(JSON.stringify(file).slice(1, -1)), QUIET_MS);
}

try {
  watchTree(".");
  console.log();
} catch (error) {
  console.log(`Cannot watch ${process.cwd()}: ${/** @type {Error} */ (error).message}`);
}
