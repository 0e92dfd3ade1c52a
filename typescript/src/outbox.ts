/**
 * Takes the turns of one connection's runs, and writes their lines.
 *
 * A turn is an immediate, which runs only when the microtask queue is empty. So in a turn, the code
 * of every run is at rest. All the lines of a turn go out in one write.
 */

import timers from "node:timers";
import { scopes } from "./scope.js";
import { encode, type Key } from "./wire.js";

export const MAX_BUFFERED_CHARS = 1 << 20;
const CLAIMS_PER_LINE = 1000;

// This is read now, because a test may later replace the timers with fake ones.
const { setImmediate } = timers;

/** The body of an HTTP reply. */
export interface ReplyBody {
  /** Hands text to the socket. After it has returned false, the host calls `onDrain`. */
  write(text: string): boolean;
  end(text: string): void;
}

export class Outbox {
  readonly #body: ReplyBody;
  #text = "";
  #state: "open" | "ending" | "closed" = "open";
  #isScheduled = false;
  #isSocketFull = false;
  #beforeWrite: (() => void)[] = [];
  #afterWrite: (() => void)[] = [];
  #waitingForSpace: (() => void)[] = [];

  constructor(body: ReplyBody) {
    this.#body = body;
  }

  get isFull(): boolean {
    return this.#isSocketFull || this.#text.length >= MAX_BUFFERED_CHARS;
  }

  put(text: string): void {
    if (this.#state !== "open") return;
    this.#text += text;
    this.#schedule();
  }

  /** Calls `action` in the next turn, before that turn's write. */
  atRest(action: () => void): void {
    this.#beforeWrite.push(action);
    this.#schedule();
  }

  /** Calls `action` once the lines so far have been handed to the socket. */
  afterWrite(action: () => void): void {
    this.#afterWrite.push(action);
    this.#schedule();
  }

  /** Calls `action` once the outbox is no longer full. */
  onSpace(action: () => void): void {
    this.#waitingForSpace.push(action);
  }

  onDrain(): void {
    this.#isSocketFull = false;
    this.#schedule();
  }

  /** Ends the reply after the lines so far. */
  end(): void {
    if (this.#state === "open") this.#state = "ending";
    this.#schedule();
  }

  /** Discards the lines, because the server has disconnected. */
  abandon(): void {
    this.#state = "closed";
    this.onDrain();
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    // A turn must not inherit the scope of whichever task asked for it.
    setImmediate(() => scopes.run(undefined, this.#takeTurn));
  }

  readonly #takeTurn = (): void => {
    for (const action of this.#beforeWrite.splice(0)) action();
    this.#write();
    this.#isScheduled = false;
    if (this.#beforeWrite.length > 0) this.#schedule();
    for (const action of this.#afterWrite.splice(0)) action();
    if (!this.isFull) for (const action of this.#waitingForSpace.splice(0)) action();
  };

  #write(): void {
    const text = this.#text;
    this.#text = "";
    if (this.#state === "ending") {
      this.#state = "closed";
      this.#isSocketFull = false;
      this.#body.end(text);
    } else if (this.#state === "open" && text && !this.#body.write(text)) {
      this.#isSocketFull = true;
    }
  }
}

/** Writes the lines of one attempt. */
export class Writer {
  readonly outbox: Outbox;
  readonly #prefix: string;
  readonly #onClose: () => void;
  #claims: Key[] = [];
  #isClosed = false;

  /** On a shared connection, `prefix` is the attempt's number and a space. */
  constructor(outbox: Outbox, prefix: string, onClose: () => void) {
    this.outbox = outbox;
    this.#prefix = prefix;
    this.#onClose = onClose;
  }

  put(line: string): void {
    this.flushClaims();
    if (!this.#isClosed) this.outbox.put(`${this.#prefix}${line}\n`);
  }

  /** Tells the server that the code has made a saved call. A replay's claims share a line. */
  claim(key: Key): void {
    if (this.#claims.push(key) >= CLAIMS_PER_LINE) this.flushClaims();
  }

  flushClaims(): void {
    if (this.#claims.length > 0) this.put(encode({ claim: this.#claims.splice(0) }));
  }

  /** Ends the attempt, with this last line if there is one. A second call does nothing. */
  close(lastLine?: string): void {
    if (this.#isClosed) return;
    if (lastLine !== undefined) this.put(lastLine);
    this.#isClosed = true;
    this.#onClose();
  }
}
