/** An agent that refunds an order once you approve. Run it with `npx taskhold dev agent.ts`. */

import { agent, serve } from "taskhold";

async function priceOf(order: string): Promise<number> {
  console.log(`Looking up ${order}`);
  return 10 * order.length; // Query your database here.
}

async function pay(order: string, euros: number, key: string): Promise<string> {
  // A step that a crash interrupts runs again with the same key. Give it to your payment service.
  return `Paid ${euros} euros for ${order}, as payment ${key}.`;
}

export const app = agent(async (task) => {
  // After a wait or a crash this function starts again from the top, and finished steps return
  // their saved results. So put whatever has an effect, or could come out differently, in a step.
  const order = task.message.text;
  const euros = await task.step("look up", () => priceOf(order));

  const answer = await task.ask("approve", `Refund ${euros} euros for ${order}?`);
  if (answer.text.trim().toLowerCase() !== "yes") return "Nothing was refunded.";

  const receipt = await task.step("pay", (step) => pay(order, euros, step.idempotencyKey));
  await task.emit("receipt", receipt);
  return "The refund is on its way.";
});

// In production, `node agent.ts` serves the agent on port 9000, or on PORT.
if (import.meta.main) await serve(app);
