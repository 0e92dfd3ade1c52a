/**
 * Tracks the bodies that were aborted and are still running in this process.
 *
 * JavaScript cannot stop a function that ignores its signal. A retry or a cancel hook should not
 * overlap with such a body, so it waits for the body here.
 */

const STOP_TIMEOUT_MS = 30_000;

interface StoppedBody {
  readonly callId: string;
  readonly ended: Promise<void>;
}

const bodiesByTask = new Map<string, Set<StoppedBody>>();

/** Tracks a body until it ends, or until it is no longer worth waiting for. */
export function trackStoppedBody(taskId: string, callId: string, running: Promise<void>): void {
  const bodies = bodiesByTask.get(taskId) ?? new Set();
  const body = { callId, ended: within(STOP_TIMEOUT_MS, running) };
  bodiesByTask.set(taskId, bodies.add(body));
  body.ended.then(() => {
    bodies.delete(body);
    if (bodies.size === 0) bodiesByTask.delete(taskId);
  });
}

/** Waits for the stopped bodies of a task, or of one call. With none, it returns `undefined`. */
export function stoppedBodies(
  taskId: string,
  callId?: string,
  patience = STOP_TIMEOUT_MS,
): Promise<void> | undefined {
  const bodies = bodiesByTask.get(taskId);
  if (!bodies) return undefined;
  const awaited = [...bodies].filter((body) => callId === undefined || body.callId === callId);
  return within(patience, Promise.all(awaited.map((body) => body.ended)));
}

function within(milliseconds: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, milliseconds);
    timer.unref?.();
    work.then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}
