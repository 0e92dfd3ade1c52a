/**
 * Watches the process for what an agent's own code must not do: use the network, race a plain timer,
 * or leave a rejection unhandled. Each fails only the task that did it. Other code is not affected.
 */

import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
import process from "node:process";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { Misuse } from "./errors.js";
import { never, type Scope, scopes, unguarded } from "./scope.js";

/** The signals that `AbortSignal.timeout` has made for an agent's own code. */
export const timeoutSignals = new WeakSet<AbortSignal>();

const OWN_FOLDER = import.meta.url?.replace(/^file:\/\/|[^/]*$/g, "");
const TRAP_FRAME = /\bapply\b/;
const RUNTIME_FRAME = /[( ]node:|\(<anonymous>\)|\(index \d+\)/;

let isInstalled = false;

export function installGuards(): void {
  if (isInstalled) return;
  isInstalled = true;
  guardNetwork();
  guardTimers();
  process.on?.("unhandledRejection", onUnhandledRejection);
}

function guardNetwork(): void {
  intercept(globalThis, "fetch", (scope, proceed, [target]) => {
    if (/^(data|blob):/.test(String(target))) return proceed();
    refuse(scope, "called `fetch`");
    return never();
  });
  intercept(Socket.prototype, "connect", (scope, _proceed, _args, socket) => {
    const error = new Misuse(refuse(scope, "opened a connection"));
    Reflect.set(socket, "connecting", true);
    // To a pool, this is a connection that failed. An error with no listener would end the process.
    setImmediate(() => {
      Reflect.get(socket, "_httpMessage")?.on("error", () => {});
      unguarded(() => socket.on("error", () => {}).destroy(error));
    });
    return socket;
  });
  // The write itself goes through, because other tasks may share the connection.
  intercept(Socket.prototype, "write", (scope, proceed, _args, socket) => {
    const isClient = socket.remotePort && !Reflect.get(socket, "server") && !("_isStdio" in socket);
    if (isClient) refuse(scope, "wrote to a connection");
    return proceed();
  });
}

function guardTimers(): void {
  for (const owner of [globalThis, timers]) {
    for (const name of ["setTimeout", "setInterval"]) intercept(owner, name, watchTimer);
  }
  intercept(timerPromises, "setTimeout", ({ run }, proceed) => {
    const { place, isLibrary } = caller();
    let isPending = true;
    if (!isLibrary) run.outside.addTimer({ place, isPending: () => isPending });
    return (proceed() as Promise<unknown>)
      .finally(() => {
        isPending = false;
      })
      .then((value) => {
        run.onTimerFired(place);
        return value;
      });
  });
  intercept(AbortSignal, "timeout", (_scope, proceed) => {
    const signal = proceed() as AbortSignal;
    timeoutSignals.add(signal);
    return signal;
  });
  try {
    syncBuiltinESMExports();
  } catch {
    // Some runtimes lack this. There, only the global functions are watched.
  }
}

/** A library's timer, such as that of an exporter of traces, is harmless until it wakes the agent. */
function watchTimer({ run }: Scope, proceed: () => unknown, args: unknown[]): unknown {
  const [callback] = args;
  if (typeof callback !== "function") return proceed();
  const { place, isLibrary } = caller();
  args[0] = function (this: unknown, ...given: unknown[]) {
    run.onTimerFired(place);
    callback.apply(this, given);
  };
  if (isLibrary) return unguarded(proceed);
  const timer = proceed() as NodeJS.Timeout & { _destroyed?: boolean };
  run.outside.addTimer({ place, isPending: () => timer._destroyed === false && timer.hasRef() });
  return timer;
}

function onUnhandledRejection(reason: unknown): void {
  const scope = scopes.getStore();
  if (scope) {
    // Aborting a body rejects whatever it had under way.
    if (scope.step?.state !== "stopped") unguarded(() => scope.run.onUnhandledRejection(reason));
    return;
  }
  // A listener turns off Node's own handling, which the rest of the program must keep.
  const flags = `${process.execArgv} ${process.env.NODE_OPTIONS}`;
  if (process.listenerCount("unhandledRejection") > 1) return;
  if (!/--unhandled-rejections[=, ](warn|none)/.test(flags)) throw reason;
}

/** Has `guard` called in place of a method, whenever an agent's own code calls that method. */
function intercept<Owner extends object>(
  owner: Owner,
  name: string,
  guard: (scope: Scope, proceed: () => unknown, args: unknown[], self: Owner) => unknown,
): void {
  const original = Reflect.get(owner, name) as (...args: unknown[]) => unknown;
  if (typeof original !== "function") return;
  const apply = (_: unknown, self: Owner, args: unknown[]) => {
    const scope = scopes.getStore();
    if (!scope?.isGuarded) return original.apply(self, args);
    return guard(scope, () => original.apply(self, args), args, self);
  };
  Reflect.set(owner, name, new Proxy(original, { apply }));
}

function refuse({ run }: Scope, action: string): string {
  const message =
    `The agent ${action} outside a step, at ${caller().authorsPlace}. Every replay would do that ` +
    'again. Move it into `await task.step("a name", () => ...)`.';
  unguarded(() => run.breakRule(message));
  return message;
}

/** Finds the code that called a guarded function, and the author's own line that led there. */
function caller(): { place: string; authorsPlace: string; isLibrary: boolean } {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 50;
  const frames = (new Error().stack ?? "").split("\n").slice(1);
  Error.stackTraceLimit = limit;
  const callers = frames
    .slice(frames.findIndex((frame) => TRAP_FRAME.test(frame)) + 1)
    .filter((frame) => !RUNTIME_FRAME.test(frame))
    .map((frame) => frame.replace(/^\s*at /, ""));
  const authorsPlace = callers.find(isAuthors);
  const [place = "an unknown line"] = callers;
  return { place, authorsPlace: authorsPlace ?? place, isLibrary: place !== authorsPlace };
}

/** In a bundle, the author's code cannot be told from a library's, so none counts as theirs. */
function isAuthors(frame: string): boolean {
  return !!OWN_FOLDER && !frame.includes(OWN_FOLDER) && !frame.includes("node_modules");
}
