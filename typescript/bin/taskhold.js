#!/usr/bin/env node
/** The `taskhold` command, which runs the server from the package for this platform. */

import { spawn } from "node:child_process";
import { realpathSync } from "node:fs";
import { constants } from "node:os";
import process from "node:process";
import { fileURLToPath } from "node:url";
import { findBinary, PLATFORM_PACKAGE } from "../dist/binary.js";

/** @param {string} program */
function run(program) {
  const args = process.argv.slice(2);
  // Where Node.js can, the server takes this process over, so that even SIGKILL reaches it.
  if ("execve" in process && typeof process.execve === "function" && process.platform !== "win32") {
    process.execve(program, [program, ...args], process.env);
  }
  const server = spawn(program, args, { stdio: "inherit" });
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
    process.on(signal, () => server.kill(signal));
  }
  server.on("error", fail);
  server.on("exit", (code, signal) => {
    process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1));
  });
}

/** @param {unknown} error */
function fail(error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}

try {
  const program = findBinary();
  // After `npm install --global`, the `taskhold` on the path is this file.
  if (realpathSync(program) === fileURLToPath(import.meta.url)) {
    throw new Error(`${program} only launches the server. Install ${PLATFORM_PACKAGE} as well.`);
  }
  run(program);
} catch (error) {
  fail(error);
}
