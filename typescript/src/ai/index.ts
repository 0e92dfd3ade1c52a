/** Serves an agent of the Vercel AI SDK, with a step for each model call and each tool call. */

import {
  type GenerateTextResult,
  gateway,
  type OutputInterface,
  type ToolLoopAgent,
  type ToolSet,
} from "ai";
import { Agent, type AgentOptions } from "../agent.js";
import { checkCount, checkOptional, checkOptions } from "../checks.js";
import type { Content } from "../content.js";
import { checkStep } from "../options.js";
import type { Task } from "../task.js";
import { recall } from "./memory.js";
import type { Context } from "./model.js";
import { type AnyAgent, Turn, type TurnSettings } from "./turn.js";

export interface AdapterOptions<
  CallOptions,
  Tools extends ToolSet,
  Runtime extends Context,
  Output extends OutputInterface,
> extends Omit<AgentOptions, "onCancel">,
    Partial<TurnSettings> {
  /** How many earlier tasks of the conversation the model is given. The default is 20. */
  memory?: number;
  /** Returns the call options, for an agent with a `callOptionsSchema`. It runs on each replay. */
  options?: (task: Task) => CallOptions | Promise<CallOptions>;
  /** Makes the answer from the result, for an agent that ends with a tool call. */
  answer?: (result: GenerateTextResult<Tools, Runtime, Output>) => Content | Promise<Content>;
}

const OPTIONS = ["secret", "maxAge", "duplex", "memory", "steps", "stream", "options", "answer"];
const STEP_OPTIONS = ["retries", "retryIf", "backoff", "timeout", "atMostOnce", "added", "was"];

/** Turns a `ToolLoopAgent` into a worker. The agent is not changed, and still runs by itself. */
export function agent<
  CallOptions,
  Tools extends ToolSet,
  Runtime extends Context,
  Output extends OutputInterface,
>(
  toolLoop: ToolLoopAgent<CallOptions, Tools, Runtime, Output>,
  adapterOptions: NoInfer<AdapterOptions<CallOptions, Tools, Runtime, Output>> = {},
): Agent {
  checkFramework(toolLoop);
  checkOptions(adapterOptions, OPTIONS);
  const { memory = 20, steps = {}, options, answer, stream = !answer, ...rest } = adapterOptions;
  checkCount("`memory`", memory);
  checkOptional("`stream`", stream, "boolean");
  checkOptional("`options`", options, "function");
  checkOptional("`answer`", answer, "function");
  checkOptional("`steps`", steps, "object");
  for (const [name, stepOptions] of Object.entries(steps)) {
    checkOptions(stepOptions, STEP_OPTIONS);
    checkStep(name, () => {}, stepOptions);
  }

  return new Agent(rest, async (task) => {
    const turn = new Turn(task, toolLoop as unknown as AnyAgent, { steps, stream });
    const result = await turn.run(await recall(task, memory), await options?.(task));
    await turn.finish(await (answer ? answer(result as never) : turn.answerOf(result)));
  });
}

function checkFramework(toolLoop: unknown): void {
  // Each major version of the SDK has its own version of the interface to providers.
  if (gateway.specificationVersion !== "v4") {
    throw new Error("taskhold/ai needs version 7 of the AI SDK. Run: npm install ai@7");
  }
  const { version, settings } = Object(toolLoop);
  if (version !== "agent-v1" || !settings) {
    throw new TypeError(
      "`agent` takes a ToolLoopAgent. Give the options of `generateText` or `streamText` to " +
        "`new ToolLoopAgent({ ... })`.",
    );
  }
}
