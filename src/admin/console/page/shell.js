// The frame around every page: the navigation, the search box and the theme button.

import { adminKey, taskReader } from "./api.js";
import { formProps } from "./command.js";
import { h } from "./dom.js";
import { discardDrafts } from "./drafts.js";
import { icon } from "./icons.js";
import {
  auditLink,
  lastListLink,
  listLink,
  navigate,
  route,
  sendLink,
  taskLink,
  tenantsLink,
} from "./router.js";
import { themeToggle } from "./theme.js";
import { iconButton } from "./widgets.js";

const WHOLE_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/**
 * @param {import("./dom.js").View} page
 * @param {boolean} needsSignIn
 */
export function shell(page, needsSignIn) {
  const skipToContent = () => document.querySelector("main")?.focus();
  const logo = h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 });
  return [
    h("button.button.skip-link", { type: "button", onclick: skipToContent }, "Skip to content"),
    h(
      "header.top-bar",
      {},
      h("a.brand", { href: "#/" }, logo, "taskhold"),
      !needsSignIn && [navigation(), taskSearch()],
      h(
        "div.top-bar-actions",
        {},
        !needsSignIn && h("a.button.primary", { href: sendLink() }, icon("plus"), "New message"),
        themeToggle(),
        adminKey.get() && iconButton("signOut", "Sign out", signOut),
      ),
    ),
    h("main", { tabindex: -1 }, page),
  ];
}

function navigation() {
  const { path } = route();
  /** @type {(href: string, label: string, isCurrent: boolean) => import("./dom.js").View} */
  const link = (href, label, isCurrent) =>
    h("a", { href, "aria-current": isCurrent && "page" }, label);
  return h(
    "nav",
    { "aria-label": "Pages" },
    link("#/", "Overview", path === "/"),
    link(lastListLink(), "Tasks", path.startsWith("/tasks")),
    link(tenantsLink(), "Tenants", path.startsWith("/tenants")),
    link("#/schedules", "Schedules", path === "/schedules"),
    link("#/versions", "Versions", path === "/versions"),
    link(auditLink(), "Audit", path === "/audit"),
  );
}

function taskSearch() {
  const form = formProps((field, element) => {
    const words = field("q").trim();
    element.reset();
    if (words) search(words);
  });
  const label = "Search tasks";
  return h(
    "form.task-search",
    { ...form, role: "search" },
    icon("search"),
    h("input", { name: "q", placeholder: label, "aria-label": label, autocomplete: "off" }),
    h("kbd", { "aria-hidden": true }, "/"),
  );
}

/**
 * Opens the task with this id, or else lists the tasks that the words find. Something that looks
 * like a task's id may be an order number in a message.
 * @param {string} words
 */
async function search(words) {
  const from = location.hash;
  const task = WHOLE_ID.test(words) && (await taskReader(words)().catch(() => undefined));
  if (location.hash === from) navigate(task ? taskLink(words) : listLink({ q: words }));
}

/** Reloading the page also discards all the data that was read with the key. */
function signOut() {
  adminKey.forget();
  discardDrafts();
  location.reload();
}

export function listenForShortcuts() {
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (document.querySelector(".task-search input"))?.focus();
  });
}
