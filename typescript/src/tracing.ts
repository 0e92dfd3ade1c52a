/** Makes the spans that a worker's code starts part of the task's trace. */

export interface TraceHeaders {
  traceparent?: string | undefined;
  tracestate?: string | undefined;
}

/** What OpenTelemetry registers when a program sets it up. Reading that needs no dependency. */
interface OpenTelemetry {
  context?: { active(): unknown; with(context: unknown, action: () => void): void };
  propagation?: { extract(context: unknown, carrier: TraceHeaders, getter: object): unknown };
}

const API = Symbol.for("opentelemetry.js.api.1");
const GETTER = { keys: Object.keys, get: Reflect.get };

/** Calls `action` in the trace that the headers name, if the program has set up OpenTelemetry. */
export function inTrace(headers: TraceHeaders, action: () => void): void {
  const api: OpenTelemetry | undefined = Reflect.get(globalThis, API);
  if (headers.traceparent && api?.context && api.propagation) {
    api.context.with(api.propagation.extract(api.context.active(), headers, GETTER), action);
  } else {
    action();
  }
}
