/** The adapter for the AI SDK, with Anthropic's package against a scripted model. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { after, before, mock, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { hasToolCall, Output, ToolLoopAgent, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { current, Part, Reject, agent as worker } from "taskhold";
import { agent } from "taskhold/ai";
import { EVERY_STEP, serve } from "taskhold/testing";
import { z } from "zod";
import { say, startProvider, use } from "./provider.js";
import { aborted, latch } from "./rig.js";

const refuse = (reply) => reply.fail(400, "invalid_request_error");
let script = [];
let requests = [];
const provider = await startProvider((body, reply) => {
  const next = script[requests.push(body) - 1] ?? refuse;
  return typeof next === "function" ? next(reply) : next;
});
const connection = { baseURL: provider.url, apiKey: "key" };
const model = createAnthropic(connection)("claude-sonnet-4-5");

// One server runs whichever agent was deployed last.
let deployed;
let served;
before(async () => {
  mock.method(console, "error", () => {});
  const app = worker(async () => {});
  const serviceWith = app.serviceWith.bind(app);
  app.serviceWith = (secret) => ({
    ...serviceWith(secret),
    start: (...given) => deployed.serviceWith(secret).start(...given),
  });
  served = await serve(app);
});
after(() => served.close().finally(provider.close));

function deploy(settings, options) {
  deployed = agent(new ToolLoopAgent({ model, ...settings }), options);
}

/** Starts a task, whose model calls get these replies in turn. */
function run(replies, options, message = "Hello") {
  [script, requests] = [replies, []];
  return served.send(message, options);
}

const toolOf = (execute, more) => tool({ inputSchema: z.looseObject({}), execute, ...more });
const lastResults = () =>
  requests
    .at(-1)
    .messages.at(-1)
    .content.map((it) => it.content);
const DONE = [say("All is done.")];

test("the manual's samples", async () => {
  const page = readFileSync(new URL("../../docs/ai-sdk.md", import.meta.url), "utf8");
  const samples = [...page.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => {
    // The sample's provider is swapped for one that can reach only the scripted model.
    const module = code
      .replace("{ anthropic }", "{ createAnthropic }")
      .replace("anthropic(", `createAnthropic(${JSON.stringify(connection)})(`)
      .replace(/from "(.*)"/g, (_, name) => `from "${import.meta.resolve(name)}"`);
    return import(`data:text/javascript,${encodeURIComponent(module)}`);
  });
  const [{ app }, { findOrder }, ...unused] = await Promise.all(samples);
  assert.deepEqual(unused, []);

  deployed = app;
  const order = { order: "A-1", euros: 30 };
  const task = await run([[use("a", "lookUp", order)], [use("a", "refund", order)], DONE]);
  const shown = JSON.stringify(order, null, 2);
  assert.equal(task.question, `Run refund with these arguments?\n${shown}\nAnswer yes or no.`);
  await task.answer("Yes.");
  assert.deepEqual([lastResults(), requests.length], [["Paid 30 euros for A-1"], 3]);
  assert.equal(task.artifact("answer"), "All is done.");
  assert.deepEqual(task.metadata.usage, {
    promptTokens: 30,
    completionTokens: 15,
    totalTokens: 45,
  });

  deploy({ tools: { findOrder } });
  const search = await run([[use("a", "findOrder", { words: "shoes" })], DONE]);
  assert.equal(search.question, "Which of A-1 and A-2?");
  await search.answer("A-2");
  assert.deepEqual(lastResults(), ["A-2"]);
});

test("a refusal stands through a deploy that renames the tool and stops asking", async () => {
  const pay = mock.fn();
  deploy({ tools: { refund: toolOf(pay, { needsApproval: async ({ to }) => to !== "me" }) } });
  const task = await run([[use("a", "refund", { to: "x\u202e\u{e0041}" })], DONE]);
  assert.match(task.question, /"x\\u202e\\udb40\\udc41"/);
  const tools = { payBack: toolOf(pay, { needsApproval: false }) };
  deploy({ tools, instructions: "New words." }, { steps: { payBack: { was: "refund" } } });
  await task.answer("yes, but less");
  assert.deepEqual(lastResults(), ["The user declined this call, and said: yes, but less"]);
  assert.deepEqual([task.state, pay.mock.callCount()], ["completed", 0]);
});

test("a policy approves, denies or asks, and deleting it runs no refused call", async () => {
  const pay = mock.fn(({ type }) => `Paid, as ${type}.`);
  const tools = { pay: toolOf(pay) };
  deploy({ tools, toolApproval: ({ toolCall }) => toolCall.input });
  const calls = ["approved", "denied", "user-approval"].map((type) =>
    use(type, "pay", { type, reason: "A rule." }),
  );
  const task = await run([calls, DONE]);
  assert.match(task.question, /^A rule.\nRun pay .*user-approval/s);
  await task.answer("yes");
  assert.deepEqual(lastResults().sort(), [
    "A rule.",
    "Paid, as approved.",
    "Paid, as user-approval.",
  ]);

  const refused = await run([calls.slice(2), DONE]);
  deploy({ tools });
  await assert.rejects(refused.answer("no"), /expects the step "check pay"/);
  assert.equal(pay.mock.callCount(), 2);
});

test("the branches of a restarted tool each get their own results", async () => {
  const both = toolOf(async () => {
    const branch = async (name, hops) => {
      await current().step(name, () => {});
      for (let hop = 0; hop < hops; hop++) await null;
      return current().step("echo", () => name);
    };
    const names = await Promise.all([branch("slow", 50), branch("fast", 0)]);
    await current().ask("go on", "Go on?");
    return names.join();
  });
  deploy({ tools: { both } });
  await (await run([[use("a", "both")], DONE], { crashAfter: "echo" })).answer("yes");
  assert.deepEqual(lastResults(), ["slow,fast"]);
});

for (const [how, options] of [
  ["parks", {}],
  ["crashes", { crashAfter: process.env.TASKHOLD_TEST_FULL ? EVERY_STEP : "plan" }],
]) {
  test(`a tool's calls and output happen once through ${how}`, async () => {
    const effects = [];
    const keys = new Set();
    const plan = toolOf(async () => {
      const task = current();
      const step = (name) => task.step(name, () => effects.push(name) && new Date(0));
      keys.add(task.idempotencyKey);
      await task.emit("log", "a", { append: true });
      const [date] = await Promise.all([step("one"), step("two")]);
      await task.emit("log", "b", { append: true });
      const { text } = await task.ask("which", "Which?");
      const flaky = ({ attempt }) => (attempt > 1 ? "4" : assert.fail());
      const number = await task.step("flaky", flaky, {
        retries: 1,
        backoff: 1,
        schema: z.coerce.number(),
      });
      await task.emit("log", "c", { append: true });
      keys.add(task.idempotencyKey);
      return [date.getTime(), text, number].join();
    });
    deploy({ tools: { plan } });
    const task = await (await run([[use("a", "plan")], DONE], options)).answer("this");
    assert.deepEqual([task.artifact("log"), effects, keys.size], ["abc", ["one", "two"], 1]);
    assert.deepEqual(lastResults(), ["0,this,4"]);
  });
}

test("the model is told a tool's error, unless that ends the task", async () => {
  const broken = toolOf(() => Promise.reject(new RangeError("No such order.")));
  const progress = toolOf(async function* () {
    yield* [
      "working",
      new (class Order {
        toJSON() {
          return "found";
        }
      })(),
    ];
  });
  const reject = toolOf(() => Promise.reject(new Reject("Not for you.")));
  const waits = toolOf(() => current().sleep("nap", 1), { replay: "never" });
  const hangs = toolOf((_, { abortSignal }) => aborted(abortSignal));
  deploy({ tools: { broken, progress, reject, waits, hangs }, timeout: { tools: { hangsMs: 1 } } });
  const task = await run([[use("a", "broken"), use("b", "progress")], [use("c", "reject")]]);
  assert.deepEqual(lastResults(), ["RangeError: No such order.", '"found"']);
  assert.deepEqual([task.state, task.error], ["rejected", "Not for you."]);
  assert.match((await run([[use("a", "waits")]])).error, /"nap" if it is at most once/);
  assert.match((await run([[use("a", "hangs")]])).error, /"hangs" timed out/);
});

test("outages are retried, and leave no text behind", async () => {
  const error = { type: "overloaded_error", message: "Overloaded" };
  const half = (reply) => reply.begin([say("Half of")]);
  deploy({}, { steps: { "ask the model": { backoff: 1 } } });
  const task = await run([
    (reply) => reply.fail(429, "rate_limit_error", { "retry-after": "120" }),
    (reply) => half(reply).event("error", { error }).response.end(),
    (reply) => half(reply).response.end(),
    (reply) => half(reply).response.write("\n", () => reply.response.destroy()),
    DONE,
  ]);
  assert.equal(requests.length, 1);
  await task.skip("3m");
  assert.deepEqual([task.text, task.metadata.usage.totalTokens], ["All is done.", 15]);
});

test("a provider's error is kept from the client, and its headers from the journal", async () => {
  deploy({ maxRetries: 0 });
  const outage = await run([(reply) => reply.fail(529, "overloaded_error")]);
  deploy({});
  const refusal = await run([(it) => it.fail(401, "authentication_error", { cookie: "secret" })]);
  assert.deepEqual([outage.text, refusal.text], ["The agent failed.", "The agent failed."]);
  assert.match(outage.error, /status 529: A overloaded_error/);
  assert.equal(requests.length, 1);
  assert.doesNotMatch(JSON.stringify(await refusal.export()), /secret/);

  const error = { type: "billing_error", message: "No credit." };
  const unpaid = await run([
    (it) =>
      it
        .begin([say("Hm")])
        .event("error", { error })
        .response.end(),
  ]);
  assert.deepEqual([unpaid.state, requests.length], ["failed", 1]);
});

test("a cancel aborts the model's request, and a tool", async () => {
  const [asked, started] = [latch(), latch()];
  const slow = toolOf((_, { abortSignal }) => {
    const stopped = aborted(abortSignal);
    started.open([stopped]);
    return stopped;
  });
  deploy({ tools: { slow } });
  const stall = (reply) => asked.open([once(reply.begin([say("Hm")]).response, "close")]);
  for (const [reply, reached] of [
    [stall, asked],
    [[use("a", "slow")], started],
  ]) {
    const task = await run([reply], { wait: false });
    const [stopped] = await reached;
    await task.cancel({ wait: false });
    await stopped;
  }
});

test("structured output, memory, data and files", async () => {
  deploy({ output: Output.object({ schema: z.object({ euros: z.number() }) }) });
  const first = await run([[say('{"euros":30}')]]);
  assert.deepEqual(first.artifacts[0].parts, [new Part({ data: { euros: 30 } })]);

  const download = mock.fn(async () => [{ data: Uint8Array.of(2), mediaType: "image/png" }]);
  deploy({ experimental_download: download, tools: { look: toolOf(() => "") } }, { stream: false });
  const parts = [
    { data: { a: 1 } },
    { raw: Buffer.from("a,b"), mediaType: "text/csv", filename: "a.csv" },
    { raw: Uint8Array.of(1), mediaType: "application/pdf" },
    { url: `${provider.url}/a.png`, mediaType: "image/png" },
  ].map((fields) => new Part(fields));
  const { contextId } = first;
  const second = await run([[use("a", "look")], DONE], { contextId, crashAfter: "look" }, parts);
  const given = requests[1].messages.slice(0, 3).flatMap((message) => message.content);
  assert.deepEqual(
    given.map((it) => it.text ?? it.source.data),
    ["Hello", '{"euros":30}', '{"a":1}', "File a.csv:\na,b", "AQ==", "Ag=="],
  );
  assert.deepEqual([second.text, download.mock.callCount()], ["All is done.", 1]);

  const local = await run([], {}, new Part({ url: "file:///a.png" }));
  assert.match(local.error, /not on the web/);
});

test("the agent's own hooks, options and stop condition apply", async () => {
  const settings = {
    model: new MockLanguageModelV4(),
    timeout: 60_000,
    tools: { done: toolOf(() => 1, { inputSchema: z.object({ n: z.number() }) }) },
    stopWhen: hasToolCall("done"),
    prepareCall: ({ options, ...call }) => ({ ...call, instructions: `Serve ${options}.` }),
    prepareStep: () => ({ model }),
    repairToolCall: async ({ toolCall }) => ({ ...toolCall, input: '{"n":1}' }),
    onEnd: () => current().step("save", () => {}),
  };
  deploy(settings, { options: (task) => task.tenant, answer: (it) => it.toolCalls[0].input });
  const task = await run([[use("a", "done")]], { crashAfter: "done" });
  assert.deepEqual(task.steps, ["ask the model", "repair a tool call", "done", "save"]);
  assert.deepEqual(task.artifacts[0].parts[0].data, { n: 1 });
  assert.equal(requests[0].system[0].text, "Serve default.");
  deploy(settings);
  assert.match((await run([[use("a", "done")]])).error, /stopped at a call of "done"/);
});

test("a tool that the provider runs is approved by the caller too", async () => {
  const call = { toolCallId: "a", toolName: "mcp", input: "{}", providerExecuted: true };
  const asking = [
    { type: "tool-call", dynamic: true, ...call },
    { type: "tool-approval-request", approvalId: "b", toolCallId: "a" },
  ];
  const doGenerate = async ({ prompt }) => ({
    content: prompt.length === 1 ? asking : [say(`${prompt.at(-1).content[0].approved}`)],
    finishReason: { unified: "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
  });
  deploy({ model: new MockLanguageModelV4({ doGenerate }) }, { stream: false });
  assert.equal((await (await run([])).answer("y")).text, "true");
});

test("code mode is refused", async () => {
  const code = toolOf(() => {}, { experimental_toolCaller: { type: "local", bind: () => code } });
  deploy({ tools: { code } });
  assert.match((await run([])).error, /"code" calls other tools/);
});

test("mistakes are refused at start-up", () => {
  assert.throws(() => agent({ model }), /takes a ToolLoopAgent/);
  assert.throws(() => deploy({}, { memroy: 1 }), /no option "memroy"/);
  assert.throws(() => deploy({}, { steps: { pay: { retries: -1 } } }), /`retries` must be/);
});
