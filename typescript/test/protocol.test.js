/** The lines that the worker writes, in orders that a real server gives only by chance. */

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { createServer } from "node:http";
import { beforeEach, mock, test } from "node:test";
import { context, propagation, ROOT_CONTEXT } from "@opentelemetry/api";
import { agent, serve } from "taskhold";
import { firstLine, open, SECRET } from "./peer.js";
import { aborted, latch } from "./rig.js";

beforeEach(() => mock.method(console, "error", () => {}));

async function start(t, code, options = { secret: SECRET }) {
  const worker = await serve(agent(options, code), { port: 0 });
  t.after(() => worker.close(0));
  return worker;
}

/** Opens an attempt, and reads its line of abilities. */
async function attempt(t, code, fields) {
  const peer = await open(await start(t, code), firstLine(fields));
  assert.deepEqual(await peer.read(), { abilities: ["claims", "stop", "start", "stay", "share"] });
  return peer;
}

const outcome = (name, it, more) => ({ key: [name, 0], outcome: it, at: 1, ...more });
const done = { complete: {} };

test("a request needs a fresh signature by one of the secrets, on each of its lines", async (t) => {
  const code = (task) => task.step("a", () => assert.fail("The forged order was obeyed."));
  const worker = await start(t, code, { secret: ["old", "new"] });
  const statusOf = async (fields, options) =>
    (await open(worker, firstLine(fields), { secret: "old", ...options })).status;
  assert.equal((await fetch(worker.url)).status, 405);
  assert.equal((await fetch(worker.url, { method: "POST" })).status, 401);
  assert.equal(await statusOf({}, { secret: "other" }), 401);
  assert.equal(await statusOf({}, { headers: { "webhook-signature": "v1,x" } }), 401);
  assert.equal(await statusOf({}, { age: 400 }), 412);
  assert.equal(await statusOf({ protocol: 2 }), 426);
  const probe = await open(worker, { protocol: 0 }, { secret: "old" });
  assert.ok(probe.status === 426 && probe.headers["taskhold-started"] > 0);

  const peer = await open(worker, firstLine(), { secret: "new" });
  assert.ok((await peer.read()).abilities && (await peer.read()).begin);
  peer.send({ key: ["a", 0], attempt: 1 }, "old");
  assert.equal(await peer.read(), undefined);
});

test("the secrets come from the environment, and without one the worker does not start", async (t) => {
  delete process.env.WORKER_SECRET;
  await assert.rejects(
    start(t, async () => {}, {}),
    /set WORKER_SECRET/,
  );
  Object.assign(process.env, { WORKER_SECRET: "old", WORKER_SECRET_NEXT: "new" });
  const worker = await start(t, async () => {}, {});
  for (const secret of ["old", "new"]) {
    assert.equal((await open(worker, firstLine(), { secret })).status, 200);
  }
});

test("only a new step under a permit, and not at most once, starts without an order", async (t) => {
  const code = async (task) => {
    await task.step("a", (step) => step.idempotencyKey);
    await task.step("b", () => 2, { atMostOnce: true });
    await task.step("c", () => 3);
    await task.step("saved", () => 4);
  };
  const peer = await attempt(t, code, {
    start: true,
    calls: [{ key: ["saved", 0], kind: "step" }],
  });
  assert.equal((await peer.read()).begin.started, true);
  // This is Python's `uuid.uuid5(uuid.NAMESPACE_DNS, "0/a")`.
  assert.equal((await peer.read()).value.value, "60fcb0c4-ca58-5130-89c5-3209896a0c9a");
  for (const [name, start] of [
    ["a", true],
    ["b", false],
    ["c", true],
  ]) {
    peer.send(outcome(name, { value: 0 }, { start }));
    let line = await peer.read();
    if (line.claim) line = await peer.read();
    assert.equal(line.begin.started, undefined);
    peer.send({ key: line.begin.key, attempt: 1 });
    assert.ok((await peer.read()).value);
  }
});

test("no body starts after a stop", async (t) => {
  const code = async (task) => {
    await task.sleep("nap", 1);
    await task.step("a", () => "ran");
  };
  const peer = await open(await start(t, code), { protocol: 1, shared: true, heartbeat: 60 });
  peer.send([[1, firstLine()]]);
  await peer.read();
  peer.send([outcome("nap", "elapsed", { start: true }), { stop: true }].map((it) => [1, it]));
  assert.equal(await peer.read(), '1 {"stopped":{}}');
});

test("a run that may stay rests, goes on without a replay, and is idle at the end", async (t) => {
  let runs = 0;
  const code = async (task) => {
    runs += 1;
    await task.sleep("nap", "1h");
    await task.call("child", "other", "Hello");
  };
  const peer = await attempt(t, code, { stay: true });
  await peer.read();
  assert.deepEqual(await peer.read(), { resting: { awaits: [["nap", 0]], read: 0 } });
  peer.write("\n");
  peer.send(outcome("nap", "elapsed"));
  assert.ok((await peer.read()).begin.as.start);
  peer.send(outcome("child", { value: "id" }));
  assert.ok((await peer.read()).begin.as.result);
  peer.send({ rest: true });
  assert.deepEqual(await peer.read(), { resting: { awaits: [["child", 1]], read: 3 } });
  peer.end();
  assert.deepEqual(await peer.read(), { idle: [["child", 1]] });
  assert.deepEqual([await peer.read(), runs], [undefined, 1]);
});

test("the attempts of a shared connection end one by one", async (t) => {
  const [dropped, broken] = [latch(), latch()];
  const code = async (task) => {
    const stopped = { dropped, broken }[task.message.text];
    if (stopped) await task.step("a", ({ signal }) => aborted(signal).then(stopped.open));
    if (task.message.text === "ended") await task.getState("a");
  };
  const worker = await start(t, code);
  const shared = { protocol: 1, shared: true, heartbeat: 60 };
  const [peer, other] = [await open(worker, shared), await open(worker, shared)];
  assert.equal(peer.headers["taskhold-process"], other.headers["taskhold-process"]);
  peer.send(["dropped", "ended", "quick"].map((it, id) => [id, firstLine({ start: true }, it)]));
  assert.match(await peer.read(), /^0 {"begin"/);
  assert.match(await peer.read(), /^1 {"begin"/);
  assert.equal(await peer.read(), `2 ${JSON.stringify(done)}`);
  peer.send(Object.entries(["drop", "end", "end", { task: {} }]).map(([id, it]) => [+id, it]));
  assert.deepEqual([await peer.read(), await peer.read()], ["3 ", '1 {"idle":[["get a",0]]}']);
  await dropped;
  peer.end();
  assert.equal(await peer.read(), undefined);

  other.send([[7, firstLine({ start: true }, "broken")]]);
  await other.read();
  other.disconnect();
  await broken;
});

test("an attempt ends when the server falls silent", async (t) => {
  const peer = await attempt(t, (task) => task.step("a", () => 1), { heartbeat: 0.005 });
  await peer.read();
  assert.deepEqual(await peer.read(), { idle: [["a", 0]] });
});

test("`fetch` serves an attempt, and stops its steps when the reply is canceled", async () => {
  const [started, stopped] = [latch(), latch()];
  const app = agent({ secret: SECRET }, async (task) => {
    await task.step("a", async ({ signal }) => {
      if (task.message.text === "hang")
        await (started.open() ?? aborted(signal)).then(stopped.open);
    });
  });
  assert.equal((await open(app, firstLine(), { secret: "other" })).status, 401);

  const peer = await open(app, firstLine({ start: true }));
  assert.deepEqual(await peer.read(), { abilities: ["claims", "stop", "start"] });
  assert.ok((await peer.read()).begin && (await peer.read()).value);
  peer.send(outcome("a", { value: null }));
  assert.deepEqual([await peer.read(), await peer.read()], [done, undefined]);

  const hanging = await open(app, firstLine({ start: true }, "hang"));
  await started;
  hanging.disconnect();
  await stopped;
});

test("`listener` refuses a request that middleware has read", { timeout: 5000 }, async (t) => {
  const app = agent({ secret: SECRET }, async () => {});
  const server = createServer((request, response) =>
    request.resume().on("end", () => setImmediate(app.listener, request, response)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/`;
  const peer = await open({ url }, firstLine(), { duplex: false });
  assert.equal(peer.status, 400);
  assert.match(await peer.read(), /middleware/);
});

test("a step's body runs in the trace of the request", async (t) => {
  const storage = new AsyncLocalStorage();
  const key = Symbol();
  context.setGlobalContextManager({
    active: () => storage.getStore() ?? ROOT_CONTEXT,
    with: (it, action) => storage.run(it, action),
  });
  propagation.setGlobalPropagator({
    extract: (it, carrier, getter) => it.setValue(key, getter.get(carrier, "traceparent")),
  });
  const code = (task) => task.step("a", () => [task.traceparent, context.active().getValue(key)]);
  const headers = { traceparent: "00-trace" };
  const peer = await open(await start(t, code), firstLine({ start: true }), { headers });
  await peer.read();
  await peer.read();
  assert.deepEqual((await peer.read()).value.value, ["00-trace", "00-trace"]);
});
