/** Random programs of promises take the same course on every replay as on their first run. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { rig } from "./rig.js";

const COUNT = process.env.TASKHOLD_TEST_FULL ? 300 : 16;
const FIRST_SEED = Number(process.env.TASKHOLD_TEST_SEED ?? 1);
const JOINS = ["all", "race", "any", "allSettled"];

/** Returns a function that gives whole numbers below its argument, by Lehmer's method. */
function seeded(seed) {
  let state = seed * 7919;
  return (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
}

function randomProgram(random, depth) {
  if (depth === 0 || (depth < 3 && random(4) === 0)) {
    const kind = ["step", "step", "step", "step", "failure", "sleep", "ticks"][random(7)];
    // The names repeat and there is no input, so only their order tells the steps apart.
    return { kind, name: "ab"[random(2)], length: random(8) };
  }
  const children = Array.from({ length: 2 + random(2) }, () => randomProgram(random, depth - 1));
  return { kind: [...JOINS, "sequence", "sequence", "abort"][random(7)], children };
}

/** Notes in `trace` when each node starts, and how it ends. */
async function interpret(task, node, path, trace, signal) {
  const { kind, name, length, children } = node;
  const child = (index, its = signal) =>
    interpret(task, children[index], `${path}.${index}`, trace, its);
  const body = async () => {
    await setTimeout(Math.random() * length * 3);
    if (kind === "failure") throw new Error(`${path} ${Math.random()}`);
    return [path, Math.random()];
  };
  trace.push(`${path} starts`);
  let result;
  try {
    if (JOINS.includes(kind)) {
      result = await Promise[kind](children.map((_, index) => child(index)));
    } else if (kind === "abort") {
      const race = new AbortController();
      const racing = Promise.race(children.map((_, index) => child(index, race.signal)));
      result = await racing.finally(() => race.abort());
    } else if (kind === "sequence") {
      for (const index of children.keys()) result = await child(index).catch(String);
    } else if (kind === "ticks") {
      for (let tick = 0; tick < length; tick++) await null;
    } else if (kind === "sleep") {
      await task.sleep(name, length, { signal });
    } else {
      result = await task.step(name, body, { signal });
      assert.equal(result[0], path);
    }
  } catch (error) {
    trace.push(`${path} throws ${error}`);
    throw error;
  }
  trace.push(`${path} returns ${JSON.stringify(result)}`);
  return result;
}

async function checkPrograms(run, count) {
  const cases = [];
  for (let seed = FIRST_SEED; seed < FIRST_SEED + count; seed++) {
    const program = randomProgram(seeded(seed), 3);
    const traces = [];
    const code = async (task) => {
      traces.push([]);
      await interpret(task, program, "0", traces.at(-1)).catch(() => {});
      await task.waitFor("replay");
    };
    cases.push({ seed, traces, task: await run(code, { wait: false }) });
  }
  await cases[0].task.wait();
  for (const { task } of cases) await task.signal("replay", null, { wait: false });
  await cases[0].task.wait();
  for (const { seed, traces, task } of cases) {
    const last = traces.pop();
    assert.equal(task.state, "completed", `seed ${seed}: ${task}`);
    assert.ok(traces.length > 0, `seed ${seed} was not replayed`);
    assert.doesNotMatch(last.join(), /AssertionError/, `seed ${seed}`);
    for (const trace of traces)
      assert.deepEqual(trace, last.slice(0, trace.length), `seed ${seed}`);
  }
}

describe("with duplex, where outcomes arrive while other steps run", () => {
  const run = rig({ patience: "5m" });
  test("each program replays as it first ran", () => checkPrograms(run, COUNT));
});

describe("without duplex, where each outcome brings a replay", () => {
  const run = rig({ patience: "5m", duplex: false });
  test("each program replays as it first ran", () => checkPrograms(run, COUNT / 4));
});
