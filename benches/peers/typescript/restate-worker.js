// The agent of steps as a Restate service.

import { createServer } from "node:http2";

import { createEndpointHandler, service } from "@restatedev/restate-sdk";

import { port, run } from "./work.js";

const agent = service({
  name: "agent",
  handlers: { run: (context, command) => run(command, (name, body) => context.run(name, body)) },
});
createServer(createEndpointHandler({ services: [agent] })).listen(port, "127.0.0.1");
