// Opens the page that the URL names, inside the shell.

import { access, adminKey } from "./api.js";
import { dialogView, dismiss } from "./dialog.js";
import { h } from "./dom.js";
import { listPage } from "./list.js";
import { overviewPage } from "./overview.js";
import { route } from "./router.js";
import { mount, redraw } from "./screen.js";
import { sendPage } from "./send.js";
import { readServer } from "./server.js";
import { listenForShortcuts, shell } from "./shell.js";
import { signInPage } from "./sign-in.js";
import { taskPage } from "./task.js";
import { followTheme } from "./theme.js";
import { empty } from "./widgets.js";

/** @type {import("./screen.js").Page} */
let page;
let pageKey = "";
let leave = new AbortController();
let isLocked = false;

/**
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
function open(signal) {
  const { path, query } = route();
  if (isLocked) return signInPage(unlock);
  if (path === "/") return overviewPage(query, signal);
  if (path === "/send") return sendPage(query, signal);

  // These two show their data without waiting for the server's tenants and clock.
  readServer(signal).then(redraw, () => {});
  if (path === "/tasks") return listPage(query, signal);
  const id = taskId(path);
  if (id) return taskPage(id, signal);

  const home = h("a.button", { href: "#/" }, "Go to the overview");
  const view = () => empty("search", "No such page", "The address may be mistyped.", home);
  return { title: () => "No such page", view };
}

/** @param {string} path */
function taskId(path) {
  try {
    return decodeURIComponent(path.match(/^\/tasks\/(.+)/)?.[1] ?? "");
  } catch {
    return "";
  }
}

function show() {
  dismiss();
  leave.abort();
  leave = new AbortController();
  page = open(leave.signal);
  redraw();

  // A change of filter keeps the page's elements, and so the focus.
  const before = pageKey;
  pageKey = isLocked ? "sign in" : route().path;
  if (pageKey !== before && before) document.querySelector("main")?.focus({ preventScroll: true });
  // The browser restores the scroll position of an entry that it has been to.
  if (pageKey !== before && !history.state?.isVisited) scrollTo(0, 0);
  history.replaceState({ ...history.state, isVisited: true }, "");
}

/** @param {string} key */
function unlock(key) {
  adminKey.set(key);
  isLocked = false;
  show();
}

access.addEventListener("locked", () => {
  if (isLocked) return;
  isLocked = true;
  adminKey.forget();
  show();
});

mount(/** @type {Element} */ (document.getElementById("app")), () => {
  const title = `${page.title()} · taskhold`;
  if (document.title !== title) document.title = title;
  return [shell(h("div.page", { key: pageKey }, page.view()), isLocked), dialogView()];
});
addEventListener("popstate", show);
listenForShortcuts();
followTheme();
show();
