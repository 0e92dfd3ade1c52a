/** A scripted model that speaks Anthropic's Messages API on loopback. */

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const say = (text) => ({ type: "text", text });
export const think = (signature) => ({ type: "thinking", thinking: "Let me see.", signature });
export const use = (id, name, input = {}) => ({ type: "tool_use", id, name, input });

/** `onRequest` takes a request's body and a `Reply`. It may return the blocks to reply with. */
export async function startProvider(onRequest) {
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const reply = new Reply(response, body.stream);
    const blocks = await onRequest(body, reply);
    if (Array.isArray(blocks)) reply.send(blocks);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}/v1`, close };
}

class Reply {
  constructor(response, isStreamed) {
    this.response = response;
    this.isStreamed = isStreamed;
  }

  /** Each reply reports 10 tokens for its prompt and 5 for itself. */
  send(blocks) {
    const stop_reason = blocks.some((it) => it.type === "tool_use") ? "tool_use" : "end_turn";
    if (!this.isStreamed) {
      this.#json(200, { ...message(5), content: blocks, stop_reason });
      return;
    }
    this.begin(blocks);
    const delta = { stop_reason, stop_sequence: null };
    this.event("message_delta", { delta, usage: { output_tokens: 5 } });
    this.event("message_stop");
    this.response.end();
  }

  /** Streams these blocks, and leaves the reply unfinished. */
  begin(blocks) {
    this.response.writeHead(200, { "content-type": "text/event-stream" });
    this.event("message_start", { message: message(1) });
    for (const [index, block] of blocks.entries()) {
      const [content_block, ...deltas] = pieces(block);
      this.event("content_block_start", { index, content_block });
      for (const delta of deltas) this.event("content_block_delta", { index, delta });
      this.event("content_block_stop", { index });
    }
    return this;
  }

  event(type, fields) {
    this.response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    return this;
  }

  fail(status, type, headers) {
    this.#json(status, { type: "error", error: { type, message: `A ${type}.` } }, headers);
  }

  #json(status, body, headers) {
    this.response.writeHead(status, { "content-type": "application/json", ...headers });
    this.response.end(JSON.stringify(body));
  }
}

function message(output_tokens) {
  const usage = { input_tokens: 10, output_tokens };
  return { id: "msg_1", type: "message", role: "assistant", model: "claude", content: [], usage };
}

/** Returns a block as it starts, and then its deltas. */
function pieces(block) {
  if (block.type === "text") {
    return [say(""), ...block.text.split(/(?= )/).map((text) => ({ type: "text_delta", text }))];
  }
  if (block.type === "tool_use") {
    const partial_json = JSON.stringify(block.input);
    return [
      { ...block, input: {} },
      { type: "input_json_delta", partial_json },
    ];
  }
  return [
    { type: "thinking", thinking: "" },
    { type: "thinking_delta", thinking: block.thinking },
    { type: "signature_delta", signature: block.signature },
  ];
}
