/**
 * One task of an agent: the SDK's own loop, run with a model and tools whose calls are steps.
 *
 * The loop is that of `generate`, which awaits only promises, so a replay takes the same course. A
 * reply is streamed inside its step, and the loop gets it whole.
 */

import type {
  GenerateTextResult,
  ModelMessage,
  OutputInterface,
  ToolApprovalResponse,
  ToolLoopAgent,
  ToolLoopAgentSettings,
  ToolSet,
} from "ai";
import { type Content, Part } from "../content.js";
import { Fail, Misuse, quote } from "../errors.js";
import type { Task } from "../task.js";
import { askApproval } from "./approval.js";
import { ANSWER, IN_REPLY_TO } from "./memory.js";
import type { Context } from "./model.js";
import { type CallPolicy, Steps, type StepsByName } from "./steps.js";

export type AnyAgent = ToolLoopAgent<unknown, ToolSet, Context, OutputInterface>;
type AnyResult = GenerateTextResult<ToolSet, Context, OutputInterface>;
type AgentSettings = ToolLoopAgentSettings<unknown, ToolSet, Context, OutputInterface>;
type PrepareCall = NonNullable<AgentSettings["prepareCall"]>;
type CallSettings = Awaited<ReturnType<PrepareCall>> & Pick<AgentSettings, "output" | "timeout">;

export interface TurnSettings {
  /** Options for the steps of these names: a tool's name, or "ask the model". */
  steps: StepsByName;
  /** Set this to `false` to call the model without streaming. */
  stream: boolean;
}

const DEFAULT_RETRIES = 4;

export class Turn {
  readonly #task: Task;
  readonly #agent: AnyAgent;
  readonly #steps: Steps;
  readonly #isStreamed: boolean;
  #isStructured = false;

  constructor(task: Task, agent: AnyAgent, { steps, stream }: TurnSettings) {
    this.#task = task;
    this.#steps = new Steps(task, steps);
    this.#isStreamed = stream;
    // The SDK has no public way to copy an agent. Its `prepareCall` has the last word on each
    // setting, so the copy's wraps whatever model and tools the author's has chosen.
    const { settings } = agent;
    const prepareCall: PrepareCall = async (call) =>
      this.#makeDurable((await settings.prepareCall?.(call)) ?? call);
    this.#agent = Object.create(agent, { settings: { value: { ...settings, prepareCall } } });
  }

  /** Runs the loop. It stops early only to have a tool approved that the provider runs itself. */
  async run(messages: ModelMessage[], options: unknown): Promise<AnyResult> {
    const generated = this.#agent.generate({ messages, options });
    const result = await Promise.race([generated, this.#steps.failure]);
    const content: ToolApprovalResponse[] = [];
    for (const part of result.finalStep.content) {
      if (part.type !== "tool-approval-request" || part.isAutomatic) continue;
      const { type, reason } = await askApproval(
        this.#task,
        part.toolCall.toolName,
        part.toolCall.input,
      );
      const decision = { approvalId: part.approvalId, approved: type === "approved", reason };
      content.push({ type: "tool-approval-response", ...decision, providerExecuted: true });
    }
    if (content.length === 0) return result;
    return this.run([...messages, ...result.responseMessages, { role: "tool", content }], options);
  }

  /** Returns the agent's structured output, or else its text and the files that the model made. */
  answerOf(result: AnyResult): Content {
    if (result.finishReason === "content-filter") throw new Fail("The model refused to answer.");
    const call = result.finalStep.toolCalls.find((it) => !it.providerExecuted);
    if (call) {
      throw new Misuse(
        `The agent stopped at a call of ${quote(call.toolName)}, with no answer. Raise its ` +
          "`stopWhen`, give the tool an `execute`, or pass `answer` to make one from that call.",
      );
    }
    if (this.#isStructured) return new Part({ data: result.output });
    const files = result.files.map(
      (it) => new Part({ raw: it.uint8Array, mediaType: it.mediaType }),
    );
    return files.length > 0 ? [new Part({ text: result.text }), ...files] : result.text;
  }

  /** Closes the answer, so that it holds exactly this content. */
  async finish(content: Content): Promise<void> {
    const append = content !== undefined && content === this.#steps.shownText;
    const metadata = { [IN_REPLY_TO]: this.#task.message.id };
    await this.#task.emit(ANSWER, append ? "" : content, { append, last: true, metadata });
  }

  #makeDurable(call: CallSettings): CallSettings {
    const steps = this.#steps;
    const { tools, timeout, toolApproval, prepareStep } = call;
    const repair = call.repairToolCall ?? call.experimental_repairToolCall;
    this.#isStructured = call.output !== undefined && call.output.name !== "text";
    const policy: CallPolicy = {
      retries: call.maxRetries ?? DEFAULT_RETRIES,
      timeout: typeof timeout === "number" ? { totalMs: timeout } : (timeout ?? {}),
      // Only a whole reply says which of its texts is the structured output.
      isStreamed: this.#isStreamed && !this.#isStructured,
    };
    return {
      ...call,
      // The steps retry and time out in place of the SDK, whose timers would not survive a wait.
      maxRetries: 0,
      timeout: undefined,
      tools:
        tools &&
        Object.fromEntries(
          Object.entries(tools).map(([name, tool]) => [name, steps.tool(name, tool, policy)]),
        ),
      prepareStep: async (step) => {
        const prepared = await prepareStep?.(step);
        return { ...prepared, model: steps.model(prepared?.model ?? step.model, policy) };
      },
      toolApproval: (request) => steps.approve({ ...request, toolApproval }),
      experimental_download: steps.download(call.experimental_download),
      repairToolCall:
        repair &&
        ((broken) =>
          steps.run("repair a tool call", broken.toolCall.toolCallId, () => repair(broken))),
    };
  }
}
