/** Finds the `taskhold` server. */

import { accessSync, constants, statSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, dirname, join, resolve } from "node:path";
import process from "node:process";

const PROGRAM = process.platform === "win32" ? "taskhold.exe" : "taskhold";

/** The npm package that has the server for this machine, as `bin/taskhold`. */
export const PLATFORM_PACKAGE = `@taskhold/server-${process.platform}-${process.arch}`;

/** Returns the program that `TASKHOLD_BIN` names, or else the platform's package has, or `PATH`. */
export function findBinary(): string {
  const named = process.env.TASKHOLD_BIN;
  if (named) {
    const found = /[\\/]/.test(named) ? [resolve(named)].find(isProgram) : onPath(named);
    if (found) return found;
    throw new Error(`TASKHOLD_BIN is ${JSON.stringify(named)}, which is not a program.`);
  }
  const found = inPlatformPackage() ?? onPath(PROGRAM);
  if (found) return found;
  throw new Error(
    `The \`taskhold\` server was not found. Install ${PLATFORM_PACKAGE}, or run ` +
      "`cargo install --path .` in a checkout of taskhold. If you have the server already, set " +
      "TASKHOLD_BIN to its path.",
  );
}

function inPlatformPackage(): string | undefined {
  try {
    const manifest = createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/package.json`);
    return [join(dirname(manifest), "bin", PROGRAM)].find(isProgram);
  } catch {
    return undefined;
  }
}

/** npm's folders of commands are skipped, because a launcher there would look for itself. */
function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return folders
    .filter((folder) => folder && !folder.endsWith(join("node_modules", ".bin")))
    .map((folder) => resolve(folder, name))
    .find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
