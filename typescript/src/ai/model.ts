/** Makes one call to a model, and turns its reply or its error into something that can be saved. */

import { gateway, type LanguageModel } from "ai";
import { messageOf, TaskholdError, Transient } from "../errors.js";

export type Context = Record<string, unknown>;
export type Model = Extract<LanguageModel, { specificationVersion: "v4" }>;
export type ModelRequest = Parameters<Model["doGenerate"]>[0];
export type Reply = Awaited<ReturnType<Model["doGenerate"]>>;

type Block = Extract<Reply["content"][number], { type: "text" | "reasoning" }>;

const BROKE_OFF = "The model's reply broke off.";
const CONNECTION_ERROR = /^(ECONN|ETIMEDOUT|EPIPE|UND_ERR_|ConnectionClosed)/;
const MAX_RETRY_AFTER_MS = 3_600_000;
const MAX_CAUSES = 10;

/** Finds the model that `prepareStep` has chosen, as the SDK would. */
export function resolveModel(model: LanguageModel): Exclude<LanguageModel, string> {
  if (typeof model !== "string") return model;
  return (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model);
}

/** With `onText`, the reply is streamed. An error that another try may not have is `Transient`. */
export async function callModel(
  model: Model,
  request: ModelRequest,
  onText?: (text: string) => Promise<void>,
): Promise<Reply> {
  try {
    const reply = await (onText ? streamReply(model, request, onText) : model.doGenerate(request));
    const { content, structuredOutputText, finishReason, usage, providerMetadata, warnings } =
      reply;
    if (finishReason.unified === "error") throw new Transient("The model ended with an error.");
    if (finishReason.unified === "interrupted") throw new Transient(BROKE_OFF);
    // The request's body and the reply's headers are left out. One is large, and the other private.
    const { id, modelId, timestamp = new Date() } = reply.response ?? {};
    const response = { id, modelId, timestamp };
    return {
      content,
      structuredOutputText,
      finishReason,
      usage,
      providerMetadata,
      warnings,
      response,
    };
  } catch (error) {
    throw error instanceof TaskholdError ? error : withoutRequest(error);
  }
}

async function streamReply(
  model: Model,
  request: ModelRequest,
  onText: (text: string) => Promise<void>,
): Promise<Reply> {
  const reply: Omit<Reply, "finishReason" | "usage"> = { content: [], warnings: [] };
  const blocks = new Map<string, Block>();
  let finish: Pick<Reply, "finishReason" | "usage"> | undefined;

  for await (const part of (await model.doStream(request)).stream) {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const key = `${type} ${part.id}`;
        let block = blocks.get(key);
        if (!block || part.type.endsWith("start")) {
          block = { type, text: "" } as Block;
          blocks.set(key, block);
          reply.content.push(block);
        }
        // This holds the signatures that a provider wants back with the next request.
        if (part.providerMetadata) block.providerMetadata = part.providerMetadata;
        if ("citations" in part && block.type === "text") block.citations = part.citations;
        if ("delta" in part) block.text += part.delta;
        if (part.type === "text-delta" && part.delta) await onText(part.delta);
        break;
      }
      case "tool-result":
        if (!part.preliminary) reply.content.push(part);
        break;
      case "tool-call":
      case "tool-approval-request":
      case "file":
      case "reasoning-file":
      case "custom":
      case "source":
        reply.content.push(part);
        break;
      case "stream-start":
        reply.warnings = part.warnings;
        break;
      case "response-metadata":
        reply.response = { ...reply.response, ...part };
        break;
      case "finish":
        finish = part;
        break;
      case "error":
        throw part.error;
    }
  }
  // Some providers' packages make up a last part for a stream that ended early. It has no reason.
  if (!finish || (finish.finishReason.unified === "other" && !finish.finishReason.raw)) {
    throw new Transient(BROKE_OFF);
  }
  return { ...reply, ...finish };
}

/** The SDK's errors hold the URL, the headers and the whole prompt, which must not be saved. */
function withoutRequest(error: unknown): Error {
  const fields = Object(error);
  const { statusCode, responseHeaders = fields.cause?.responseHeaders } = fields;
  const reason = messageOf(fields.message ?? fields.error?.message ?? error);
  const message = `The model call failed${statusCode ? ` with status ${statusCode}` : ""}: ${reason}`;
  const plain = mayPass(error)
    ? new Transient(message, { retryAfter: retryAfter(responseHeaders) })
    : new Error(message);
  return Object.assign(plain, { statusCode });
}

/** Whether the error is a lost connection, a rate limit or an outage. */
function mayPass(error: unknown): boolean {
  let cause = Object(error);
  // The provider sent this as JSON, in the middle of a reply to a request that it had accepted.
  if (!(error instanceof Error)) {
    return cause.isRetryable ?? !/invalid|quota/.test(JSON.stringify(error) ?? "");
  }
  for (let depth = 0; cause && depth < MAX_CAUSES; depth++, cause = cause.cause) {
    const { isRetryable, statusCode, code } = cause;
    if (isRetryable === true || statusCode >= 500 || CONNECTION_ERROR.test(code)) return true;
  }
  return false;
}

function retryAfter(headers: Record<string, string> = {}): number | undefined {
  const { "retry-after-ms": exact, "retry-after": rough = "" } = headers;
  const delay = Number(exact) || Number(rough) * 1000 || Date.parse(rough) - Date.now();
  return delay > 0 ? Math.min(delay, MAX_RETRY_AFTER_MS) : undefined;
}
