// What surrounds every page: navigation, the box that jumps to a task, and the theme.

import { adminKey } from "./api.js";
import { submits } from "./command.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { go, listLink, route, sendLink, taskLink } from "./router.js";
import { themeToggle } from "./theme.js";
import { iconButton } from "./widgets.js";

/**
 * @param {import("./dom.js").View} page
 * @param {boolean} isLocked
 */
export function shell(page, isLocked) {
  const skip = () => document.querySelector("main")?.focus();
  const logo = h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 });
  return [
    h("button.button.skip", { type: "button", onclick: skip }, "Skip to content"),
    h(
      "header.bar",
      {},
      h("a.brand", { href: "#/" }, logo, "taskhold"),
      !isLocked && [navigation(), jump()],
      h(
        "div.tools",
        {},
        !isLocked && h("a.button.primary", { href: sendLink() }, icon("plus"), "New message"),
        themeToggle(),
        adminKey.get() && iconButton("out", "Sign out", signOut),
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
    link(listLink(), "Tasks", path.startsWith("/tasks")),
  );
}

function jump() {
  const form = submits((field, element) => {
    const id = field("id").trim();
    element.reset();
    if (id) go(taskLink(id));
  });
  const label = "Go to a task by its id";
  return h(
    "form.jump",
    { ...form, role: "search" },
    icon("search"),
    h("input", { name: "id", placeholder: label, "aria-label": label, autocomplete: "off" }),
    h("kbd", { "aria-hidden": true }, "/"),
  );
}

/** A reload also drops everything that was read with the key. */
function signOut() {
  adminKey.forget();
  location.reload();
}

export function listenForShortcuts() {
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (document.querySelector(".jump input"))?.focus();
  });
}
