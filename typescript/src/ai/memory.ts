/** What the model is told of a conversation: its earlier requests and answers, and the new one. */

import type { FilePart, ModelMessage, TextPart } from "ai";
import { Artifact, type Message, messageFromWire, type Part } from "../content.js";
import { Reject } from "../errors.js";
import type { Task } from "../task.js";
import type { A2aTask } from "../wire.js";

export const ANSWER = "answer";

// The answer's metadata holds the id of its request under this key. A position in the history would
// not do, because the history also holds approvals, and earlier turns that the client sent along.
export const IN_REPLY_TO = "inReplyTo";

/** Returns the conversation, oldest first. The last item is the task's own message. */
export async function recall(task: Task, tasks: number): Promise<ModelMessage[]> {
  const request = toModelMessage(task.message);
  // A client that sends the earlier messages keeps track of the conversation itself.
  if (task.preamble.length > 0 || tasks === 0) {
    return [...task.preamble.map(toModelMessage), request];
  }
  return [...(await task.earlierTasks(tasks)).flatMap(exchangeOf), request];
}

/** Returns the request and the answer of a task that completed, or the note in their place. */
function exchangeOf({ status, artifacts, history }: A2aTask): ModelMessage[] {
  const [first] = history ?? [];
  if (first?.parts[0]?.metadata?.leftOut && !artifacts?.length) {
    return [toModelMessage(messageFromWire(first))];
  }
  const saved = artifacts?.find((it) => it.artifactId === ANSWER);
  if (status.state !== "TASK_STATE_COMPLETED" || !saved) return [];
  const { parts, metadata } = new Artifact(saved);
  const content = parts.map((it) => it.text ?? JSON.stringify(it.data) ?? "").join("");
  const request = history?.find((it) => it.messageId === metadata[IN_REPLY_TO]);
  // Some providers refuse a conversation that has an empty message.
  if (!request || !content) return [];
  return [toModelMessage(messageFromWire(request)), { role: "assistant", content }];
}

function toModelMessage(message: Message): ModelMessage {
  return message.role === "ROLE_USER"
    ? { role: "user", content: message.parts.map(toModelPart) }
    : { role: "assistant", content: message.text };
}

function toModelPart({ text, url, raw, data, filename, ...part }: Part): TextPart | FilePart {
  const mediaType = part.mediaType?.split(";")[0]?.trim().toLowerCase();
  const file = {
    type: "file",
    mediaType: mediaType || "application/octet-stream",
    filename,
  } as const;
  const refuse = (reason: string) =>
    new Reject(`${filename ?? "A file"} cannot be given to the model: ${reason}.`);

  if (text !== undefined) return { type: "text", text };
  if (url !== undefined) {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) throw refuse("its URL is not on the web");
    return { ...file, data: new URL(url) };
  }
  if (raw === undefined) return { type: "text", text: JSON.stringify(data ?? null) };
  if (!/^text\/|^application\/json$/.test(file.mediaType)) return { ...file, data: raw };
  try {
    const decoded = new TextDecoder("utf-8", { fatal: true }).decode(raw);
    return { type: "text", text: filename ? `File ${filename}:\n${decoded}` : decoded };
  } catch {
    throw refuse("it is not UTF-8");
  }
}
