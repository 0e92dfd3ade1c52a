// The agent of steps as a taskhold worker.

import { agent, serve } from "taskhold";

import { port, run } from "./work.js";

const app = agent({ secret: process.env.WORKER_SECRET }, async (task) => {
  await task.emit("result", await run(task.message.text, (name, body) => task.step(name, body)));
});
await serve(app, { port });
