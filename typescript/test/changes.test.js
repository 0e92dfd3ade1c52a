/** What happens to a task whose code changes, or does not follow the one rule. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { agent, unguarded } from "taskhold";
import { Held, replay } from "taskhold/testing";
import { z } from "zod";
import { rig } from "./rig.js";

const run = rig();

const original = async (task) => {
  await task.step("reserve", () => 1);
  const key = await task.step("charge", (step) => step.idempotencyKey, { input: { a: 1, b: 2 } });
  await task.emit("key", key);
  await task.waitFor("paid");
};

test("the markers let a task go on after a rename, an addition and a removal", async () => {
  const task = await run(original);
  task.deploy(async (task) => {
    task.removed("reserve");
    await task.step("audit", () => 1, { added: true });
    const key = await task.step("pay", () => "again", { was: "charge", input: { b: 2, a: 1 } });
    await task.emit("key", key);
    await task.emit("seen", `${key} ${await task.waitFor("settled", { was: "paid" })}`);
  });
  await task.signal("paid", 5);
  assert.deepEqual(task.steps, ["reserve", "charge", "audit"]);
  assert.equal(task.artifact("seen"), `${task.artifact("key")} 5`);
});

describe("an exported task", { concurrency: true }, () => {
  let exported;
  const replayOn = async (code) => {
    exported ??= run(original).then((task) => task.export());
    return replay(agent(code), await exported);
  };

  test("is held by another input, and runs nothing new", async () => {
    const code = async (task) => {
      await task.step("reserve", () => 1);
      await task.step("charge", () => 1, { input: { a: 2, b: 2 } });
    };
    await assert.rejects(replayOn(code), Held);
  });

  test("is held by a schema that its result does not fit", async () => {
    const code = (task) => task.step("reserve", () => "1", { schema: z.string() });
    await assert.rejects(replayOn(code), { name: "Held", message: /"reserve" cannot be used/ });
  });
});

test("a task is held if an edited body's old result makes the agent throw", async () => {
  const code = (body) => async (task) => {
    const price = await task.step("price", body);
    await task.ask("go", "Go?");
    return price.euros.toFixed(2);
  };
  const task = (await run(code(() => 60))).deploy(code(() => ({ euros: 60 })));
  await assert.rejects(task.answer("yes"), { name: "Held", message: /older code had saved/ });
  await task.cancel();
});

test("a race keeps its winner although that branch is slow to start on a replay", async () => {
  const winners = new Set();
  const task = await run(async (task) => {
    const isReplay = winners.size > 0;
    const winner = async () => {
      if (isReplay) await unguarded(() => setTimeout(10));
      return task.step("first", () => "first");
    };
    winners.add(await Promise.race([winner(), task.waitFor("second")]));
    await task.waitFor("end");
  });
  await task.signal("second", "second");
  await task.signal("end");
  assert.deepEqual([task.state, [...winners]], ["completed", ["first"]]);
});
