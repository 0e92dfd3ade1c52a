// A tenant's keys, and the dialogs that create and revoke one.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { listLink } from "./router.js";
import * as tenantApi from "./tenant-api.js";
import { toast } from "./toast.js";
import { button, card, copyButton, field, relativeTime } from "./widgets.js";

/**
 * Returns the caller that owns the tasks which are sent with a key.
 * @param {TenantKey} key
 */
export const callerOf = (key) => `key:${key.caller}`;

/**
 * @param {TenantDetail} tenant
 * @param {() => void} refresh
 */
export function keysView({ id, keys, open }, refresh) {
  /** @param {TenantKey} key */
  function item(key) {
    const origin = key.createdAt ? ["made ", relativeTime(key.createdAt)] : "in the config file";
    const revokeProps = {
      class: "compact",
      "aria-label": `Revoke ${key.id}, a key of ${key.caller}`,
      onclick: () => revoke(id, key, refresh),
    };
    return h(
      "li.row",
      { key: key.id },
      h(
        "div",
        {},
        h("a.title", { href: listLink({ tenant: id, caller: callerOf(key) }) }, key.caller),
        h("div.muted.small", {}, h("code", {}, key.id), " · ", origin),
      ),
      key.source !== "file" && button(undefined, "Revoke", revokeProps),
    );
  }
  const none = open ? "An open tenant needs no keys." : "This tenant has no keys.";
  return card(
    "Keys",
    !open && button("key", "New key", { class: "compact", onclick: () => create(id, refresh) }),
    keys.length ? h("ul.keys", {}, keys.map(item)) : h("p.padded.muted", {}, none),
  );
}

/**
 * @param {string} tenant
 * @param {() => void} refresh
 */
function create(tenant, refresh) {
  const input = { name: "caller", required: true, placeholder: "Such as web", autocomplete: "off" };
  openDialog({
    title: "New key",
    text: "Keys with the same caller share their tasks. To rotate a key, use its caller again.",
    fields: field("Caller", h("input", input)),
    confirmLabel: "Create the key",
    async onConfirm(value) {
      const { key } = await tenantApi.createKey(tenant, value("caller").trim());
      refresh();
      openDialog({
        title: "Copy the key now",
        text: "The server keeps only its hash, so it cannot be shown again.",
        fields: h("div.row", {}, h("code.secret", {}, key), copyButton("key", key)),
        confirmLabel: "Done",
      });
    },
  });
}

/**
 * @param {string} tenant
 * @param {TenantKey} key
 * @param {() => void} refresh
 */
function revoke(tenant, { id, caller }, refresh) {
  openDialog({
    title: `Revoke this key of “${caller}”?`,
    text: `Within seconds, every node refuses the key ${id} and ends its streams. Its tasks go on.`,
    confirmLabel: "Revoke the key",
    isDestructive: true,
    async onConfirm() {
      await tenantApi.revokeKey(tenant, id);
      toast("Revoked the key");
      refresh();
    },
  });
}
