/** Asks the caller whether a tool may run. */

import type { Task } from "../task.js";

const INVISIBLE = /[^\P{Z} ]|[^\P{C}\n]|\p{Default_Ignorable_Code_Point}/gu;

/** Returns nothing if the call is approved, or else what to tell the model. */
export async function askApproval(
  task: Task,
  tool: string,
  input: unknown,
): Promise<string | undefined> {
  const question = `Run ${tool} with these arguments?\n${show(input)}\nAnswer yes or no.`;
  const { text } = await task.ask(`approve ${tool}`, question);
  // Only a plain yes counts: "Yes, but not that file" does not approve what was shown.
  if (/^y(es)?[.!]*$/i.test(text.trim())) return undefined;
  return `The user declined this call, and said: ${text}`;
}

/** Shows the exact arguments, with the characters that the caller could not see escaped. */
function show(input: unknown): string {
  return JSON.stringify(input ?? null, asJson, 2).replace(INVISIBLE, (character) =>
    character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
}

/** A tool's schema may have turned the model's JSON into these. */
function asJson(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return value instanceof Map || value instanceof Set ? [...value] : value;
}
