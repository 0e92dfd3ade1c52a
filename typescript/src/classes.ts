/** The classes whose instances are saved as they are, and the stand-ins for all others. */

import { Buffer } from "node:buffer";
import { Artifact, Message, Part } from "./content.js";
import { Misuse, quote } from "./errors.js";

/** Turns an instance into data that can be saved, and back. */
export interface Codec<Instance, Data> {
  /** The name in the journal. Set it if a bundler renames the class, or another has its name. */
  name?: string;
  save(instance: Instance): Data;
  load(data: Data): Instance;
}

interface Class<Instance> {
  readonly name: string;
  readonly prototype: Instance;
}

type NamedCodec = Required<Codec<unknown, unknown>>;

export const codecsByPrototype = new Map<unknown, NamedCodec>();
export const codecsByName = new Map<string, NamedCodec>();

/**
 * Lets steps return instances of this class. Call it at the top of a module.
 *
 * Without `save` and `load`, an instance's own fields are saved, and no constructor runs when it is
 * read back.
 */
export function saveClass<Instance extends object, Data>(
  type: Class<Instance>,
  codec: Codec<Instance, Data> | { name?: string } = {},
): void {
  const name = codec.name ?? type.name;
  if (!/^[A-Z]/.test(name)) {
    throw new Misuse(
      `Give \`saveClass\` a \`name\` that starts with a capital, not ${quote(name)}.`,
    );
  }
  if (codecsByName.has(name) && codecsByPrototype.get(type.prototype)?.name !== name) {
    throw new Misuse(`Another class is saved as ${quote(name)}. Give \`saveClass\` a \`name\`.`);
  }
  const { save, load } = "save" in codec ? codec : fieldCodec(type);
  const named = { name, save, load } as NamedCodec;
  codecsByPrototype.set(type.prototype, named);
  codecsByName.set(name, named);
}

function fieldCodec<Instance extends object>(type: Class<Instance>): Codec<Instance, object> {
  for (let it = type; it?.prototype; it = Object.getPrototypeOf(it)) {
    if (/\.#[\w$]|\[native code\]/.test(Function.prototype.toString.call(it))) {
      throw new Misuse(
        `${type.name} has private fields, so give \`saveClass\` the functions \`save\` and \`load\`.`,
      );
    }
  }
  return {
    save: (instance) => ({ ...instance }),
    load: (fields) => Object.setPrototypeOf(fields, type.prototype),
  };
}

// The language and test runners look for these on any object, so a stand-in just lacks them.
const PROBED_NAMES = new Set(["then", "toJSON", "constructor", "href", "asymmetricMatch"]);

// Neither a schema nor `saveClass` can help with these, as what they hold has not arrived yet.
const FIXES = new Map([
  ["Promise", "Await it inside the step. For an array of promises, use `Promise.all`."],
  ["Response", "Read it inside the step, and return what `json()` or `text()` gives."],
]);

/**
 * Turns the saved fields of an instance into an object that explains itself when more is asked of
 * it. Refusing the whole result instead would fail a step that has already had its effect.
 */
export function standIn(className: string, fields: object): object {
  const explain = (_: object, name: string | symbol) => {
    if (typeof name === "symbol" || PROBED_NAMES.has(name)) return undefined;
    const fix =
      FIXES.get(className) ??
      "Return plain data from the step, give the step a `schema` that rebuilds the instance, or " +
        `call \`saveClass(${className})\` at the top of the module.`;
    throw new Misuse(
      `A step returned an instance of ${className}, of which only the fields were saved, so it ` +
        `has no ${quote(name)}. ${fix}`,
    );
  };
  return Object.setPrototypeOf(fields, new Proxy({}, { get: explain }));
}

function toBase64(view: ArrayBufferView): string {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");
}

/** The bytes are copied, because a small `Buffer` shares its memory with others. */
function fromBase64(text: string): ArrayBuffer {
  return new Uint8Array(Buffer.from(text, "base64")).buffer;
}

saveClass(Date, {
  save: (date): string | null => date.toJSON(),
  load: (text) => new Date(text ?? Number.NaN),
});
saveClass(Map, { save: (map) => [...map], load: (entries) => new Map(entries) });
saveClass(Set, { save: (set) => [...set], load: (items) => new Set(items) });
saveClass(RegExp, {
  save: ({ source, flags }) => ({ source, flags }),
  load: ({ source, flags }) => new RegExp(source, flags),
});
saveClass(URL, { name: "URL", save: String, load: (text) => new URL(text) });
saveClass(ArrayBuffer, { save: (bytes) => toBase64(new DataView(bytes)), load: fromBase64 });
saveClass(Buffer as unknown as Class<Buffer>, {
  name: "Buffer",
  save: toBase64,
  load: (text) => Buffer.from(text, "base64"),
});
for (const type of [
  ...[Uint8Array, Uint8ClampedArray, Uint16Array, Uint32Array, BigUint64Array],
  ...[Int8Array, Int16Array, Int32Array, BigInt64Array, Float32Array, Float64Array],
] as (Class<ArrayBufferView> & (new (bytes: ArrayBuffer) => ArrayBufferView))[]) {
  saveClass(type, { save: toBase64, load: (text) => new type(fromBase64(text)) });
}
saveClass(Part, { name: "Taskhold.Part" });
saveClass(Message, { name: "Taskhold.Message" });
saveClass(Artifact, { name: "Taskhold.Artifact" });
