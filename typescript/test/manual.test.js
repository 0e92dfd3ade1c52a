/** Runs every sample of docs/typescript.md. A test adds only what the page leaves to its reader. */

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import * as taskhold from "taskhold";
import { serve } from "taskhold/testing";
import { z } from "zod";
import { Server } from "../dist/testing/server.js";
import { Stage } from "../dist/testing/stage.js";
import { rig } from "./rig.js";

const folder = new URL("..", import.meta.url);
const page = readFileSync(new URL("../docs/typescript.md", folder), "utf8");
const samples = [...page.matchAll(/^```js\n(.*?)^```/gms)].map((match) => match[1]);
const unused = new Set(samples);

function sample(phrase) {
  const found = samples.filter((code) => code.includes(phrase));
  assert.equal(found.length, 1, phrase);
  unused.delete(found[0]);
  return found[0];
}

/** Returns a sample as the body of an agent's function, with these names in scope. */
function asFunction(phrase, given = {}) {
  const names = { ...taskhold, ...given };
  const AsyncFunction = (async () => {}).constructor;
  const body = new AsyncFunction(...Object.keys(names), "task", sample(phrase));
  return (task) => body(...Object.values(names), task);
}

const librarian = taskhold.agent(async () => "Shelf 3");
const run = rig({ conversation: "queue", agents: { librarian } });

test("the first agent goes on after its worker is killed", async (t) => {
  // The program is given a free port, and says which.
  const code = `${sample("priceOf").replace("await serve(app)", "const it = $&")}
    console.log(it.port);`;
  const startWorker = async (port) => {
    const env = { WORKER_SECRET: "secret", PORT: port };
    const worker = spawn(process.execPath, ["--input-type=module", "-e", code], {
      cwd: folder,
      env,
    });
    t.after(() => worker.kill());
    return { worker, port: String((await once(worker.stdout, "data"))[0]).trim() };
  };
  const { worker, port } = await startWorker("0");
  const refunds = { kind: "http", url: `http://127.0.0.1:${port}/`, secret: "secret" };
  const server = await Server.start({
    "tenants.default": { agent: "refunds" },
    agents: { refunds },
  });
  t.after(() => server.stop());
  const stage = new Stage(server, undefined, 30_000);

  const taskId = await stage.deliver("A-1042", {});
  await stage.settle();
  assert.equal((await stage.refresh(taskId)).question.parts[0].text, "Refund 60 euros for A-1042?");
  worker.kill("SIGKILL");
  await once(worker, "exit");
  await startWorker(port);
  await stage.deliver("yes", { taskId });
  await stage.settle();
  const { task, timeline } = await stage.refresh(taskId);
  assert.match(task.artifacts[0].parts[0].text, /^Refunded 60 euros with payment [\da-f-]{36}$/);
  assert.equal(timeline.filter((item) => item.name === "look up").length, 1);
});

test("steps", async () => {
  const charge = (order, { idempotencyKey, signal }) =>
    assert.ok(order && idempotencyKey && signal);
  const task = await run(asFunction("findOrder", { findOrder: () => "A-1", charge }));
  assert.deepEqual([task.state, task.steps], ["completed", ["look up", "charge"]]);
});

test("results", async () => {
  const task = await run(
    asFunction("class Receipt", { z, askModel: () => '{"thanks":"Thanks:"}' }),
  );
  assert.equal(task.text, "Thanks: 60 euros");
});

test("errors", async () => {
  const task = await run(asFunction("class Declined"));
  assert.equal(task.question, "That is over the limit. Pay 100 instead?");
  assert.equal((await task.answer("yes")).text, "Paid 100.");
});

test("races", async () => {
  const task = await run(asFunction("Promise.race", { urls: ["a", "b"], download: String }));
  assert.equal(task.question, "Publish 2 pages?");
  assert.equal((await task.signal("approved elsewhere", "yes")).text, "yes");
});

test("waiting", async () => {
  const task = await (await run(asFunction("parcel"))).answer("home");
  await task.skip("5s");
  await task.signal("delivered", { signedBy: "Ada" });
  assert.equal(task.text, "Ada signed for it at home.");
});

test("conversations and children", async () => {
  assert.equal((await run(asFunction("getState"))).text, "Message 1, with 0 corrections: Shelf 3");
});

test("output", async () => {
  const task = await run(asFunction("setMetadata", { pdf: Uint8Array.of(1) }));
  assert.deepEqual([task.artifact("summary"), task.metadata.tokens], ["Draft two.", 812]);
});

test("the cancel hook", async (t) => {
  const released = [];
  const given = { book: String, release: (booking) => released.push(booking) };
  const server = await serve(await asFunction("onCancel", given)());
  t.after(server.close);
  await (await server.send("Rome")).cancel();
  assert.deepEqual(released, ["flight"]);
});

test("changing the code", async () => {
  const task = await run(async (task) => {
    for (const name of ["reserve", "charge"]) await task.step(name, () => 1);
    await task.ask("approve", "Refund?");
  });
  await task.deploy(asFunction("task.removed", { audit: () => 1, charge: () => 1 })).answer("yes");
  assert.deepEqual([task.state, task.steps], ["completed", ["reserve", "charge", "audit"]]);
});

test("testing", async () => {
  const { NODE_TEST_CONTEXT: _, ...env } = process.env;
  const command = ["--input-type=module", "-e", sample("taskhold/testing")];
  const { stdout } = await promisify(execFile)(process.execPath, command, { cwd: folder, env });
  assert.match(stdout, /pass 1\n/);
});

test("every sample has been run", () => assert.deepEqual([...unused], []));
