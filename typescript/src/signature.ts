/** Verifies that each line of a request was signed by a taskhold server that has the secret. */

import { Buffer } from "node:buffer";
import { createHmac, timingSafeEqual } from "node:crypto";

/** The worker refuses the request, with this HTTP status and reason. */
export class RequestRefused extends Error {
  readonly status: number;

  constructor(status: number, reason: string) {
    super(reason);
    this.status = status;
  }
}

export type HeaderReader = (name: string) => string | undefined;

const NO_TEXT = Buffer.alloc(0);

/** Verifies one request. The constructor checks its headers, and the methods check its lines. */
export class Verifier {
  readonly #token: string;
  readonly #timestamp: string;
  readonly #firstSignature: string;
  readonly #secret: string;
  #lineNumber = 0;

  constructor(header: HeaderReader, secrets: readonly string[], maxAgeSeconds: number) {
    this.#token = header("webhook-id") ?? "";
    this.#timestamp = header("webhook-timestamp") ?? "";
    this.#firstSignature = header("webhook-signature") ?? "";

    const signature = header("taskhold-signature");
    if (signature === undefined) {
      throw new RequestRefused(401, "The request is not signed. Only taskhold may call a worker.");
    }
    const given = Buffer.from(signature);
    const secret = secrets.find((it) => this.#isSigned(it, given, this.#token, NO_TEXT));
    if (secret === undefined) {
      throw new RequestRefused(
        401,
        "The request was signed with another secret than this worker's.",
      );
    }
    this.#secret = secret;
    const age = Math.round(Date.now() / 1000 - Number(this.#timestamp));
    if (!(Math.abs(age) <= maxAgeSeconds)) {
      throw new RequestRefused(412, `The request is ${age} seconds old. Check both clocks.`);
    }
  }

  /** Returns the text of the first line. */
  verifyFirst(line: Buffer): string {
    return this.#verify(Buffer.from(this.#firstSignature), this.#token, line);
  }

  /** Returns the text of a later line, which starts with its signature. */
  verifyNext(line: Buffer): string {
    const space = line.indexOf(32);
    const id = `${this.#token}/${++this.#lineNumber}`;
    return this.#verify(line.subarray(0, space), id, line.subarray(space + 1));
  }

  #verify(signature: Buffer, id: string, text: Buffer): string {
    if (this.#isSigned(this.#secret, signature, id, text)) return text.toString();
    throw new RequestRefused(401, "A line of the request was changed after it was signed.");
  }

  #isSigned(secret: string, signature: Buffer, id: string, text: Buffer): boolean {
    const mac = createHmac("sha256", secret).update(`${id}.${this.#timestamp}.`).update(text);
    const expected = Buffer.from(`v1,${mac.digest("base64")}`);
    return expected.length === signature.length && timingSafeEqual(expected, signature);
  }
}
