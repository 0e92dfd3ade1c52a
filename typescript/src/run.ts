/** One run of an agent's function: its calls, its output, and how it ends. */

import type { CallSpec, Ended, OpenCall } from "./calls.js";
import { type Content, messageToWire } from "./content.js";
import { log, quote, reportError, TaskholdError } from "./errors.js";
import { MAX_BUFFERED_CHARS, type Writer } from "./outbox.js";
import { OutsideEvents, TIMER_ADVICE } from "./outside-events.js";
import { Replay } from "./replay.js";
import { never, scopes } from "./scope.js";
import { stoppedBodies } from "./stopped-bodies.js";
import { encode, type FirstLine, type Key, type LaterLine, type WireTask } from "./wire.js";

// A branch may be awaiting something that is not a call, such as an import. It gets this long to
// reach its saved call before the replay goes on without it.
const BRANCH_PATIENCE_MS = 1000;

/** Hosts the agent's code for one attempt, and gives it an outcome whenever it is at rest. */
export class Run {
  readonly task: WireTask;
  readonly writer: Writer;
  readonly replay: Replay;
  readonly outside = new OutsideEvents();
  /** The steps that were given saved results although their bodies have changed. */
  readonly changedSteps: Key[] = [];
  /** These are called when the agent is stopped. */
  readonly stopListeners = new Set<() => void>();
  /** What the last failed call threw. Unlike a new error, it says nothing about changed code. */
  lastSavedError: unknown;
  /** Whether the agent has been stopped. The reply may stay open for late results. */
  isOver = false;
  readonly #mayStay: boolean;
  #canReceive = true;
  #isAwake = false;
  #isResting = false;
  #isAskedToRest = false;
  #linesRead = 0;
  /** The line that ends the attempt, once the function has returned or thrown. */
  #lastLine: string | undefined;
  #charsSincePause = 0;
  #paused: (() => void)[] = [];
  #branchTimer: NodeJS.Timeout | undefined;
  #hasWaitedForBranch = false;

  constructor(first: FirstLine, writer: Writer) {
    this.task = first.task;
    this.writer = writer;
    this.replay = new Replay(first, writer, () => this.#wake());
    this.#mayStay = first.stay === true;
  }

  /** Runs the function. It ends at the next rest, so that an unhandled rejection comes first. */
  async start(work: () => unknown): Promise<void> {
    this.#wake();
    try {
      const returned = (await work()) as Content | undefined;
      const message = returned == null ? undefined : messageToWire(returned);
      this.#lastLine = encode({ complete: { message } }, "What the agent returned");
    } catch (error) {
      if (!this.isOver) this.#lastLine = this.#failureLine(error);
    }
    if (this.#mayGoOn()) this.#wake();
  }

  /** Makes a call. If the attempt ends first, the promise never settles. */
  call(spec: CallSpec): Promise<Ended> {
    if (!this.#mayGoOn(this.outside.problemWithCall(spec, this.replay.openCalls))) return never();
    const { signal } = spec.options;
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const onAbort = () => this.#giveUp(open, () => reject(signal?.reason));
      const open = this.replay.open(spec, (ended) => {
        signal?.removeEventListener("abort", onAbort);
        resolve(ended);
      });
      signal?.addEventListener("abort", onAbort, { once: true });
      if (open.isSaved && !this.outside.isReplayable) this.#resetBranchTimer();
      this.#wake();
    });
  }

  /** Sends a line of output from outside a step. */
  write(line: string): Promise<void> | undefined {
    if (!this.#mayGoOn()) return never();
    this.writer.put(line);
    // The code pauses by how much it has written, and not by how full the buffer is, so that a
    // replay pauses at the same place.
    this.#charsSincePause += line.length;
    if (this.#charsSincePause < MAX_BUFFERED_CHARS) return undefined;
    this.#charsSincePause = 0;
    this.#wake();
    return new Promise((resume) => this.#paused.push(resume));
  }

  receive(line: LaterLine): void {
    if (this.isOver) return;
    this.#linesRead += 1;
    this.#isResting = false;
    this.#isAskedToRest = "rest" in line;
    if ("stop" in line) this.#reportStop();
    else if ("key" in line) this.replay.receive(line);
    this.#wake();
  }

  /** If no lines can arrive, the attempt ends as soon as it needs one. */
  setCanReceive(canReceive: boolean): void {
    this.#canReceive = canReceive;
    if (!canReceive) this.#wake();
  }

  onTimerFired(place: string): void {
    if (this.replay.openCalls.size === 0) return;
    this.outside.onTimerFired(place);
    this.#wake();
  }

  /** Stops the agent, and ends the attempt with this line if there is one. */
  end(lastLine?: string): void {
    this.writer.close(lastLine);
    this.#stop();
  }

  /** Holds the task, because the code cannot use the outcome that is saved under this key. */
  hold(key: Key, message: string): Promise<never> {
    if (!this.isOver) {
      log(`Task ${this.task.id} is held. ${message}`);
      this.end(encode({ mismatch: { keys: [key], message } }));
    }
    return never();
  }

  /** Fails the task for a mistake that the agent must not catch. */
  breakRule(message: string): void {
    if (this.isOver) return;
    log(`Task ${this.task.id} failed. ${message}`);
    this.end(encode({ fail: { kind: "misuse", message } }));
  }

  onUnhandledRejection(reason: unknown): void {
    log(`Nothing awaited a rejected promise of task ${this.task.id}. Await it, or catch it.`);
    if (this.isOver) reportError(reason, "That promise");
    else this.end(this.#failureLine(reason));
  }

  #wake(): void {
    if (this.#isAwake || this.isOver) return;
    this.#isAwake = true;
    this.writer.outbox.atRest(this.#onRest);
  }

  readonly #onRest = (): void => {
    this.#isAwake = false;
    this.outside.onRest();
    if (this.isOver) return;
    // The task is parked, so only a line from the server may move it on.
    if (this.#isResting) this.#park();
    else if (this.#lastLine !== undefined) this.#finish(this.#lastLine);
    else if (this.#resume()) return;
    this.replay.endPermit();
    this.writer.flushClaims();
  };

  /** Lets the code go on and returns true, or else begins its new calls and waits. */
  #resume(): boolean {
    const { replay } = this;
    if (replay.openCalls.size > 0 && !this.#mayGoOn(this.outside.problemWithWaiting()))
      return false;
    if (this.#paused.length > 0) {
      replay.endPermit();
      if (this.writer.outbox.isFull) {
        this.writer.outbox.onSpace(() => this.#wake());
        return false;
      }
      this.#paused.shift()?.();
    } else if (replay.wouldOvertake() && this.#waitsForBranch()) {
      return false;
    } else if (!replay.deliverNext()) {
      this.#beginNewCalls();
      return false;
    }
    this.outside.isReplayable = true;
    this.#wake();
    return true;
  }

  #beginNewCalls(): void {
    const { replay } = this;
    try {
      replay.beginNewCalls();
    } catch (error) {
      this.end(this.#failureLine(error));
    }
    if (this.isOver || replay.stepAttempts.size > 0 || replay.openCalls.size === 0) return;
    const isIdle = !this.#canReceive || this.#isAskedToRest || replay.hasOnlyLongWaits();
    if (isIdle && !(replay.isBehindJournal() && this.#waitsForBranch())) this.#park();
  }

  #park(): void {
    const awaits = this.replay.awaitedKeys();
    if (!(this.#mayStay && this.#canReceive)) {
      this.end(encode({ idle: awaits }));
    } else if (!this.#isResting) {
      this.#isResting = true;
      this.writer.put(encode({ resting: { awaits, read: this.#linesRead } }));
    }
  }

  #finish(lastLine: string): void {
    if (this.replay.isBehindJournal() && this.#waitsForBranch()) return;
    for (const { id, kind, spec, isSaved } of this.replay.newCalls) {
      const hasEffect = kind === "step" || kind === "child" || spec.method === "set_state";
      if (hasEffect && !isSaved && this.replay.openCalls.has(id)) {
        log(`Task ${this.task.id} ended without awaiting ${quote(spec.name)}, which did not run.`);
      }
    }
    this.end(lastLine);
  }

  #waitsForBranch(): boolean {
    if (this.#hasWaitedForBranch) return false;
    this.#branchTimer ??= setTimeout(() => {
      this.#hasWaitedForBranch = true;
      this.#wake();
    }, BRANCH_PATIENCE_MS);
    return true;
  }

  #resetBranchTimer(): void {
    clearTimeout(this.#branchTimer);
    this.#branchTimer = undefined;
    this.#hasWaitedForBranch = false;
  }

  /** Fails the task if there is a problem, and returns whether the agent is still running. */
  #mayGoOn(problem?: string): boolean {
    const found = this.outside.problemWithGoingOn() ?? problem;
    if (found) this.breakRule(found);
    return !this.isOver;
  }

  #giveUp(open: OpenCall, reject: () => void): void {
    const scope = scopes.getStore();
    const isByAgent = scope?.run === this && !scope.step && this.outside.isReplayable;
    const problem = isByAgent
      ? undefined
      : `The \`signal\` of ${quote(open.spec.name)} was aborted by a step's body, a timer or other ` +
        `code that a replay does not repeat. ${TIMER_ADVICE}`;
    if (!this.#mayGoOn(problem)) return;
    this.replay.drop(open);
    reject();
  }

  #stop(): void {
    if (this.isOver) return;
    this.isOver = true;
    clearTimeout(this.#branchTimer);
    for (const attempt of this.replay.stepAttempts) attempt.stop();
    for (const listener of this.stopListeners) listener();
  }

  /** The bodies that return after a stop still report, so that the cancel hook can undo them. */
  async #reportStop(): Promise<void> {
    this.#stop();
    await stoppedBodies(this.task.id);
    this.writer.close(encode({ stopped: {} }));
  }

  #failureLine(thrown: unknown): string {
    const error = reportError(thrown, `Task ${this.task.id}`);
    const isExpected = thrown instanceof TaskholdError || thrown === this.lastSavedError;
    if (isExpected || this.changedSteps.length === 0) return encode({ fail: error });
    const names = [...new Set(this.changedSteps.map(([name]) => quote(name)))];
    const message =
      `The agent threw ${error.message.slice(0, 300)} after it was given results that older code ` +
      `had saved for ${names.slice(0, 5).join(", ")}${names.length > 5 ? " and others" : ""}. ` +
      "Resuming the task runs those steps again, unless they are at most once or you keep their " +
      "results.";
    return encode({ mismatch: { keys: this.changedSteps, message } });
  }
}
