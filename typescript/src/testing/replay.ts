/** Replays an exported task on the present code. The server judges it, as after a deploy. */

import { readFile } from "node:fs/promises";
import type { Agent } from "../agent.js";
import { quote } from "../errors.js";
import type { JsonObject, Key } from "../wire.js";
import { Held } from "./errors.js";
import { serve, type TestOptions } from "./served-agent.js";

const FORMAT = 1;

export interface ReplayOptions extends TestOptions {
  /** An export leaves out the payloads of signals, so give a stand-in for each name. */
  signals?: JsonObject;
}

interface Export {
  format: number;
  journal: { key: Key; outcome: JsonObject; withheld?: boolean }[];
}

/**
 * Runs `app` on the journal that `taskhold tasks export` wrote. No step runs.
 *
 * It throws `Held` if the code no longer fits the journal, and another error if the code fits but
 * then fails, or if the replay cannot tell.
 */
export async function replay(
  app: Agent,
  exported: string | URL | JsonObject,
  { signals = {}, ...options }: ReplayOptions = {},
): Promise<void> {
  const document = await read(exported);
  fillInSignals(document, signals);
  const agent = await serve(app, options);
  const { verdict, text } = await agent.stage.server
    .order<{ verdict: string; text: string }>({ replay: document })
    .finally(agent.close);
  if (verdict === "held") throw new Held(text);
  if (verdict === "fails") throw new Error(`The code fits the journal, and then fails: ${text}`);
  if (verdict === "unsure") throw new Error(`The replay cannot tell if the code fits. ${text}`);
}

async function read(exported: string | URL | JsonObject): Promise<Export> {
  const isPath = typeof exported === "string" || exported instanceof URL;
  const text = isPath ? await readFile(exported, "utf8") : JSON.stringify(exported);
  const problem = "This is not what `taskhold tasks export` prints.";
  let document: Export | null;
  try {
    document = JSON.parse(text);
  } catch (cause) {
    throw new Error(problem, { cause });
  }
  if (!document?.format || !Array.isArray(document.journal)) throw new Error(problem);
  if (document.format !== FORMAT) {
    throw new Error("The export is from a newer taskhold. Upgrade this package.");
  }
  return document;
}

function fillInSignals({ journal }: Export, payloads: JsonObject): void {
  for (const { key, outcome, withheld } of journal) {
    if (!withheld || !Object.hasOwn(outcome, "signal")) continue;
    const name = quote(key[0]);
    if (!Object.hasOwn(payloads, key[0])) {
      throw new Error(
        `An export leaves out the payload of the signal ${name}, as it may be a credential. Pass ` +
          `one like it: \`signals: { ${name}: ... }\`.`,
      );
    }
    outcome.signal = payloads[key[0]];
  }
}
