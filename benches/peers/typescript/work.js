// The same steps as in ../python/work.py.

import { parseArgs } from "node:util";

const shout = (text) => text.toUpperCase();
const mirror = (text) => [...text].reverse().join("");
const measure = (text) => `${text} ${text.length}`;
const increment = (text) => String(Number(text) + 1);

/** Runs `pipeline TEXT` or `add COUNT NUMBER`, and has `save(name, body)` run each step. */
export async function run(command, save) {
  const [job, ...words] = command.split(" ");
  let [steps, text] =
    job === "pipeline"
      ? [[shout, mirror, measure], words.join(" ")]
      : [Array(Number(words[0])).fill(increment), words[1]];
  for (const step of steps) {
    text = await save(step.name, () => step(text));
  }
  return text;
}

export const port = Number(parseArgs({ options: { port: { type: "string" } } }).values.port);
