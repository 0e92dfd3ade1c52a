// The console's entry point. It opens the page that the URL names, inside the shell.

import { adminKey, authEvents } from "./api.js";
import { auditPage } from "./audit.js";
import { chatPage } from "./chat.js";
import { closeDialog, dialogView } from "./dialog.js";
import { h } from "./dom.js";
import { listPage } from "./list.js";
import { overviewPage } from "./overview.js";
import { route } from "./router.js";
import { schedulesPage } from "./schedules.js";
import { mount, redraw } from "./screen.js";
import { sendPage } from "./send.js";
import { readServerTime } from "./server.js";
import { listenForShortcuts, shell } from "./shell.js";
import { signInPage } from "./sign-in.js";
import { taskPage } from "./task.js";
import { tenantPage } from "./tenant.js";
import { tenantListPage } from "./tenant-list.js";
import { followTheme } from "./theme.js";
import { versionsPage } from "./versions.js";
import { emptyState } from "./widgets.js";

/** @type {import("./screen.js").Page} */
let page;
let pageKey = "";
let pageAborter = new AbortController();
let needsSignIn = false;

/**
 * @param {AbortSignal} signal
 * @returns {import("./screen.js").Page}
 */
function openPage(signal) {
  const { path, query } = route();
  if (needsSignIn) return signInPage(onSignIn);
  if (path === "/") return overviewPage(query, signal);
  if (path === "/send") return sendPage(query, signal);

  // The other pages are drawn without waiting for the server's clock.
  readServerTime(signal).then(redraw, () => {});
  if (path === "/tasks") return listPage(query, signal);
  if (path === "/schedules") return schedulesPage(signal);
  if (path === "/versions") return versionsPage(signal);
  if (path === "/audit") return auditPage(query, signal);
  if (path === "/tenants") return tenantListPage(query, signal);
  const tenant = decodeOrEmpty(path.match(/^\/tenants\/(.+)$/)?.[1] ?? "");
  if (tenant) return tenantPage(tenant, signal);
  const [, encodedId = "", isChat] = path.match(/^\/tasks\/(.+?)(\/conversation)?$/) ?? [];
  const id = decodeOrEmpty(encodedId);
  if (id) return isChat ? chatPage(id, signal) : taskPage(id, signal);

  const home = h("a.button", { href: "#/" }, "Go to the overview");
  const view = () => emptyState("search", "No such page", "The address may be mistyped.", home);
  return { title: () => "No such page", view };
}

/** @param {string} text */
function decodeOrEmpty(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return "";
  }
}

function showCurrentPage() {
  closeDialog();
  pageAborter.abort();
  pageAborter = new AbortController();
  page = openPage(pageAborter.signal);
  redraw();

  // Changing a filter does not change the key, so the page keeps its elements and its focus.
  const previousKey = pageKey;
  pageKey = needsSignIn ? "sign in" : route().path;
  if (pageKey !== previousKey && previousKey)
    document.querySelector("main")?.focus({ preventScroll: true });
  // The browser restores the scroll position of a history entry that was visited before.
  if (pageKey !== previousKey && !history.state?.isVisited) scrollTo(0, 0);
  history.replaceState({ ...history.state, isVisited: true }, "");
}

/** @param {string} key */
function onSignIn(key) {
  adminKey.set(key);
  needsSignIn = false;
  showCurrentPage();
}

authEvents.addEventListener("unauthorized", () => {
  if (needsSignIn) return;
  needsSignIn = true;
  adminKey.forget();
  showCurrentPage();
});

mount(/** @type {Element} */ (document.getElementById("app")), () => {
  const title = `${page.title()} · taskhold`;
  if (document.title !== title) document.title = title;
  return [shell(h("div.page", { key: pageKey }, page.view()), needsSignIn), dialogView()];
});
addEventListener("popstate", showCurrentPage);
listenForShortcuts();
followTheme();
showCurrentPage();
