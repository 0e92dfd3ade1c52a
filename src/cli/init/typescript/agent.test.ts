/** Run these with `node --test`. `serve` runs the agent behind a real taskhold server. */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { serve } from "taskhold/testing";
import { app } from "./agent.ts";

const server = await serve(app);
after(server.close);

test("an approved refund is paid", async () => {
  const task = await server.send("A-1042");
  assert.equal(task.state, "input_required");
  assert.equal(task.question, "Refund 60 euros for A-1042?");

  await task.answer("yes");
  assert.equal(task.state, "completed");
  assert.match(task.artifact("receipt"), /^Paid 60 euros for A-1042/);
});

test("a declined refund is not paid", async () => {
  const task = await server.send("A-1042");
  await task.answer("no");
  assert.equal(task.state, "completed");
  assert.equal(task.text, "Nothing was refunded.");
});
