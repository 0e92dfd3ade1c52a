// Starts the servers that the tests use: the real binary, the travel example, Postgres and a
// webhook receiver. All of them listen on loopback.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const LISTENING_PREFIX = "taskhold is listening on ";

/** Starts `taskhold serve` with this configuration, on a fresh SQLite file. */
export const startTaskhold = (config) =>
  start(process.env.TASKHOLD_BIN, (address) => ["serve", "--listen", address], config);

export const startTravel = () =>
  start(join(dirname(process.env.TASKHOLD_BIN), "examples", "travel"), (address) => [address]);

async function start(program, flagsFor, config) {
  const cwd = await mkdtemp(join(tmpdir(), "taskhold-"));
  const configure = (text) => writeFile(join(cwd, "taskhold.toml"), text);
  if (config) await configure(config);
  let running = await launch(program, flagsFor("127.0.0.1:0"), cwd);
  const { url } = running;
  return {
    url,
    /** The SQLite file. */
    database: join(cwd, "taskhold.db"),
    send: (text, options) => send(url, text, options),
    stop: () => running.stop(),
    kill: (signal) => running.kill(signal),
    configure,
    async restart(newConfig) {
      if (newConfig) await configure(newConfig);
      running = await launch(program, flagsFor(new URL(url).host), cwd);
    },
    async remove() {
      await running.stop();
      await rm(cwd, { recursive: true });
    },
  };
}

async function launch(program, flags, cwd) {
  // Only these variables are passed, so that the developer's own TASKHOLD_* settings have no
  // effect.
  const child = spawn(program, flags, { cwd, env: { PATH: process.env.PATH, TMPDIR: cwd } });
  const log = child.stderr.toArray();
  const closed = once(child, "close");
  const lines = createInterface(child.stdout);
  const [line] = await Promise.race([once(lines, "line"), closed]);
  const stop = () => {
    child.kill();
    child.kill("SIGCONT");
    return closed;
  };
  if (!String(line).startsWith(LISTENING_PREFIX)) {
    await stop();
    throw new Error(`${program} did not start: ${(await log).join("")}`);
  }
  return { url: line.slice(LISTENING_PREFIX.length), stop, kill: (signal) => child.kill(signal) };
}

/** Starts a task as an A2A client does, and returns it once it has finished or asked a question. */
async function send(url, content, { tenant, key, contextId, webhook, wait = true } = {}) {
  const parts = typeof content === "string" ? [{ text: content }] : content;
  const response = await fetch(`${url}${tenant ? `/${tenant}` : ""}/message:send`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify({
      message: { messageId: randomUUID(), role: "ROLE_USER", contextId, parts },
      configuration: {
        returnImmediately: !wait,
        taskPushNotificationConfig: webhook && { url: webhook },
      },
    }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).task;
}

/** Starts a throwaway Postgres. `config` is for each node that shares it. */
export async function startPostgres() {
  const folder = await mkdtemp(join(tmpdir(), "taskhold-"));
  const script = join(import.meta.dirname, "../../scripts/postgres");
  const run = async (command) => (await promisify(execFile)(script, [command, folder])).stdout;
  const url = `${(await run("create")).trim()}/postgres`;
  return {
    config: `server = { database = "${url}", secret_key = "${"0123456789abcdef".repeat(4)}" }`,
    stop: () => run("stop"),
    start: () => run("start"),
    // Stopping fails if a test has left it stopped.
    remove: () =>
      run("stop")
        .catch(() => {})
        .then(() => rm(folder, { recursive: true })),
  };
}

/** Starts a webhook that answers with `status`, and lists the ids of what it accepted. */
export async function startReceiver() {
  const receiver = { status: 204, accepted: [] };
  const http = createServer((request, response) => {
    if (receiver.status < 300) receiver.accepted.push(request.headers["webhook-id"]);
    request.resume().on("end", () => response.writeHead(receiver.status).end());
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  return Object.assign(receiver, {
    url: `http://127.0.0.1:${http.address().port}/hook`,
    remove: () => http.close().closeAllConnections(),
  });
}
