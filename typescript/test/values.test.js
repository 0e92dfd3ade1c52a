import assert from "node:assert/strict";
import { test } from "node:test";
import { Fail, Message, Part, saveClass } from "taskhold";
import { z } from "zod";
import { rig } from "./rig.js";

const run = rig();

/** Returns what `inspect` makes of a step's promise, on the first run and on a replay. */
async function firstAndReplayed(body, inspect = (promise) => promise, options = {}) {
  const seen = [];
  const code = async (task) => {
    seen.push(await inspect(task.step("make", body, options)));
    await task.step("crash", () => {});
  };
  const task = await run(code, { crashAfter: "crash" });
  assert.deepEqual([task.error, task.steps, seen.length], [undefined, ["make", "crash"], 2]);
  return seen;
}

class Point {
  constructor(x) {
    this.x = x;
  }
  double() {
    return this.x * 2;
  }
}
class Unknown extends Point {}

class Money {
  #cents;
  constructor(cents) {
    this.#cents = cents;
  }
  toJSON() {
    return this.#cents;
  }
}

saveClass(Point);

test("a result has the same type and value on the first run and on a replay", async () => {
  const value = {
    z: [undefined, null, Number.NaN, -0, -Infinity, 10n ** 30n, 2 ** 64, 2 ** 53 + 2, 5e-324],
    floats: Array.from({ length: 200 }, (_, index) => Math.PI ** (index - 100)),
    a: ["", "\0", "half \ud83d", "😀", Symbol.for("name")],
    date: new Date(5),
    maps: new Map([[{ key: 1 }, new Set([new Point(1)])]]),
    bytes: [Buffer.from("hi"), Uint8Array.of(1), Float32Array.of(0.5), new ArrayBuffer(2)],
    others: [/a/gi, new URL("https://example.com/a"), new Message([new Part({ text: "Hi" })])],
    lookalikes: [{ $: "undefined" }, JSON.parse('{"__proto__": {"a": 1}}'), { "\0\ud83d": 1 }],
    deep: Array.from({ length: 300 }).reduce((inner) => new Map([[1, { inner }]]), 0),
    missing: undefined,
  };
  for (const seen of await firstAndReplayed(() => value)) {
    assert.deepEqual(seen, value);
    assert.deepEqual(Object.keys(seen), Object.keys(value));
  }
});

test("an instance of an unknown class keeps its fields, and gives the fix for the rest", async () => {
  const body = () => {
    const unknown = new Unknown(2);
    unknown.self = unknown;
    return { unknown, money: new Money(5), callback() {} };
  };
  for (const { unknown, money, callback } of await firstAndReplayed(body)) {
    assert.deepEqual([unknown.x, JSON.stringify(money)], [2, "5"]);
    assert.throws(() => unknown.double(), /saveClass\(Unknown\)/);
    assert.throws(() => `${money}`, /saveClass\(Money\)/);
    assert.throws(callback, /Call it inside the step/);
  }
});

test("a promise or a response in a result says what to await in the step", async () => {
  const body = () => [Promise.resolve({ id: 1 }), Response.json({ id: 1 })];
  for (const [promise, response] of await firstAndReplayed(body)) {
    assert.throws(() => promise.id, /Promise\.all/);
    assert.throws(() => response.json(), /Read it inside the step/);
  }
});

test("a class with private fields needs its own `save` and `load`", async () => {
  class Euros extends Money {}
  assert.throws(() => saveClass(Euros), /private fields/);
  saveClass(Euros, { save: (it) => it.toJSON(), load: (cents) => new Euros(cents) });
  for (const seen of await firstAndReplayed(() => new Euros(5))) {
    assert.ok(seen instanceof Euros && seen.toJSON() === 5);
  }
});

test("a schema converts a result, and a result that does not fit it is retried", async () => {
  const schema = z.object({ price: z.number().transform((cents) => new Money(cents)) });
  const body = () => ({ price: new Money(5) });
  for (const { price } of await firstAndReplayed(body, undefined, { schema })) {
    assert.ok(price instanceof Money && price.toJSON() === 5);
  }
  const options = { schema, retries: 1, backoff: 0 };
  const task = await run((task) => task.step("a", () => ({ price: "5" }), options));
  assert.deepEqual(task.steps, ["a", "a"]);
  assert.match(task.error, /does not fit the step's schema \(price: /);
});

test("an error keeps its class, name, message, cause and plain fields", async () => {
  // Each call makes new classes, as a new process would.
  const define = () => {
    class PaymentError extends RangeError {}
    class Declined extends PaymentError {
      explain() {
        return `${this.message} (${this.code})`;
      }
    }
    return { PaymentError, Declined };
  };
  const body = () => {
    const error = new (define().Declined)("No funds.", {
      cause: new DOMException("", "AbortError"),
    });
    throw Object.assign(error, { code: 402n, client: new Unknown("token") });
  };
  for (const error of await firstAndReplayed(body, (it) => it.catch((error) => error))) {
    const { PaymentError, Declined } = define();
    assert.ok([RangeError, PaymentError, Declined].every((type) => error instanceof type));
    assert.ok(
      ![TypeError, Fail, class Declined extends Error {}].some((it) => error instanceof it),
    );
    assert.deepEqual([error.explain(), Object.keys(error)], ["No funds. (402)", ["code"]]);
    assert.ok(error.cause instanceof DOMException && error.cause.name === "AbortError");
  }
});

test("a thrown value that is no error comes back as it was", async () => {
  const body = () => Promise.reject({ code: 7 });
  const seen = await firstAndReplayed(body, (it) => it.catch((thrown) => thrown));
  assert.deepEqual(seen, [{ code: 7 }, { code: 7 }]);
});

test("a result that contains itself is refused", async () => {
  const circle = [];
  circle.push(circle);
  const task = await run((task) => task.step("a", () => circle));
  assert.match(task.error, /The result of the step "a" contains itself/);
});
