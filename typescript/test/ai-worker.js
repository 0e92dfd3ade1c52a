/** The worker that `ai-kills.test.js` kills. Its tools tell the test, and wait for its word. */

import { on } from "node:events";
import { createAnthropic } from "@ai-sdk/anthropic";
import { ToolLoopAgent, tool } from "ai";
import { current, serve } from "taskhold";
import { agent } from "taskhold/ai";
import { z } from "zod";

const reportingTool = (name) =>
  tool({
    inputSchema: z.object({ order: z.string() }),
    execute: async ({ order }) => {
      const call = `${name} ${order}`;
      process.send({ call, key: current().idempotencyKey });
      for await (const [finished] of on(process, "message")) if (finished === call) break;
      return `${call} is done`;
    },
  });

const shop = new ToolLoopAgent({
  model: createAnthropic({ baseURL: process.argv[2], apiKey: "key" })("claude-sonnet-4-5"),
  tools: { lookUp: reportingTool("lookUp"), refund: reportingTool("refund") },
  toolApproval: { refund: "user-approval" },
});

process.send({ port: (await serve(agent(shop))).port });
