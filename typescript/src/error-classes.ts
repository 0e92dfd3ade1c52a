/**
 * Takes an error apart so that it can be saved, and puts it together again.
 *
 * A process that replays a task cannot look a class up by its name. So a rebuilt error starts as an
 * instance of its nearest standard class, and remembers the names of the others. Every subclass of
 * `Error` inherits `Symbol.hasInstance` from it, and there `instanceof` compares those names.
 */

import { ERRORS_BY_KIND, messageOf, shorten, TaskholdError } from "./errors.js";

export interface ErrorParts {
  /** The names of the error's class and of its bases, up to `Error`. */
  classes: string[];
  name: string;
  message: string;
  fields: [name: string | symbol, value: unknown, isEnumerable: boolean][];
}

const KNOWN_CLASSES = new Map<string, { prototype: Error }>(
  [
    ...[Error, TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError],
    ...[AggregateError, DOMException, TaskholdError, ...ERRORS_BY_KIND.values()],
  ].map((type) => [String(classNames(type.prototype)), type]),
);
const SEPARATE_FIELDS = new Set<unknown>(["name", "message", "stack"]);

/** For each rebuilt error, the classes that it had and that are not yet its prototypes. */
const missingClasses = new WeakMap<object, string[]>();

export function splitError(error: Error): ErrorParts {
  const fields: ErrorParts["fields"] = [];
  for (const name of Reflect.ownKeys(error)) {
    const field = Object.getOwnPropertyDescriptor(error, name);
    if (field && "value" in field && !SEPARATE_FIELDS.has(name)) {
      fields.push([name, field.value, field.enumerable === true]);
    }
  }
  const classes = classNames(Object.getPrototypeOf(error));
  return { classes, name: String(error.name), message: shorten(messageOf(error)), fields };
}

/** No constructor of the author's runs. */
export function joinError({ classes, name, message, fields }: ErrorParts): Error {
  const lineages = classes.map((_, index) => String(classes.slice(index)));
  const nearest = lineages.findIndex((lineage) => KNOWN_CLASSES.has(lineage));
  const base = KNOWN_CLASSES.get(lineages[nearest] ?? "") ?? Error;
  const error: Error =
    base === DOMException
      ? new DOMException(message, name)
      : Object.setPrototypeOf(new Error(message), base.prototype);
  const all: ErrorParts["fields"] = [
    ["name", name, false],
    ["stack", `${name}: ${message}\n    (thrown by a step, and read from the journal)`, false],
    ...fields,
  ];
  for (const [key, value, enumerable] of all) {
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  if (nearest > 0) {
    missingClasses.set(error, lineages.slice(0, nearest));
    Reflect.defineProperty(Error, Symbol.hasInstance, { value: hasInstance, configurable: true });
  }
  return error;
}

function hasInstance(this: { prototype: object }, value: object): boolean {
  if (Function.prototype[Symbol.hasInstance].call(this, value)) return true;
  const missing = missingClasses.get(value);
  const index = missing?.indexOf(String(classNames(this.prototype))) ?? -1;
  if (!missing || index < 0) return false;
  // The class is at hand now, so the error also gets its methods.
  Reflect.setPrototypeOf(value, this.prototype);
  missing.length = index;
  return true;
}

function classNames(prototype: object | null): string[] {
  const names: string[] = [];
  for (let it = prototype; it && Object.getPrototypeOf(it); it = Object.getPrototypeOf(it)) {
    names.push(String(it.constructor?.name));
  }
  return names;
}
