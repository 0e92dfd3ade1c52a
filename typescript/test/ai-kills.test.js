/** Kills a real worker and a real server under an agent of the AI SDK. */

import assert from "node:assert/strict";
import { fork, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { findBinary } from "../dist/binary.js";
import { say, startProvider, think, use } from "./provider.js";

const REPLIES = [
  [think("signed"), use("a", "lookUp", { order: "A" }), use("b", "lookUp", { order: "B" })],
  [say("I will refund A."), use("c", "refund", { order: "A" })],
  [say("A is refunded.")],
];

async function kill(child) {
  if (child?.kill("SIGKILL")) await once(child, "exit");
}

test("no finished call is repeated through kills", { timeout: 180_000 }, async (t) => {
  const requests = [];
  const toolRuns = [];
  let worker;
  let server;
  let workerPort = 0;
  let address = "127.0.0.1:0";

  const folder = await mkdtemp(join(tmpdir(), "taskhold-"));
  // The first try at each reply but the first stalls, for the test to kill something meanwhile.
  const provider = await startProvider(({ messages }, reply) => {
    const number = (messages.length - 1) / 2;
    const stalls = number > 0 && !requests.some((it) => it.number === number);
    requests.push({ number, messages });
    return stalls ? reply.begin([say(`Stalled ${number}`)]) : REPLIES[number];
  });
  t.after(async () => {
    await Promise.all([worker, server].map(kill));
    provider.close();
    await rm(folder, { recursive: true });
  });

  const startWorker = async () => {
    const env = { WORKER_SECRET: "s", PORT: workerPort };
    worker = fork(new URL("ai-worker.js", import.meta.url), [provider.url], { env });
    worker.on("message", ({ call, key }) => {
      const stalls = call === "lookUp B" && !toolRuns.some((it) => it.call === call);
      if (call) toolRuns.push({ call, key });
      if (call && !stalls) worker.send(call);
    });
    workerPort = (await once(worker, "message"))[0].port;
  };
  const startServer = async () => {
    const stdio = ["ignore", "pipe", "ignore"];
    server = spawn(findBinary(), ["serve", "--listen", address], { cwd: folder, env: {}, stdio });
    [address] = /127\.0\.0\.1:\d+/.exec((await once(server.stdout, "data"))[0]);
  };
  const request = async (path, body) => {
    const headers = { "content-type": "application/json", connection: "close" };
    const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
    return (await fetch(`http://${address}${path}`, { ...options, headers })).json();
  };
  const send = (text, taskId) => {
    const message = { messageId: randomUUID(), taskId, role: "ROLE_USER", parts: [{ text }] };
    return request("/message:send", { message, configuration: { returnImmediately: true } });
  };
  const answerOf = ({ task }) => task.artifacts?.[0]?.parts.map((it) => it.text).join("");

  await startWorker();
  const config = `tenants.default.agent = "shop"
    agents.shop = { kind = "http", url = "http://127.0.0.1:${workerPort}/", secret = "s" }`;
  await writeFile(join(folder, "taskhold.toml"), config);
  await startServer();
  const { id } = (await send("Refund the cheaper of A and B.")).task;
  const until = async (condition) => {
    for (;;) {
      const detail = await request(`/admin/tasks/${id}`);
      if (condition(detail)) return detail;
      assert.notEqual(detail.task.status.state, "TASK_STATE_FAILED");
      await setTimeout(20, undefined, { signal: t.signal });
    }
  };

  const isLookedUp = (item) => item.name === "lookUp" && item.outcome !== "running";
  await until(({ timeline }) => timeline.some(isLookedUp) && toolRuns.length === 2);
  await kill(worker);
  await startWorker();

  await until((detail) => answerOf(detail) === "Stalled 1");
  await kill(server);
  await startServer();

  await until(({ question }) => question);
  await kill(server);
  await startServer();
  assert.equal(toolRuns.length, 3);
  await send("yes", id);

  await until((detail) => answerOf(detail) === "Stalled 2");
  await Promise.all([worker, server].map(kill));
  await startWorker();
  await startServer();

  const end = await until(({ task }) => task.status.state === "TASK_STATE_COMPLETED");
  assert.equal(answerOf(end), "A is refunded.");
  assert.equal(end.task.metadata.usage.totalTokens, 45);
  assert.deepEqual(
    requests.map((it) => it.number),
    [0, 1, 1, 2, 2],
  );
  assert.deepEqual(
    toolRuns.map((it) => it.call),
    ["lookUp A", "lookUp B", "lookUp B", "refund A"],
  );
  assert.equal(toolRuns[1].key, toolRuns[2].key);
  assert.deepEqual(requests[4].messages, requests[3].messages);
  assert.deepEqual(requests[4].messages[1].content[0], think("signed"));
});
