// Light or dark. The system decides, unless the reader has chosen the other one.

import { redraw } from "./screen.js";
import { iconButton } from "./widgets.js";

const KEY = "taskhold.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const system = () => (prefersDark.matches ? "dark" : "light");
const theme = () => localStorage.getItem(KEY) ?? system();

function apply() {
  document.documentElement.dataset.theme = theme();
  redraw();
}

export function followTheme() {
  prefersDark.addEventListener("change", apply);
  addEventListener("storage", apply);
  apply();
}

export function themeToggle() {
  const other = theme() === "dark" ? "light" : "dark";
  return iconButton(other === "dark" ? "moon" : "sun", `Use the ${other} theme`, () => {
    if (other === system()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    apply();
  });
}
