/** Runs the SDK's model calls, tool calls and downloads as the steps of a task. */

import {
  createDownload,
  type Experimental_DownloadFunction,
  type LanguageModel,
  type TimeoutConfiguration,
  type Tool,
  type ToolSet,
  wrapLanguageModel,
} from "ai";
import { Misuse, quote, TaskholdError, TimedOut, Transient } from "../errors.js";
import { nestingStep } from "../nesting.js";
import type { StepContext, StepOptions } from "../options.js";
import { never } from "../scope.js";
import type { Task } from "../task.js";
import {
  type ApprovalCase,
  applyPolicy,
  askApproval,
  hasPolicy,
  type Verdict,
} from "./approval.js";
import { ANSWER } from "./memory.js";
import { callModel, type Model, type ModelRequest, type Reply, resolveModel } from "./model.js";

/** The options of steps, by a tool's name or "ask the model". */
export type StepsByName = Record<string, Omit<StepOptions, "input" | "schema" | "signal">>;

/** What the agent's own settings say about its calls. */
export interface CallPolicy {
  retries: number;
  timeout: Exclude<TimeoutConfiguration<ToolSet>, number>;
  isStreamed: boolean;
}

const ASK_MODEL = "ask the model";
// In Base64, this still fits in the result of a step.
const MAX_DOWNLOAD_BYTES = 11 << 20;

export class Steps {
  /** The text that has been streamed into the answer. */
  shownText: string | undefined;
  /** Rejects when a tool ends the task. The SDK would hand the tool's error to the model. */
  readonly failure: Promise<never>;
  readonly #task: Task;
  readonly #options: StepsByName;
  /** For the calls that the model made before their tool was renamed, the name that it used. */
  readonly #formerNames = new Map<string, string>();
  readonly #downloads = new Map<string, ReturnType<Experimental_DownloadFunction>>();
  #fail: (error: unknown) => void = () => {};
  #modelCalls = 0;
  #usage = { promptTokens: 0, completionTokens: 0, totalTokens: 0 };

  constructor(task: Task, options: StepsByName) {
    this.#task = task;
    this.#options = options;
    this.failure = new Promise((_, reject) => {
      this.#fail = reject;
    });
  }

  /** Returns a model whose calls are steps, each known by its position. */
  model(chosen: LanguageModel, policy: CallPolicy): Model {
    return wrapLanguageModel({
      model: resolveModel(chosen),
      middleware: { wrapGenerate: ({ model, params }) => this.#askModel(model, params, policy) },
    });
  }

  /** Settles a call's approval, so that the SDK's loop need not stop for that. */
  async approve(approvalCase: ApprovalCase): Promise<Verdict> {
    if (!hasPolicy(approvalCase)) return { type: "not-applicable" };
    const { toolCallId, toolName, input } = approvalCase.toolCall;
    const calledAs = this.#formerNames.get(toolCallId) ?? toolName;
    // The verdict is saved, so that no deploy or change of data can undo a caller's "no".
    const verdict = await this.run(`check ${calledAs}`, toolCallId, () =>
      applyPolicy(approvalCase),
    );
    if (verdict.type !== "user-approval") return verdict;
    return askApproval(this.#task, calledAs, input, verdict.reason);
  }

  /** Returns a tool whose calls are steps, each known by the id that the model gave it. */
  tool(name: string, tool: Tool, { timeout }: CallPolicy): Tool {
    // The SDK would replace such a tool with one of its own, which would run again on each replay.
    if (Reflect.get(tool, "experimental_toolCaller")?.type === "local") {
      throw new Misuse(
        `${quote(name)} calls other tools, as in code mode, which is not supported.`,
      );
    }
    const { execute } = tool;
    if (!execute) return tool;
    const defaults: StepOptions = {
      timeout: timeout.tools?.[`${name}Ms`] ?? timeout.toolMs ?? timeout.stepMs ?? timeout.totalMs,
      atMostOnce: tool.replay === "never",
    };
    const durable: typeof execute = (input, call) => {
      const body = ({ signal }: StepContext) =>
        lastOutput(execute.call(tool, input, { ...call, abortSignal: signal }));
      const options = { ...defaults, ...this.#optionsOf(name, call.toolCallId) };
      return nestingStep(this.#task, name, body, options).catch((error) =>
        error instanceof TaskholdError ? this.#endTask(error) : Promise.reject(error),
      );
    };
    return { ...tool, execute: durable } as Tool;
  }

  /** Returns a function that downloads each file once, although the SDK asks before each call. */
  download(custom: Experimental_DownloadFunction | undefined): Experimental_DownloadFunction {
    const download: Experimental_DownloadFunction =
      custom ?? createDownload({ maxBytes: MAX_DOWNLOAD_BYTES });
    return (files) =>
      Promise.all(
        files.map(async ({ url, isUrlSupportedByModel }) => {
          const file = { url, isUrlSupportedByModel };
          if (isUrlSupportedByModel && !custom) return null;
          const body = ({ signal }: StepContext) => download([{ ...file, abortSignal: signal }]);
          const key = JSON.stringify(file);
          const saved = this.#downloads.get(key) ?? this.run("download a file", key, body);
          this.#downloads.set(key, saved);
          return (await saved)[0] ?? null;
        }),
      );
  }

  run<T>(name: string, input: unknown, body: (step: StepContext) => T): Promise<Awaited<T>> {
    return this.#task.step(name, body, this.#optionsOf(name, input));
  }

  async #askModel(model: Model, request: ModelRequest, policy: CallPolicy): Promise<Reply> {
    const body = async ({ signal }: StepContext) => {
      let isShown = false;
      const onText = async (text: string) => {
        // The first text replaces what an earlier reply wrote.
        await this.#task.emit(ANSWER, text, { append: isShown });
        isShown = true;
      };
      const call = { ...request, abortSignal: signal };
      const reply = await callModel(model, call, policy.isStreamed ? onText : undefined);
      // Written here, the sum shares the commit of the step's result.
      const usage = this.#usageWith(reply);
      if (usage.totalTokens > 0) await this.#task.setMetadata("usage", usage);
      return { reply, isShown };
    };
    const options: StepOptions = {
      retries: policy.retries,
      backoff: 500,
      timeout: policy.timeout.stepMs ?? policy.timeout.totalMs,
      retryIf: (error) => error instanceof Transient || error instanceof TimedOut,
      ...this.#optionsOf(ASK_MODEL, this.#modelCalls++),
    };
    const { reply, isShown } = await this.#task.step(ASK_MODEL, body, options).catch((error) => {
      // The client is told the reason of a `Transient`, and a provider's words are not for it.
      throw error instanceof Transient ? new Error(error.message) : error;
    });
    this.#usage = this.#usageWith(reply);
    if (isShown) {
      this.shownText = reply.content.map((it) => (it.type === "text" ? it.text : "")).join("");
    }
    this.#renameTools(reply);
    return reply;
  }

  #usageWith({ usage }: Reply) {
    const promptTokens = this.#usage.promptTokens + (usage.inputTokens.total ?? 0);
    const completionTokens = this.#usage.completionTokens + (usage.outputTokens.total ?? 0);
    return { promptTokens, completionTokens, totalTokens: promptTokens + completionTokens };
  }

  /** A saved reply may call a tool by the name that it had before a deploy. */
  #renameTools({ content }: Reply): void {
    this.#formerNames.clear();
    for (const part of content) {
      if (part.type !== "tool-call") continue;
      const [name] = Object.entries(this.#options).find(([, it]) => it.was === part.toolName) ?? [];
      if (name === undefined) continue;
      this.#formerNames.set(part.toolCallId, part.toolName);
      part.toolName = name;
    }
  }

  #optionsOf(name: string, input: unknown): StepOptions {
    return { ...this.#options[name], input };
  }

  readonly #endTask = (error: unknown): Promise<never> => {
    this.#fail(error);
    return never();
  };
}

/** A tool that is a generator yields its progress, and last its result. */
async function lastOutput(returned: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (const output of returned as AsyncIterable<unknown>) last = output;
  return last;
}
