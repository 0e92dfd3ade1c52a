// Boxes that suggest values while the user types. They take any text, so a value that is not among
// the suggestions is never replaced by one that is.

import { h } from "./dom.js";
import { redraw } from "./screen.js";
import * as tenantApi from "./tenant-api.js";

const MOST_SUGGESTIONS = 20;
const TYPING_PAUSE_MS = 150;

/** @type {[value: string, label: string][]} */
let suggestedTenants = [];
let lookup = new AbortController();

/**
 * @param {import("./dom.js").Props} props must have a `name` that is unique on the page
 * @param {[value: string, label: string][]} suggestions
 */
export function chooser(props, suggestions) {
  const id = `${props.name}-suggestions`;
  const options = suggestions.map(([value, label]) => h("option", { key: value, value, label }));
  return [
    h("input", { ...props, list: id, autocomplete: "off", autocapitalize: "none" }),
    h("datalist", { id }, options),
  ];
}

/**
 * There may be thousands of tenants, so this asks only for those that start with what was typed.
 * @param {import("./dom.js").Props} props
 */
export const tenantChooser = (props) =>
  chooser(
    { ...props, name: "tenant", onfocus: suggestTenants, oninput: suggestTenants },
    suggestedTenants,
  );

/** @param {{ target: HTMLInputElement }} event */
async function suggestTenants({ target }) {
  lookup.abort();
  lookup = new AbortController();
  const { signal } = lookup;
  await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
  const query = { prefix: target.value.trim(), pageSize: `${MOST_SUGGESTIONS}` };
  try {
    const { tenants } = await tenantApi.list(query, signal);
    suggestedTenants = tenants.map(({ id, agent }) => [id, agent]);
    redraw();
  } catch {
    // The box works without suggestions, and the next key asks again.
  }
}
