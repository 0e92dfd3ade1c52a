/** Decides whether a tool may run, and asks the caller if the agent's policy says so. */

import type { ToolSet } from "ai";
// With a named import, another version of the SDK would fail to load before it could be refused.
import * as internal from "ai/internal";
import type { Task } from "../task.js";
import type { Context } from "./model.js";

/** A tool call, with the agent's `toolApproval` and all that this may read. */
export type ApprovalCase = Parameters<typeof internal.resolveToolApproval<ToolSet, Context>>[0];
export type Verdict = Awaited<ReturnType<typeof applyPolicy>>;

const INVISIBLE = /[^\P{Z} ]|[^\P{C}\n]|\p{Default_Ignorable_Code_Point}/gu;

/** Whether the agent's `toolApproval`, or the tool's `needsApproval`, has a say in this call. */
export function hasPolicy({ toolApproval, tools, toolCall }: ApprovalCase): boolean {
  return (
    typeof toolApproval === "function" ||
    Object.hasOwn(toolApproval ?? {}, toolCall.toolName) ||
    tools?.[toolCall.toolName]?.needsApproval != null
  );
}

export function applyPolicy(approvalCase: ApprovalCase) {
  return internal.resolveToolApproval(approvalCase);
}

/** `why` is the policy's reason for asking. The reason of a denial is what the model is told. */
export async function askApproval(
  task: Task,
  tool: string,
  input: unknown,
  why?: string,
): Promise<{ type: "approved" | "denied"; reason?: string }> {
  const question = `Run ${tool} with these arguments?\n${show(input)}\nAnswer yes or no.`;
  const { text } = await task.ask(`approve ${tool}`, why ? `${why}\n${question}` : question);
  // Only a plain yes counts: "Yes, but not that file" does not approve what was shown.
  if (/^y(es)?[.!]*$/i.test(text.trim())) return { type: "approved" };
  return { type: "denied", reason: `The user declined this call, and said: ${text}` };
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
