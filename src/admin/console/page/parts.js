// Shows the parts of a message or an artifact. They come from users and agents, so none is ever
// interpreted: text is text, a file is only saved, and a URL is at most a link.

import { h } from "./dom.js";
import { follow } from "./follow.js";
import { bytes, plural } from "./format.js";
import { icon } from "./icons.js";
import { some } from "./more.js";
import { button } from "./widgets.js";

/** Of a longer text, only this many characters are laid out at each end. */
const HEAD = 12_000;
const TAIL = 4000;

/**
 * Joining and indenting are done once for each download of a task, and not at each redraw.
 * @template {object} K
 * @template V
 * @param {(key: K) => V} compute
 * @returns {(key: K) => V}
 */
function remembered(compute) {
  const known = new WeakMap();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key);
  };
}

/** Streamed text comes as many parts, which read as one. */
const joined = remembered((/** @type {Part[]} */ parts) => {
  /** @type {Part[]} */
  const result = [];
  for (const part of parts) {
    const last = result.at(-1);
    if (last?.text !== undefined && part.text !== undefined && last.filename === part.filename) {
      last.text += part.text;
    } else {
      result.push({ ...part });
    }
  }
  return result;
});

const indented = remembered((/** @type {object} */ data) => JSON.stringify(data, null, 2));

/**
 * @param {Part[]} parts
 * @param {string} [owner] tells these parts from the others on the page
 */
export const partsView = (parts, owner = "") =>
  h("div.parts", {}, some(`${owner} parts`, joined(parts), "part", partView));

/** @param {Part} part */
function partView({ text, raw, url, data, filename, mediaType }) {
  if (raw !== undefined) {
    const size = Math.floor(((raw.length - (raw.slice(-2).match(/=/g)?.length ?? 0)) * 3) / 4);
    const onclick = () => save(decode(raw), filename ?? "file");
    const about = [mediaType, bytes(size)].filter(Boolean).join(" · ");
    return attachment("file", filename ?? "A file", about, button("download", "Save", { onclick }));
  }
  if (url !== undefined) {
    const shown = url.slice(0, 2000);
    const link = { href: url, target: "_blank", rel: "noopener noreferrer", title: shown };
    const about = [filename, mediaType].filter(Boolean).join(" · ");
    return attachment("link", /^https?:\/\//i.test(url) ? h("a", link, shown) : shown, about);
  }
  return [
    filename && h("span.muted.small.clip", {}, filename),
    text === undefined ? dataView(data) : textView("div.text", text, filename ?? "text.txt"),
  ];
}

/** @param {unknown} data */
export function dataView(data) {
  const text = data && typeof data === "object" ? indented(data) : JSON.stringify(data ?? null);
  return textView("pre.text", text, "data.json");
}

/**
 * @param {string} selector
 * @param {string} text
 * @param {string} filename
 */
function textView(selector, text, filename) {
  const hidden = text.length - HEAD - TAIL;
  /** @param {HTMLElement} element */
  const drawn = (element) => follow(element, text.length, "start");
  if (hidden <= 0) return [h(selector, { drawn }, text)];
  const gap = h("span.gap", {}, `${plural(hidden, "character")} not shown`);
  return [
    h(selector, { drawn }, text.slice(0, HEAD), gap, text.slice(-TAIL)),
    button("download", "Save all of it", { onclick: () => save(text, filename) }),
  ];
}

/**
 * @param {import("./icons.js").Icon} name
 * @param {import("./dom.js").View} title
 * @param {string} about
 * @param {import("./dom.js").View} [action]
 */
const attachment = (name, title, about, action) =>
  h(
    "div.attachment",
    {},
    icon(name),
    h("div", {}, h("div.clip", {}, title), h("div.muted.small.clip", {}, about)),
    action,
  );

/** @param {string} base64 */
function decode(base64) {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/**
 * The stated media type is dropped, so that the browser has nothing to display.
 * @param {BlobPart} content
 * @param {string} filename
 */
function save(content, filename) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
