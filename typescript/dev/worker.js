/** Serves the agent in a file for `taskhold dev`, on the port `PORT`, or says why not and exits. */

import { once } from "node:events";
import { connect } from "node:net";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { Agent, serve } from "../dist/index.js";

const [file = ""] = process.argv.slice(2);
const port = Number(process.env.PORT);

/**
 * @param {string} problem
 * @returns {never}
 */
function fail(problem) {
  console.error(problem);
  process.exit(1);
}

async function isServed() {
  const socket = connect(port, "127.0.0.1");
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

if (/\.m?ts$/.test(file) && !Reflect.get(process.features, "typescript")) {
  fail(
    `Node.js ${process.versions.node} does not run TypeScript. Install 22.18 or later, ` +
      "or give `dev` a JavaScript file.",
  );
}

const exported = await import(pathToFileURL(file).href);
const app = exported.app ?? exported.default;
// A file that calls `serve` itself has taken the port already.
if (!(await isServed())) {
  if (!(app instanceof Agent)) {
    fail(
      `${file} has no agent to serve. Write \`export const app = agent(...)\`, ` +
        "or call `await serve(app)` with no port.",
    );
  }
  await serve(app, { port });
}
