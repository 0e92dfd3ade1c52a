// Asks for the admin key.

import { ApiError, tryKey } from "./api.js";
import { Command, submits } from "./command.js";
import { h } from "./dom.js";
import { focusAtFirst } from "./focus.js";
import { icon } from "./icons.js";
import { field, submitButton } from "./widgets.js";

const REFUSED = "That is not this server’s admin key. A tenant’s key does not open the console.";

/**
 * @param {(key: string) => void} unlock is given a key that the server has accepted
 * @returns {import("./screen.js").Page}
 */
export function signInPage(unlock) {
  const command = new Command();
  const form = submits((value) =>
    command.run(async () => {
      const key = value("key").trim();
      // Nothing else can go in a header.
      if (!/^[ -~]+$/.test(key)) throw new Error(REFUSED);
      await tryKey(key).catch((error) => {
        throw error instanceof ApiError && error.status === 401 ? new Error(REFUSED) : error;
      });
      unlock(key);
    }),
  );
  const input = { name: "key", type: "password", required: true, autocomplete: "off" };
  const view = () =>
    h(
      "form.card.stack.sign-in",
      form,
      h("span.emblem.busy", {}, icon("key")),
      h("h1", {}, "Sign in"),
      h("p.muted", {}, "Enter the ", h("code", {}, "admin_key"), " from this server’s settings."),
      field("Admin key", h("input", { ...input, drawn: focusAtFirst })),
      command.errorView(),
      submitButton("Sign in", command),
      h("p.muted.small", {}, "The key stays in this tab, and is forgotten when you close it."),
    );
  return { title: () => "Sign in", view };
}
