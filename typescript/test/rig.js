/** Runs many small agents on one server, so that a file of tests starts only one. */

import { after, before, mock } from "node:test";
import { agent } from "taskhold";
import { serve } from "taskhold/testing";

export function rig(options = {}) {
  const programs = [];
  const programOf = (task) => programs[Number.parseInt(task.message.text, 10)];
  const app = agent({ onCancel: (task) => programOf(task).onCancel?.(task) }, (task) =>
    programOf(task).code(task),
  );
  let served;
  before(async () => {
    mock.method(console, "error", () => {});
    served = await serve(app, options);
  });
  after(() => served.close());

  /** Starts a task that runs `code`. Its `deploy` replaces that code. */
  return async function run(code, { onCancel, ...sendOptions } = {}) {
    const program = { code, onCancel };
    const task = await served.send(String(programs.push(program) - 1), sendOptions);
    const deploy = (newCode) => {
      program.code = newCode;
      return task;
    };
    return Object.assign(task, { deploy });
  };
}

/** Returns a promise with its `resolve`, for one side of a test to wait for the other. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

export function aborted(signal) {
  return new Promise((resolve) => signal.addEventListener("abort", resolve));
}
