/** An effect outside a step fails its own task, with the fix. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { createServer, get } from "node:http";
import { connect } from "node:net";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { compileFunction } from "node:vm";
import { unguarded } from "taskhold";
import { aborted, rig } from "./rig.js";

const paths = [];
const service = createServer((request, response) => response.end(String(paths.push(request.url))));
await once(service.listen(0, "127.0.0.1"), "listening");
const { port } = service.address();
const url = `http://127.0.0.1:${port}`;
after(() => service.close().closeAllConnections());

const run = rig();
const hang = ({ signal }) => aborted(signal);

test("the network is for steps, and a catch does not hide a use outside them", async () => {
  const shared = connect(port, "127.0.0.1");
  await once(shared, "connect");
  for (const use of [
    () => fetch(`${url}/outside`).catch(() => {}),
    () => new Promise((resolve) => get(`${url}/outside`, resolve)),
    async () => shared.write("\r\n"),
  ]) {
    const task = await run(use);
    assert.match(task.error, /outside a step, at .*guards\.test\.js:\d+.*task\.step/);
  }
  const task = await run(async (task) => {
    await task.step("a", () => fetch(`${url}/inside`));
    await unguarded(() => fetch(`${url}/log`));
  });
  assert.deepEqual([task.state, paths], ["completed", ["/inside", "/log"]]);
});

test("a plain timer may not race a call", async (t) => {
  const cleanUp = new AbortController();
  t.after(() => cleanUp.abort());
  for (const timer of [
    () => new Promise((resolve) => aborted(cleanUp.signal).then(clearLater(resolve))),
    () => sleep(1e6, null, cleanUp),
  ]) {
    const task = await run((task) => Promise.race([task.ask("a", "?"), timer()]));
    assert.match(task.error, /plain timer, set at .*guards\.test\.js:\d+.*task\.sleep/);
  }

  function clearLater(callback) {
    const timer = setTimeout(callback, 1e6);
    return () => clearTimeout(timer);
  }
});

test("a library's timer is refused only if it wakes the agent", async () => {
  const filename = "/app/node_modules/library/index.js";
  const later = compileFunction("setTimeout(callback, 1)", ["callback"], { filename });
  const exporting = await run(async (task) => {
    const exported = new Promise((resolve) => later(() => resolve(fetch(`${url}/traces`))));
    await task.step("a", () => exported);
  });
  assert.equal(exporting.state, "completed");
  const racing = await run((task) => Promise.race([task.step("a", hang), new Promise(later)]));
  assert.match(racing.error, /plain timer/);
});

test("steps of one name need an input once something outside decides their order", async () => {
  const code = (options) => async (task) => {
    for (const item of ["a", "b"]) {
      await stat(".");
      await sleep(1);
      await task.step("pay", () => item, options(item));
    }
  };
  assert.match((await run(code(() => ({})))).error, /Give each an `input`/);
  assert.equal((await run(code((input) => ({ input })))).state, "completed");
});

test("a call may not be given up by a step's body", async () => {
  const task = await run(async (task) => {
    const stop = new AbortController();
    await Promise.allSettled([
      task.waitFor("a", { signal: stop.signal }),
      task.step("b", () => stop.abort()),
    ]);
  });
  assert.match(task.error, /was aborted by a step's body/);
});

/** The test runner would take unhandled rejections for its own, so they need another process. */
function runProgram(code) {
  const options = { cwd: new URL("..", import.meta.url) };
  return promisify(execFile)(process.execPath, ["--input-type=module", "-e", code], options);
}

test("an unhandled rejection fails its task, and one outside tasks still ends the process", async () => {
  const program = `
    import { agent } from "taskhold";
    import { serve } from "taskhold/testing";
    const served = await serve(agent(async (task) => {
      const reject = () => void Promise.reject(new Error(task.message.text));
      if (task.message.text === "outside") reject();
      if (task.message.text === "inside") await task.step("a", reject);
    }));
    for (const text of ["outside", "inside", "none"]) console.log((await served.send(text)).error);
    await served.close();
    Promise.reject(new Error("not a task's"));`;
  await assert.rejects(runProgram(program), {
    code: 1,
    stdout: "Error: outside\nError: inside\nundefined\n",
    stderr: /Error: not a task's/,
  });
});

test("a rejection that comes after its task has completed is not logged as the task's failure", async () => {
  const program = `
    import { agent } from "taskhold";
    import { serve } from "taskhold/testing";
    let reject;
    const served = await serve(agent(async (task) => {
      await task.step("a", () => void new Promise((_, it) => (reject = it)));
    }));
    console.log((await served.send("Hello")).state);
    reject(new Error("late"));
    await served.close();`;
  const { stdout, stderr } = await runProgram(program);
  assert.equal(stdout, "completed\n");
  assert.match(stderr, /Error: late/);
  assert.doesNotMatch(stderr, /Task \S+ failed/);
});
