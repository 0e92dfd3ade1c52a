/** Serves an agent on a host of the Fetch API. */

import { Buffer } from "node:buffer";
import type { Connection, Host } from "./connection.js";
import { MAX_BUFFERED_CHARS } from "./outbox.js";

export function serveFetchRequest(
  request: Request,
  isDuplex: boolean,
  connect: (host: Host) => Connection,
): Promise<Response> {
  return new Promise((respond, reject) => {
    let reply: ReadableStreamDefaultController<Uint8Array>;
    // Some hosts pull from the stream before its constructor returns.
    let connection: Connection | undefined;
    const body = new ReadableStream<Uint8Array>(
      {
        start(controller) {
          reply = controller;
        },
        pull: () => connection?.onDrain(),
        cancel: () => connection?.onDisconnect(),
      },
      new ByteLengthQueuingStrategy({ highWaterMark: MAX_BUFFERED_CHARS }),
    );
    const write = (text: string) => {
      if (text) reply.enqueue(Buffer.from(text));
      return (reply.desiredSize ?? 0) > 0;
    };
    connection = connect({
      method: request.method,
      header: (name) => request.headers.get(name) ?? undefined,
      isDuplex,
      open: (status, headers) => respond(new Response(body, { status, headers })),
      write,
      end(text) {
        write(text);
        reply.close();
      },
    });
    const onBreak = (reason: unknown) => {
      connection.onDisconnect();
      reply.error(reason);
      reject(reason);
    };
    request.signal.addEventListener("abort", () => onBreak(request.signal.reason));
    read(request, connection).catch(onBreak);
  });
}

async function read(request: Request, connection: Connection): Promise<void> {
  const reader = request.body?.getReader();
  // The body of a request that was refused is not read.
  while (reader && !connection.isRefused) {
    const { done, value } = await reader.read();
    if (done) break;
    connection.onData(Buffer.from(value.buffer, value.byteOffset, value.byteLength));
  }
  connection.onRequestEnd();
}
