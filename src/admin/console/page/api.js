// Calls the admin API. Its URLs are relative, so the console works under any path prefix.

import { parseExact } from "./json.js";
import { withQuery } from "./router.js";

const STORAGE_KEY = "taskhold.adminKey";
const READ_TIMEOUT_MS = 60_000;
const COMMAND_TIMEOUT_MS = 15_000;
/** For a command that waits for cancel hooks, or that acts on many tasks. */
const SLOW_COMMAND_TIMEOUT_MS = 120_000;

export class ApiError extends Error {
  /**
   * @param {number} status the HTTP status, or 0 if there was no answer
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {Error | undefined} error */
export const isNotFound = (error) => error instanceof ApiError && error.status === 404;

/** The admin key is kept in session storage, so it is forgotten when the tab closes. */
export const adminKey = {
  get: () => sessionStorage.getItem(STORAGE_KEY),
  set: (/** @type {string} */ key) => sessionStorage.setItem(STORAGE_KEY, key),
  forget: () => sessionStorage.removeItem(STORAGE_KEY),
};

/** Dispatches `unauthorized` when the server requires a key that this tab does not have. */
export const authEvents = new EventTarget();

/** @typedef {RequestInit & { headers?: Record<string, string>, key?: string }} Options */

/**
 * Returns the response as soon as it begins, or throws the error that it holds.
 * @param {string} path
 * @param {Options} options
 */
async function open(path, { key, ...init }) {
  const token = key ?? adminKey.get();
  const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`admin/${path}`, { ...init, headers, cache: "no-store" });
  if (response.ok || response.status === 304) return response;

  if (response.status === 401 && !key && token === adminKey.get()) {
    authEvents.dispatchEvent(new Event("unauthorized"));
  }
  const message = errorMessage(await response.text());
  throw new ApiError(response.status, message ?? `The server answered ${response.status}.`);
}

/**
 * @param {string} path
 * @param {Options} options
 * @param {number} timeoutMs
 */
async function request(path, options, timeoutMs) {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const signal = AbortSignal.any([timeout.signal, options.signal ?? timeout.signal]);
  try {
    const response = await open(path, { ...options, signal });
    return { response, text: await response.text() };
  } catch (error) {
    if (error instanceof ApiError) throw error;
    if (!timeout.signal.aborted) throw new ApiError(0, "The server cannot be reached.");
    const caveat = options.method ? " It may still carry this out." : "";
    throw new ApiError(0, `The server did not answer in time.${caveat}`);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Yields the events of the stream of changes. `EventSource` cannot send the admin key.
 * @param {string | undefined} task
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{ name: string, now: Time }>}
 */
export async function* changes(task, signal) {
  const { body } = await open(withQuery("changes", { task }), { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const frames = (unread + chunk.value).split("\n\n");
    unread = frames.pop() ?? "";
    for (const frame of frames) {
      const [, name, data] = frame.match(/^event: (.*)\ndata: (.*)$/) ?? [];
      if (name && data) yield { name, ...JSON.parse(data) };
    }
  }
}

/**
 * Returns the message of an API error, or undefined for any other body, such as a proxy's error
 * page.
 * @param {string} body
 * @returns {string | undefined}
 */
function errorMessage(body) {
  try {
    /** @type {string} */
    const message = JSON.parse(body).error.message;
    // The API names states as the protocol does.
    return message.replace(/(?<=^The task is )TASK_STATE_(\w+)/, (_, state) =>
      state.toLowerCase().replace(/(.*)_required/, "in the state $1 required"),
    );
  } catch {
    return undefined;
  }
}

/** @param {string} id */
const taskPath = (id) => `tasks/${encodeURIComponent(id)}`;

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @param {(text: string) => any} [parse] `parseExact`, for what users and agents wrote
 */
export async function get(path, signal, parse = JSON.parse) {
  return parse((await request(path, { signal }, READ_TIMEOUT_MS)).text);
}

/** @param {"POST" | "PUT"} method */
const withBody =
  (method) =>
  /**
   * @param {string} path
   * @param {object | string} [fields] an object, or its JSON
   * @param {number} [timeoutMs]
   */
  async (path, fields = {}, timeoutMs = COMMAND_TIMEOUT_MS) => {
    const headers = { "Content-Type": "application/json" };
    const body = typeof fields === "string" ? fields : JSON.stringify(fields);
    return parseExact((await request(path, { method, headers, body }, timeoutMs)).text);
  };

export const post = withBody("POST");
export const put = withBody("PUT");

/** @param {string} path */
export const remove = (path) => request(path, { method: "DELETE" }, SLOW_COMMAND_TIMEOUT_MS);

/**
 * Throws unless the server accepts this key.
 * @param {string} key
 */
export const checkKey = (key) => request("tasks?pageSize=1", { key }, COMMAND_TIMEOUT_MS);

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Overview>}
 */
export const overview = (signal) => get("overview", signal);

/**
 * @param {import("./router.js").Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<TaskList>}
 */
export const list = (query, signal) => get(withQuery("tasks", query), signal);

/**
 * Returns a function that reads the task. It uses the ETag to download the task only if it has
 * changed.
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {() => Promise<TaskDetail>}
 */
export function taskReader(id, signal) {
  /** @type {Record<string, string>} */
  let headers = {};
  /** @type {TaskDetail} */
  let detail;
  return async () => {
    const { response, text } = await request(taskPath(id), { headers, signal }, READ_TIMEOUT_MS);
    if (response.ok) {
      detail = parseExact(text);
      const tag = response.headers.get("ETag");
      headers = tag ? { "If-None-Match": tag } : {};
    }
    return detail;
  };
}

/**
 * @param {string} id
 * @param {"history" | "artifacts" | "timeline"} list
 */
export const listPath = (id, list) => `${taskPath(id)}/${list}`;

/**
 * Reads the last items of a list that come before the index `before`.
 * @param {string} path
 * @param {number} before
 * @param {AbortSignal} signal
 */
export const piece = (path, before, signal) =>
  get(`${path}${path.includes("?") ? "&" : "?"}before=${before}`, signal, parseExact);

/**
 * @param {Cut} cut
 * @returns {Promise<Part>}
 */
export const wholePart = ({ path }) => get(path, undefined, parseExact);

/**
 * @param {string} tenant
 * @param {{ text: string, messageId: string, contextId?: string, caller?: string }} message
 * @returns {Promise<{ task?: Task, message?: Message }>}
 */
export const send = (tenant, message) =>
  post(`tenants/${encodeURIComponent(tenant)}/messages`, message);

/**
 * @param {string} id
 * @param {{ text: string, messageId: string, questionId?: string }} reply
 */
export const answer = (id, reply) => post(`${taskPath(id)}/answer`, reply);

/** @param {string} id */
export const cancel = (id) => post(`${taskPath(id)}/cancel`);

/**
 * @param {string} id
 * @param {{ from?: string, after?: string }} options the first step to run again, and the latest
 *   retry that the operator knows of
 * @returns {Promise<{ task: Task }>}
 */
export const retry = (id, options) => post(`${taskPath(id)}/retry`, options);

/**
 * @param {string} id
 * @param {boolean} keep
 */
export const resume = (id, keep) => post(`${taskPath(id)}/resume`, { keep });

/**
 * @param {string} id
 * @param {{ id: string, name: string, occurrence?: number }} fields
 * @param {string} payload valid JSON, which is sent as it was typed
 */
export const signal = (id, fields, payload) =>
  post(`${taskPath(id)}/signal`, `{"payload":${payload},${JSON.stringify(fields).slice(1)}`);

/**
 * @param {string} id
 * @param {string} config
 * @param {boolean} fromStart
 */
export const redeliver = (id, config, fromStart) =>
  post(`${taskPath(id)}/webhooks/${encodeURIComponent(config)}/redeliver`, { fromStart });

/** @param {string} id */
export const erase = (id) => remove(taskPath(id));

/**
 * @param {string} id any task of the conversation
 * @param {AbortSignal} signal
 * @returns {Promise<Conversation>}
 */
export const conversation = (id, signal) =>
  get(`${taskPath(id)}/conversation/abridged`, signal, parseExact);

/** @param {string} id any task of the conversation */
export const eraseConversation = (id) => remove(`${taskPath(id)}/conversation`);

/**
 * @param {string} id
 * @param {string | undefined} after the last child of the page before
 * @param {AbortSignal} signal
 * @returns {Promise<ChildList>}
 */
export const children = (id, after, signal) =>
  get(withQuery(`${taskPath(id)}/children`, { after }), signal);

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Schedule[]>}
 */
export const schedules = async (signal) => (await get("schedules", signal)).schedules;

/**
 * @param {string} name
 * @param {"pause" | "resume" | "fire"} command
 */
export const commandSchedule = (name, command) =>
  post(`schedules/${encodeURIComponent(name)}/${command}`);

/**
 * @param {AbortSignal} signal
 * @returns {Promise<FormerVersion[]>}
 */
export const formerVersions = async (signal) => (await get("versions", signal)).versions;

/**
 * @param {string} agent
 * @param {string} version
 * @returns {Promise<{ moved: number }>}
 */
export const moveOn = (agent, version) =>
  post("versions/move", { agent, version }, SLOW_COMMAND_TIMEOUT_MS);

/**
 * @param {BulkAction} action
 * @param {import("./router.js").Query} filter
 * @returns {Promise<{ tasks: number, asOf: Time }>}
 */
export const previewBulk = (action, filter) => post(`bulk/${action}`, { filter });

/**
 * @param {BulkAction} action
 * @param {{ filter: import("./router.js").Query, asOf: Time, pageToken?: string, keep: boolean }} batch
 * @returns {Promise<BulkBatch>}
 */
export const actOnBatch = (action, batch) => post(`bulk/${action}`, batch, SLOW_COMMAND_TIMEOUT_MS);

/**
 * @param {import("./router.js").Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<AuditPage>}
 */
export const audit = (query, signal) => get(withQuery("audit", query), signal);
