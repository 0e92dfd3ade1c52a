import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";
import { agent, current, Fail, Message, Part, Reject, TimedOut, Transient } from "taskhold";
import { EVERY_STEP, Refused } from "taskhold/testing";
import { aborted, latch, rig } from "./rig.js";

const greeter = agent(async (task) => {
  const name = await task.ask("name", `${task.message.text}?`);
  await task.emit("greeting", `Hello, ${name.text}, from the child of ${task.parentId}`);
});
const run = rig({ conversation: "queue", steering: true, agents: { greeter } });

test("no finished step runs again after a crash, and output is written once", async () => {
  const runs = [];
  const task = await run(
    async (task) => {
      for (const name of ["a", "b"]) {
        await task.emit("log", name, { append: name === "b" });
        await task.step(name, () => runs.push(name));
      }
      await task.status("Nearly there");
      await task.setMetadata("count", 2);
      return (await task.ask("go", "Go on?")).text;
    },
    { crashAfter: EVERY_STEP },
  );
  assert.equal(task.question, "Go on?");
  await task.answer("done");
  assert.deepEqual([runs, task.crashes, task.steps], Array(3).fill(["a", "b"]));
  assert.deepEqual([task.state, task.artifact("log"), task.metadata.count], ["completed", "ab", 2]);
  assert.equal(task.history.filter((it) => it.text === "Nearly there").length, 1);
});

test("a retry has the same key, and its output replaces that of the failed attempt", async () => {
  const seen = [];
  const task = await run(async (task) => {
    const body = async ({ attempt, idempotencyKey }) => {
      seen.push([attempt, idempotencyKey, current().idempotencyKey]);
      await task.emit("log", `attempt ${attempt}`);
      if (attempt === 1) throw new Transient("Busy.", { retryAfter: "1h" });
    };
    await task.step("pay", body, { retries: 1, backoff: 0 });
  });
  assert.equal(seen.length, 1);
  await task.skip("1h");
  const key = seen[0][1];
  assert.match(key, /^[\da-f]{8}-[\da-f]{4}-5[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  assert.deepEqual(seen[1], [2, key, key]);
  assert.equal(task.artifact("log"), "attempt 2");
});

test("an error that `retryIf` refuses is not retried, and nor is `Fail`", async () => {
  const task = await run(async (task) => {
    const options = { retries: 2, backoff: 0, retryIf: (error) => error.message === "again" };
    const fail = ({ attempt }) => Promise.reject(new Error(attempt === 1 ? "again" : "stop"));
    await task.step("a", fail, options).catch(() => {});
    await task.step("b", () => Promise.reject(new Fail("No stock.")), { retries: 2 });
  });
  assert.deepEqual([task.steps, task.state, task.text], [["a", "a", "b"], "failed", "No stock."]);
});

test("a timeout aborts the body, and one that ignores it does not block the retry", async () => {
  const signals = [];
  const task = await run(async (task) => {
    const hang = ({ signal }) => new Promise(() => signals.push(signal));
    await assert.rejects(task.step("a", hang, { timeout: 5, retries: 1, backoff: 0 }), TimedOut);
  });
  assert.equal(task.state, "completed");
  assert.deepEqual(
    signals.map((it) => it.reason.name),
    ["TimedOut", "TimedOut"],
  );
});

test("an at-most-once step that is interrupted does not run again", async () => {
  const started = latch();
  const task = await run(
    async (task) => {
      const send = ({ signal }) => started.open() ?? aborted(signal);
      const sent = task.step("send", send, { atMostOnce: true }).catch((error) => error.name);
      return (await Promise.all([sent, task.step("crash", () => started)]))[0];
    },
    { crashAfter: "crash" },
  );
  assert.equal(task.text, "OutcomeUnknown");
});

test("a client is told the reason of a rejection, and not that of a bug", async () => {
  const rejected = await run(() => Promise.reject(new Reject("Not today.")));
  assert.deepEqual([rejected.state, rejected.text], ["rejected", "Not today."]);
  const failed = await run(async () => JSON.parse("secret"));
  assert.equal(failed.text, "The agent failed.");
  assert.match(failed.error, /SyntaxError/);
});

test("waits end by their answers, signals and times, and no catch sees a park", async () => {
  const caught = [];
  const task = await run(async (task) => {
    try {
      const token = await task.requireAuth("login", "Sign in.");
      await task.sleep("nap", "2d");
      const paid = await task.waitFor("paid");
      const late = [await task.waitFor("late", { timeout: "1h" })];
      late.push(await task.ask("more", "More?", { timeout: "1h" }));
      return `${token.text} ${paid.euros} ${late.map(String)}`;
    } catch (error) {
      caught.push(error);
    } finally {
      caught.push("finally");
    }
  });
  assert.equal(task.state, "auth_required");
  await task.answer("ok");
  await task.skip("2d");
  await task.signal("paid", { euros: 6 });
  await task.skip("2h");
  assert.deepEqual([task.text, caught], ["ok 6 undefined,undefined", ["finally"]]);
  await assert.rejects(task.signal("paid"), Refused);
});

test("questions take turns, and one that has been given up is withdrawn", async () => {
  const task = await run(async (task) => {
    const race = new AbortController();
    const { signal } = race;
    await Promise.race([task.ask("a", "A?", { signal }), task.waitFor("skip", { signal })]);
    race.abort();
    const answers = await Promise.all([task.ask("b", "B?"), task.ask("c", "C?")]);
    return answers.map((it) => it.text).join();
  });
  const questions = [task.question, (await task.signal("skip")).question];
  questions.push((await task.answer("1")).question);
  assert.deepEqual([questions, (await task.answer("2")).text], [["A?", "B?", "C?"], "1,2"]);
});

test("a step that is given up has its body aborted", async () => {
  const [started, stopped] = [latch(), latch()];
  const task = await run(async (task) => {
    const race = new AbortController();
    const slow = ({ signal }) => started.open() ?? aborted(signal).then(stopped.open);
    const { signal } = race;
    await Promise.race([task.step("slow", slow, { signal }), task.step("fast", () => started)]);
    race.abort();
    await task.ask("go", "Go on?");
  });
  await stopped;
  assert.deepEqual((await task.answer("yes")).steps.toSorted(), ["fast", "slow"]);
});

test("a cancel aborts the bodies, and its hook sees a result that came late", async () => {
  const started = latch();
  const seen = [];
  const code = async (task) => {
    await task.step("book", () => new Date(0));
    const late = async ({ signal, idempotencyKey }) => {
      started.open(idempotencyKey);
      await aborted(signal);
      return "late";
    };
    await task.step("book", late, { input: "hotel" }).finally(() => seen.push("went on"));
  };
  const onCancel = (task) => seen.push(task.results("book"), task.idempotencyKey("book", 1));
  const task = await run(code, { wait: false, onCancel });
  const key = await started;
  await task.cancel();
  assert.deepEqual([task.state, seen], ["canceled", [[new Date(0), "late"], key]]);
});

test("a conversation keeps its state, its earlier tasks and the messages that steer it", async () => {
  const code = async (task) => {
    const count = (await task.getState("count", 0)) + 1;
    await task.setState("count", count);
    await task.waitFor("go");
    const news = (await task.messages()).map((it) => it.text);
    return `${count} ${(await task.earlierTasks(5)).length} ${news}`;
  };
  const first = await (await run(code)).signal("go");
  const second = await run(code, { contextId: first.contextId });
  await second.steer("hurry");
  assert.deepEqual([first.text, (await second.signal("go")).text], ["1 0 ", "2 1 hurry"]);
});

test("a child's question reaches the parent's caller, and its result the parent", async () => {
  const task = await run(async (task) => {
    const done = await task.call("greet", "greeter", "Who");
    return `${done.state}: ${done.text}`;
  });
  assert.equal(task.question, "Who?");
  await task.answer("Ada");
  assert.equal(task.text, `completed: Hello, Ada, from the child of ${task.id}`);
  assert.equal((await task.children())[0].state, "completed");
});

test("each kind of content becomes its part, and much output is all written", async () => {
  const file = new Part({ raw: Uint8Array.of(1, 2), mediaType: "image/png" });
  const task = await run(async (task) => {
    await task.emit("parts", [file, new Part({ text: "half \ud83d, \\ud83d" })]);
    await task.emit("data", [1, { when: new Date(0) }]);
    for (const append of [false, true, true]) await task.emit("big", "x".repeat(4e5), { append });
    return new Message([new Part({ text: "Done" })], { metadata: { a: 1 } });
  });
  const [parts, data, big] = task.artifacts;
  assert.deepEqual(parts.parts, [file, new Part({ text: "half \ufffd, \\ud83d" })]);
  assert.deepEqual(data.parts[0].data, [1, { when: "1970-01-01T00:00:00.000Z" }]);
  assert.deepEqual([task.state, big.text.length], ["completed", 12e5]);
});

test("a body runs in the asynchronous context of the code that called its step", async () => {
  const span = new AsyncLocalStorage();
  const task = await run((task) => span.run("mine", () => task.step("a", () => span.getStore())));
  assert.equal(task.text, "mine");
});

test("a mistake is thrown where it was made, with the fix", async () => {
  const mistakes = [
    [(task) => task.step("", () => 1), /1 to 256 bytes/],
    [(task) => task.step("a", { retries: 1 }, () => 1), /a function and then its options/],
    [(task) => task.step("a", () => 1, { atMostonce: true }), /no option "atMostonce"/],
    [(task) => task.step("a", () => 1, { retries: -1 }), /whole number/],
    [(task) => task.step("a", () => 1, { input: () => 1 }), /holds a function/],
    [(task) => task.step("a", () => task.sleep("b", 1)), /do not nest/],
    [(task) => task.step("big", () => "x".repeat(17 << 20)), /larger than 16 MiB/],
    [(task) => task.sleep("a", "soon"), /"10s"/],
    [(task) => task.ask("a", "?", { signal: AbortSignal.timeout(1e6) }), /plain timer/],
    [(task) => task.ask("Refund?"), /a name and then its text/],
    [(task) => task.emit("a", new Map()), /must be JSON/],
    [(task) => task.setState("a", { at: new Date() }), /type Date/],
    [(task) => task.call("a", "nobody", "Hello"), /nobody/],
    [async (task) => task.idempotencyKey, /inside the step's body/],
  ];
  const task = await run(async (task) => {
    for (const [make, message] of mistakes) {
      await assert.rejects(make(task), { name: "Misuse", message });
    }
  });
  assert.equal(task.error, undefined);
});

test("a test's helpers refuse an option that they do not know", async () => {
  const code = (task) => task.waitFor("go");
  await assert.rejects(run(code, { crash_after: EVERY_STEP }), /no option "crash_after"/);
  const task = await run(code);
  await assert.rejects(task.skip("1s", { at_once: true }), /no option "at_once"/);
  await assert.rejects(task.steer("Stop", { wiat: false }), /no option "wiat"/);
  await assert.rejects(task.signal("go", null, { wiat: false }), /no option "wiat"/);
  await assert.rejects(task.cancel({ wiat: false }), /no option "wiat"/);
  assert.equal((await task.wait()).state, "working");
});
