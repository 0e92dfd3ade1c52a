/** The TypeScript agent for tests/scenarios. It runs the program in its message. */

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { agent, Fail, OutcomeUnknown, Reject, serve, TimedOut, Transient } from "taskhold";

const THROWN = { fail: Fail, reject: Reject, transient: Transient };
const CAUGHT = { ...THROWN, timed_out: TimedOut, outcome_unknown: OutcomeUnknown };

const hasFile = (task, ending) => existsSync(`${task.id}.${ending}`);
const note = (task, line) => appendFileSync(`${task.id}.notes`, `${line}\n`);

/** `signal` is that of the race, or of the step, that the program is part of. */
async function run(task, program = [], signal = undefined) {
  const words = [];
  for (const it of program) words.push(...((await perform(task, it, signal)) ?? []));
  return words;
}

async function perform(task, it, signal) {
  const { name, ms: timeout } = it;
  const call = { was: it.was, added: it.added, signal };
  switch (it.do) {
    case "say":
      return [it.text];
    case "step": {
      const options = { input: it.input, retries: it.retries, atMostOnce: it.at_most_once };
      return task.step(name, (step) => runBody(task, it, step), { ...call, ...options, timeout });
    }
    case "gate":
      while (!hasFile(task, name)) await delay(20, undefined, { signal });
      return;
    case "throw":
      if (it.attempts && task.attempt > it.attempts) return;
      throw new (THROWN[it.kind] ?? Error)(it.reason);
    case "try":
      return run(task, it.body, signal).catch((error) => {
        const kind = Object.keys(CAUGHT).find((kind) => error instanceof CAUGHT[kind]);
        return [`caught:${kind ?? "other"}`];
      });
    case "ask":
      return [(await task.ask(name, it.question, { ...call, timeout }))?.text ?? "timeout"];
    case "require_auth":
      return [(await task.requireAuth(name, it.question, call)).text];
    case "sleep":
      return task.sleep(name, it.ms, call);
    case "wait_for":
      return [(await task.waitFor(name, { ...call, timeout })) ?? "timeout"];
    case "child": {
      const child = await task.start(name, "child", JSON.stringify(it.program), call);
      const words = await run(task, it.body, signal);
      const { state, text } = await child.result({ signal });
      return [...words, `${state}:${text}`];
    }
    case "emit":
      return task.emit(name, it.text, { append: it.append, last: it.last });
    case "status":
      return task.status(it.text);
    case "set_metadata":
      return task.setMetadata(it.key, it.value);
    case "all":
      return (await Promise.all(it.branches.map((branch) => run(task, branch, signal)))).flat();
    case "race": {
      const race = new AbortController();
      const branches = it.branches.map((branch) => run(task, branch, race.signal));
      return Promise.race(branches).finally(() => race.abort());
    }
    case "get_state":
      return [await task.getState(it.key, "unset")];
    case "set_state":
      return task.setState(it.key, it.value);
    case "messages":
      return (await task.messages()).map((message) => message.text);
    case "removed":
      return task.removed(name);
    case "changed":
      return run(task, hasFile(task, "deployed") ? it.after : it.before, signal);
    default:
      throw new Error(`There is no instruction ${JSON.stringify(it.do)}.`);
  }
}

async function runBody(task, { name, body }, { idempotencyKey, signal }) {
  note(task, `${name} ${idempotencyKey}`);
  const words = await run(task, body, signal);
  return words.length > 0 ? words : [name];
}

const onCancel = (task) => note(task, `undo:${task.results("book").flat().join(",")}`);
const interpret = async (task) => (await run(task, JSON.parse(task.message.text))).join(" ");

await serve(agent({ onCancel }, interpret));
