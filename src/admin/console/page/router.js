// Keeps the current page in the URL's fragment, as in `#/tasks?tenant=acme`.

/** @typedef {Record<string, string | null | undefined>} Query */

/** Returns the current path and its query. */
export function route() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/**
 * Adds a query to a path, leaving out empty values.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** @param {Query} [filters] */
export const listLink = (filters = {}) => withQuery("#/tasks", filters);

/** @type {Query} */
let lastFilters = {};

/** @param {Query} filters */
export function rememberFilters(filters) {
  lastFilters = filters;
}

/** Links to the list with the filters that it had last. */
export const lastListLink = () => listLink(lastFilters);

/** @param {Query} [query] */
export const tenantsLink = (query = {}) => withQuery("#/tenants", query);

/** @param {string} id */
export const tenantLink = (id) => `#/tenants/${encodeURIComponent(id)}`;

/** @param {Query} [filters] */
export const auditLink = (filters = {}) => withQuery("#/audit", filters);

/** @param {Query} [defaults] */
export const sendLink = (defaults = {}) => withQuery("#/send", defaults);

/** @param {string} id */
export const taskLink = (id) => `#/tasks/${encodeURIComponent(id)}`;

/** @param {string} id any task of the conversation */
export const chatLink = (id) => `${taskLink(id)}/conversation`;

/**
 * Goes to a link, as a click on it would.
 * @param {string} link
 * @param {{ state?: object, replace?: boolean }} [options] `state` stays with the history entry
 */
export function navigate(link, { state = {}, replace = link === location.hash } = {}) {
  history[replace ? "replaceState" : "pushState"](state, "", link);
  dispatchEvent(new PopStateEvent("popstate"));
}
