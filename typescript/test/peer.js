/** Plays the server's side of one request, so that a test can choose the order of its lines. */

import { createHmac } from "node:crypto";
import { once } from "node:events";
import { request as post } from "node:http";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

export const SECRET = "the secret";

export function firstLine(fields = {}, text = "Hello") {
  const task = {
    ...{ id: text, first_id: text, context_id: "c", tenant: "default", caller: "anonymous" },
    ...{ agent_version: "1", created_at: 0, key_format: 2 },
    seed: "6ba7b810-9dad-11d1-80b4-00c04fd430c8",
    message: { messageId: "m", role: "ROLE_USER", parts: [{ text }] },
  };
  return { protocol: 1, task, calls: [], journal: [], run: [], now: 0, heartbeat: 60, ...fields };
}

/** `worker` is what `serve` returns, or an agent whose `fetch` is to be called. */
export async function open(worker, first, options = {}) {
  const { secret = SECRET, age = 0, headers: more, duplex = true } = options;
  const time = String(Math.floor(Date.now() / 1000) - age);
  const sign = (id, text, key = secret) =>
    `v1,${createHmac("sha256", key).update(`${id}.${time}.${text}`).digest("base64")}`;
  const line = `${JSON.stringify(first)}\n`;
  const headers = {
    "webhook-id": "token",
    "webhook-timestamp": time,
    "taskhold-signature": sign("token", ""),
    "webhook-signature": sign("token", line),
    ...more,
  };
  const reply = await (worker.fetch ? viaFetch : viaSocket)(worker, headers, line, duplex);
  const lines = createInterface(reply.body.on("error", () => {}))[Symbol.asyncIterator]();
  let count = 0;
  return {
    ...reply,
    send(content, key) {
      const text = `${JSON.stringify(content)}\n`;
      reply.write(`${sign(`token/${++count}`, text, key)} ${text}`);
    },
    /** Returns the next line that is not blank, or `undefined` at the end of the reply. */
    async read() {
      for (;;) {
        const { value } = await lines.next();
        if (value !== "") return value?.startsWith("{") ? JSON.parse(value) : value;
      }
    },
  };
}

async function viaSocket({ url }, headers, line, duplex) {
  const request = post(url, { method: "POST", headers, agent: false }).on("error", () => {});
  request.write(line);
  if (!duplex) request.end();
  const [body] = await once(request, "response");
  return {
    ...{ status: body.statusCode, headers: body.headers, body },
    write: (text) => request.write(text),
    end: () => request.end(),
    disconnect: () => request.destroy(),
  };
}

async function viaFetch(app, headers, line) {
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  const write = (text) => writer.write(Buffer.from(text));
  write(line);
  const init = { method: "POST", headers, body: readable, duplex: "half" };
  const response = await app.fetch(new Request("http://127.0.0.1/", init));
  const body = Readable.fromWeb(response.body);
  return {
    ...{ status: response.status, headers: Object.fromEntries(response.headers), body, write },
    end: () => writer.close(),
    disconnect: () => body.destroy(),
  };
}
