/** `check` compiles this against the built declarations, as a user's program would be. */

import { agent, type Message, saveClass, serve } from "taskhold";
import { serve as serveForTest } from "taskhold/testing";
import { z } from "zod";

saveClass(URLSearchParams, { save: String, load: (text) => new URLSearchParams(text) });

const app = agent(
  { secret: process.env.SECRET, onCancel: (it) => it.results("a") },
  async (task) => {
    const when: Date = await task.step("a", async ({ attempt }) => new Date(attempt));
    const length: number = await task.step("b", () => "text", {
      schema: z.string().transform((text) => text.length),
      timeout: "10s",
    });
    const answer: Message = await task.ask("c", { when, length });
    // @ts-expect-error A question with a timeout may get no answer.
    const late: Message = await task.ask("d", answer, { timeout: 5 });
    // @ts-expect-error A duration needs its unit.
    await task.sleep("e", "5");
    const count: number = await task.getState("count", 0);
    if (count > 0) return late.text;
  },
);

await serve(agent(async () => {}));
await using server = await serveForTest(app, { agents: { other: [app, { max_running: 1 }] } });
(await server.send("Hello")).steps satisfies string[];
