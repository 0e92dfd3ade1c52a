// A worker that speaks the one-way form of the protocol in docs/workers.md. Its agent runs `steps`,
// and then waits for an answer and for the signal "nudge" at once, unless a test gives it a `script`.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export const CRASH = { crash: true };

const WAITS = [
  { name: "confirm", as: { ask: { message: { parts: [{ text: "Ship it?" }] } } } },
  { name: "nudge", as: { wait_for: {} } },
];

/**
 * A test may change `steps`, each of which has a `name`, an `input`, and perhaps a promise that its
 * body waits `until`. `runs` lists the bodies that have started.
 *
 * A `script` replaces that agent. It gets the task, and `call(name, as)`, which returns the call's
 * value or ends the attempt. It returns the task's last words. A step takes its body as a third
 * argument, which returns `{ value }`, `{ error }`, or `CRASH`. A step's error fails the task.
 *
 * `onCancel` is the cancel hook, and returns its last line.
 */
export async function startWorker() {
  const worker = {
    steps: [{ name: "charge", input: "5" }],
    runs: [],
    onCancel: () => ({ complete: {} }),
  };
  const http = createServer(async (request, response) => {
    worker.lastRequest = await text(request);
    const attempt = JSON.parse(worker.lastRequest);
    if (attempt.protocol !== 1) return response.writeHead(426).end();
    response.writeHead(200, { "Content-Type": "application/x-ndjson" });
    const write = (line) => response.write(`${JSON.stringify(line)}\n`);
    const agent = worker.script ? runScript : replay;
    const last = await (attempt.canceled ? worker.onCancel() : agent(worker, attempt, write));
    if (last === CRASH) return response.write("\n", () => response.destroy());
    write(last);
    response.end();
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${http.address().port}/`;
  return Object.assign(worker, {
    url,
    config: `[tenants.default]\nagent = "shop"
      [agents.shop]\nkind = "http"\nurl = "${url}"\nsecret = "a secret"\nduplex = false`,
    remove: () => http.close().closeAllConnections(),
  });
}

/** Writes all the lines of one attempt except the last, which it returns. */
async function replay(worker, { calls, journal, run }, write) {
  const has = (list, key) => list.some((item) => `${item.key}` === `${key}`);

  /** Makes a call, and returns its key if it has no outcome yet. */
  function call({ name, input, as = { step: {} } }) {
    const sameName = calls.filter(({ key }) => key[0] === name);
    const saved = sameName.find((it) => it.input === input) ?? sameName.find((it) => it.loose);
    const key = saved?.key ?? [name, sameName.length];
    if (saved) write({ claim: [key] });
    if (has(journal, key)) return undefined;
    write({ begin: { key, as, ...(input && { input, nth: 0 }) } });
    return key;
  }

  write({ abilities: ["claims", "stop"] });
  for (const step of worker.steps) {
    const key = call(step);
    if (!key) continue;
    if (has(run, key)) {
      worker.runs.push(`${step.name} ${step.input}`);
      await step.until;
      write({ value: { key, value: step.input } });
    }
    return { idle: [key] };
  }
  const open = WAITS.map(call).filter(Boolean);
  return open.length > 0 ? { idle: open } : { complete: {} };
}

/** Like `replay`, for a worker that has a `script`. */
function runScript({ script }, { task, calls, journal, run }, write) {
  const counts = new Map();
  function call(name, as, body) {
    const key = [name, counts.get(name) ?? 0];
    counts.set(name, key[1] + 1);
    const find = (list = []) => list.find((item) => `${item.key}` === `${key}`);
    if (find(calls)) write({ claim: [key] });
    const ended = find(journal);
    if (ended?.outcome.error) throw { fail: ended.outcome.error };
    if (ended) return ended.outcome.value;
    write({ begin: { key, as } });
    if (find(run)) {
      const result = body();
      if (result === CRASH) throw CRASH;
      write({ [result.error ? "error" : "value"]: { key, ...result } });
    }
    throw { idle: [key] };
  }

  write({ abilities: ["claims", "stop"] });
  try {
    return { complete: { message: { parts: [{ text: script(task, call) }] } } };
  } catch (thrown) {
    if (thrown instanceof Error) throw thrown;
    return thrown;
  }
}
