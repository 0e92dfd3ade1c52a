// Sends what the user typed, in such a way that sending it again after a lost reply does nothing a
// second time.

import { Command } from "./command.js";
import { draft, saveDraft } from "./drafts.js";
import { redraw } from "./screen.js";

/** Returns a function that gives a request an id. The same request again gets the same id. */
export function requestIds() {
  let last = { request: "", id: "" };
  return (/** @type {unknown} */ content) => {
    const request = JSON.stringify(content);
    if (request !== last.request) last = { request, id: randomId() };
    return last.id;
  };
}

/** A command that sends a draft as a message, and discards the draft once it has arrived. */
export class Sender extends Command {
  #idOf = requestIds();
  /** @type {{ key: string, text: string, messageId: string } | undefined} */
  #unconfirmed;

  /**
   * @param {string} key the draft's key
   * @param {unknown} recipient whatever else makes this message differ from another
   * @param {(message: { text: string, messageId: string }) => Promise<unknown>} deliver
   */
  send(key, recipient, deliver) {
    return this.run(async () => {
      const text = draft(key);
      if (!text.trim()) throw new Error("Type something to send.");
      const messageId = this.#idOf([key, recipient, text]);
      const message = { key, text, messageId };
      this.#unconfirmed = message;
      try {
        await deliver({ text, messageId });
      } catch (error) {
        if (this.#unconfirmed === message) throw error;
      }
      this.#confirm();
    });
  }

  /**
   * Takes the message as sent if it is among `messages`, even though its reply was lost.
   * @param {Message[]} messages
   */
  lookFor(messages) {
    const id = this.#unconfirmed?.messageId;
    if (id && messages.some(({ messageId }) => messageId === id)) this.#confirm();
  }

  #confirm() {
    if (!this.#unconfirmed) return;
    const { key, text } = this.#unconfirmed;
    // The user may have begun the next message meanwhile.
    if (draft(key) === text) saveDraft(key, "");
    this.#unconfirmed = undefined;
    this.#idOf = requestIds();
    this.error = "";
    redraw();
  }
}

/** Returns a random id. `crypto.randomUUID` is not available on pages served over plain HTTP. */
function randomId() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}
