/**
 * Saves a step's result as JSON, and reads it back with its types.
 *
 * JSON is saved as it is. Anything else becomes `{"$": TAG, "value": ...}`, where a tag that starts
 * with a capital names a class. Nothing in the journal is ever evaluated or imported.
 */

import { isPlainObject } from "./checks.js";
import { codecsByName, codecsByPrototype, standIn } from "./classes.js";
import { type ErrorParts, joinError, splitError } from "./error-classes.js";
import { Misuse, quote } from "./errors.js";
import type { JsonObject } from "./wire.js";

interface Tagged {
  $: string;
  value?: unknown;
  class?: string;
  json?: unknown;
}

// The server refuses JSON that is nested much deeper, so what lies below this is saved as text.
const MAX_JSON_DEPTH = 24;
// Instances of unknown classes can lead to a client's whole graph of objects.
const MAX_INSTANCE_DEPTH = 4;
const MAX_ERROR_FIELD_CHARS = 256 << 10;

/** The journal holds a class that this code has not passed to `saveClass`. */
export class UnknownClass extends Error {}

/**
 * Returns the JSON that stands for a value. If it cannot, the error starts with `what`. `isStrict`
 * refuses functions and instances of unknown classes, which otherwise get stand-ins.
 */
export function toSaved(what: string, value: unknown, isStrict = false): unknown {
  return new Saver(what, isStrict, []).save(value);
}

class Saver {
  readonly #what: string;
  readonly #isStrict: boolean;
  readonly #ancestors: object[];
  #instanceDepth = 0;

  constructor(what: string, isStrict: boolean, ancestors: object[]) {
    this.#what = what;
    this.#isStrict = isStrict;
    this.#ancestors = ancestors;
  }

  save(value: unknown): unknown {
    switch (typeof value) {
      case "boolean":
        return value;
      case "string":
        return value.isWellFormed() ? value : { $: "json", value: JSON.stringify(value) };
      case "number":
        if (Object.is(value, -0)) return { $: "number", value: "-0" };
        return Number.isFinite(value) ? value : { $: "number", value: String(value) };
      case "undefined":
        return { $: "undefined" };
      case "bigint":
        return { $: "bigint", value: String(value) };
      case "symbol": {
        const name = Symbol.keyFor(value);
        return name === undefined ? this.#leaveOut("symbol") : { $: "symbol", value: name };
      }
      case "function":
        return this.#isStrict ? this.#refuse("holds a function") : { $: "function" };
      default:
        return value === null ? null : this.#saveNested(value as object);
    }
  }

  #saveNested(value: object): unknown {
    if (this.#ancestors.includes(value)) {
      return this.#instanceDepth > 0 ? this.#leaveOut("Object") : this.#refuse("contains itself");
    }
    const depth = this.#ancestors.push(value);
    try {
      const saved = this.#saveObject(value);
      return depth === MAX_JSON_DEPTH ? { $: "json", value: JSON.stringify(saved) } : saved;
    } finally {
      this.#ancestors.pop();
    }
  }

  #saveObject(value: object): unknown {
    const codec = codecsByPrototype.get(Object.getPrototypeOf(value));
    if (codec) return { $: codec.name, value: this.save(codec.save(value)) };
    if (Array.isArray(value)) return Array.from(value, (item) => this.save(item));
    if (isPlainObject(value)) return this.#saveFields(value as JsonObject);
    if (value instanceof Error) return this.#saveError(value);
    return this.#saveInstance(value as JsonObject);
  }

  #saveFields(fields: JsonObject): unknown {
    const names = Object.keys(fields);
    if (names.some((name) => name === "$" || name === "__proto__" || !name.isWellFormed())) {
      return { $: "entries", value: names.map((it) => [this.save(it), this.save(fields[it])]) };
    }
    const saved: JsonObject = {};
    for (const name of names) saved[name] = this.save(fields[name]);
    return saved;
  }

  #saveInstance(instance: JsonObject): Tagged {
    const name = instance.constructor?.name ?? "Object";
    // The fields of an event emitter, such as a socket, are no data, and may hold credentials.
    const isEmitter = "on" in instance && "emit" in instance;
    if (this.#isStrict || isEmitter || this.#instanceDepth >= MAX_INSTANCE_DEPTH) {
      return this.#leaveOut(name);
    }
    this.#instanceDepth += 1;
    const saved: Tagged = { $: "instance", class: name, value: this.#saveFields(instance) };
    if (typeof instance.toJSON === "function") saved.json = this.save(instance.toJSON());
    this.#instanceDepth -= 1;
    return saved;
  }

  /** Of an error's fields, only those that are plain data of a moderate size are kept. */
  #saveError(error: Error): Tagged {
    const { fields, ...identity } = splitError(error);
    const saver = new Saver(this.#what, true, this.#ancestors);
    const kept = fields.flatMap(([name, value, isEnumerable]) => {
      try {
        const field = [saver.save(name), saver.save(value), isEnumerable];
        return JSON.stringify(field).length <= MAX_ERROR_FIELD_CHARS ? [field] : [];
      } catch {
        return [];
      }
    });
    return { $: "error", value: { ...identity, fields: kept } };
  }

  #leaveOut(className: string): Tagged {
    if (this.#isStrict) this.#refuse(`holds a value of type ${className}`);
    return { $: "instance", class: className, value: {} };
  }

  #refuse(problem: string): never {
    throw new Misuse(`${this.#what} ${problem}. Use plain data, such as its id, in its place.`);
  }
}

/**
 * Returns the value that this JSON stands for. `asData` reads an instance of an unknown class as
 * plain data, rather than as a stand-in or an `UnknownClass` error.
 */
export function fromSaved(saved: unknown, asData = false): unknown {
  if (typeof saved !== "object" || saved === null) return saved;
  if (Array.isArray(saved)) return saved.map((item) => fromSaved(item, asData));
  if ("$" in saved) return fromTagged(saved as Tagged, asData);
  const fields: JsonObject = { ...saved };
  for (const name of Object.keys(fields)) fields[name] = fromSaved(fields[name], asData);
  return fields;
}

function fromTagged(tagged: Tagged, asData: boolean): unknown {
  const value = fromSaved(tagged.value, asData);
  switch (tagged.$) {
    case "undefined":
      return undefined;
    case "number":
      return Number(value);
    case "bigint":
      return BigInt(value as string);
    case "symbol":
      return Symbol.for(value as string);
    case "json":
      return fromSaved(JSON.parse(value as string), asData);
    case "entries":
      return Object.fromEntries(value as [string, unknown][]);
    case "error":
      return joinError(value as ErrorParts);
    case "function":
      return unsavedFunction;
    case "instance":
      return fromInstance(tagged, value as object, asData);
  }
  const codec = codecsByName.get(tagged.$);
  if (codec) return codec.load(value);
  if (asData) return value;
  throw new UnknownClass(`No class is saved as ${quote(tagged.$)}. Pass it to \`saveClass\`.`);
}

function fromInstance(tagged: Tagged, fields: object, asData: boolean): unknown {
  if ("json" in tagged) {
    const json = fromSaved(tagged.json, true);
    if (asData) return json;
    Object.defineProperty(fields, "toJSON", { value: () => json });
  }
  return asData ? fields : standIn(tagged.class ?? "Object", fields);
}

function unsavedFunction(): never {
  throw new Misuse(
    "A step returned a function, which cannot be saved. Call it inside the step, and return data.",
  );
}
