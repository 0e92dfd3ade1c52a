// Shows the parts of a message or an artifact. They come from users and agents, so none is ever
// interpreted. Text is shown as plain text, a file can only be saved, and a URL is at most a link.

import * as api from "./api.js";
import { h } from "./dom.js";
import { followEnd } from "./follow.js";
import { formatBytes } from "./format.js";
import { icon } from "./icons.js";
import { earlierButton } from "./pieces.js";
import { failureToast } from "./toast.js";
import { button } from "./widgets.js";

/** Only this many characters at each end of a long text are shown, because layout is slow. */
const HEAD_CHARS = 12_000;
const TAIL_CHARS = 4000;

const encoder = new TextEncoder();
const byteLength = (/** @type {string} */ text) => encoder.encode(text).length;

/**
 * Caches a function's result for each object, so that the work is done once for each download of a
 * task instead of at each redraw.
 * @template {object} K
 * @template V
 * @param {(key: K) => V} compute
 * @returns {(key: K) => V}
 */
function memoize(compute) {
  const cache = new WeakMap();
  return (key) => {
    if (!cache.has(key)) cache.set(key, compute(key));
    return cache.get(key);
  };
}

const prettyJson = memoize((/** @type {object} */ data) => JSON.stringify(data, null, 2));

/**
 * @param {Parts} holder a message or an artifact
 * @param {boolean} [isGrowing] whether a long text opens at its end
 */
export function partsView({ parts, partsOmitted = 0, partsPath = "" }, isGrowing = false) {
  const views = parts.map((part, index) =>
    h("div.part", { key: partsOmitted + index }, partView(part, isGrowing)),
  );
  return h("div.parts", {}, earlierButton(partsPath, parts, partsOmitted, "part"), views);
}

/**
 * @param {Part} part
 * @param {boolean} isGrowing
 */
function partView(part, isGrowing) {
  const { text, raw, url, data, cut, filename, mediaType } = part;
  if (raw !== undefined || cut?.kind === "raw") {
    const size = cut?.bytes ?? Math.floor(((raw ?? "").replace(/=+$/, "").length * 3) / 4);
    const description = [mediaType, formatBytes(size)].filter(Boolean).join(" · ");
    const action = button("download", "Save", { onclick: () => savePart(part) });
    return attachment("file", filename ?? "A file", description, action);
  }
  if (url !== undefined) {
    const shown = url.length > 2000 ? `${headOf(url, 2000)}…` : url;
    const link = { href: url, target: "_blank", rel: "noopener noreferrer", title: shown };
    const description = [filename, mediaType].filter(Boolean).join(" · ");
    return attachment("link", /^https?:\/\//i.test(url) ? h("a", link, shown) : shown, description);
  }
  const isText = text !== undefined || cut?.kind === "text";
  const content = cut ?? clip(text ?? jsonText(data));
  return [
    filename && h("span.muted.small.truncate", {}, filename),
    textView(isText ? "div.text" : "pre.text", content, part, isGrowing),
  ];
}

/**
 * @param {unknown} data
 * @param {Cut} [cut] what the server sent in place of data that is long
 */
export const dataView = (data, cut) => partView({ data, cut }, false);

/** @param {unknown} data */
const jsonText = (data) =>
  data && typeof data === "object" ? prettyJson(data) : JSON.stringify(data ?? null);

/**
 * Cuts a long text that the server sent whole, as it does a direct reply or a value of the state.
 * @param {string} text
 * @returns {Pick<Cut, "head" | "tail" | "bytes">}
 */
function clip(text) {
  if (text.length <= HEAD_CHARS + TAIL_CHARS) return { head: text, bytes: text.length };
  const tail = text.slice(characterStart(text, text.length - TAIL_CHARS));
  return { head: headOf(text, HEAD_CHARS), tail, bytes: byteLength(text) };
}

/** @type {(text: string, length: number) => string} */
const headOf = (text, length) => text.slice(0, characterStart(text, length));

/**
 * Where the character at `index` starts. What is seen as one character may be several code points.
 * @type {(text: string, index: number) => number}
 */
const characterStart = (text, index) =>
  new Intl.Segmenter().segment(text).containing(index)?.index ?? index;

/**
 * @param {string} selector
 * @param {Pick<Cut, "head" | "tail" | "bytes">} content has a `tail` only if it is cut
 * @param {Part} part
 * @param {boolean} isGrowing
 */
function textView(selector, { head = "", tail, bytes }, part, isGrowing) {
  /** @param {HTMLElement} element */
  const afterDraw = (element) => followEnd(element, bytes, isGrowing ? "end" : "start");
  if (tail === undefined) return [h(selector, { afterDraw }, head)];
  const omitted = h(
    "span.omitted",
    {},
    `${formatBytes(bytes - byteLength(head + tail))} not shown`,
  );
  return [
    h(selector, { afterDraw }, head, omitted, tail),
    button("download", "Save all of it", { onclick: () => savePart(part) }),
  ];
}

/** @param {Part} part */
async function savePart(part) {
  try {
    const { text, url, raw, data } = part.cut ? await api.wholePart(part.cut) : part;
    if (raw !== undefined) save(decode(raw), part.filename ?? "file");
    else if (text ?? url) save(text ?? url ?? "", part.filename ?? "text.txt");
    else save(jsonText(data), part.filename ?? "data.json");
  } catch (error) {
    failureToast(`Could not save it. ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * @param {import("./icons.js").Icon} name
 * @param {import("./dom.js").View} title
 * @param {string} description
 * @param {import("./dom.js").View} [action]
 */
const attachment = (name, title, description, action) =>
  h(
    "div.attachment",
    {},
    icon(name),
    h("div", {}, h("div.truncate", {}, title), h("div.muted.small.truncate", {}, description)),
    action,
  );

/** @param {string} base64 */
function decode(base64) {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/**
 * Saves content as a download. The part's own media type is not used, so that the browser never
 * tries to display the file.
 * @param {BlobPart} content
 * @param {string} filename
 */
function save(content, filename) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
