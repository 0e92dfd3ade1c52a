// Calls the parts of the admin API that manage tenants, their keys and the configuration.

import { get, isNotFound, post, put, remove } from "./api.js";
import { withQuery } from "./router.js";

/** @param {string} id */
const tenantPath = (id) => `tenants/${encodeURIComponent(id)}`;

/**
 * @param {{ prefix?: string, pageToken?: string, pageSize: string }} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<TenantList>}
 */
export const list = (query, signal) => get(withQuery("tenants", query), signal);

/**
 * Returns undefined if the node lists no such tenant.
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<TenantDetail | undefined>}
 */
export const find = (id, signal) =>
  get(tenantPath(id), signal).catch((error) => {
    if (!isNotFound(error)) throw error;
  });

/**
 * An id comes before all the others that start with it, so one tenant is enough to tell.
 * @param {string} id
 * @param {AbortSignal} [signal]
 */
export const exists = async (id, signal) =>
  (await list({ prefix: id, pageSize: "1" }, signal)).tenants[0]?.id === id;

/**
 * @param {string} id
 * @param {TenantSettings} settings
 */
export const save = (id, settings) => put(tenantPath(id), settings);

/** @param {string} id */
export const removeTenant = (id) => remove(`${tenantPath(id)}/settings`);

/** @param {string} id */
export const eraseTasks = (id) => remove(tenantPath(id));

/**
 * @param {string} id
 * @param {string} caller
 * @returns {Promise<{ id: string, key: string }>}
 */
export const createKey = (id, caller) => post(`${tenantPath(id)}/keys`, { caller });

/**
 * @param {string} id
 * @param {string} keyId
 */
export const revokeKey = (id, keyId) =>
  remove(`${tenantPath(id)}/keys/${encodeURIComponent(keyId)}`);

/** @returns {Promise<{ tenants: number }>} */
export const reload = () => post("reload");
