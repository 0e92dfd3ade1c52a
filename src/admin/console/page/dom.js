// Describes elements, and brings the document in line with a description.
//
// Only what differs from the previous description is touched. So a redraw leaves alone whatever
// the reader has done: focus, selection, scrolling, open details and half-typed input. A string
// always becomes a text node, and nothing here parses markup.

/**
 * Attributes, `on...` handlers, and four names with a meaning of their own: `key` tells the items
 * of a list apart, `style` is an object, `value` sets a control, and `drawn` is called with the
 * element after each redraw.
 * @typedef {Record<string, any>} Props
 * @typedef {{ tag: string, props: Props, children: View[] }} Tag
 * @typedef {Tag | string | false | null | undefined | Views} View
 * @typedef {{ length: number, [index: number]: View }} Views
 */

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const previous = new WeakMap();

/**
 * The nodes that have the focus and the selection.
 * @type {(Node | null)[]}
 */
let held = [];

/**
 * Describes an element.
 * @param {string} selector a tag and its classes, as in `p.note.small`
 * @param {Props} [props]
 * @param {View[]} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  if (props.class) classes.push(props.class);
  return { tag, props: { ...props, class: classes.join(" ") || undefined }, children };
}

/**
 * Makes `view` the content of `parent`.
 * @param {Element} parent
 * @param {View} view
 */
export function render(parent, view) {
  // Reading the selection lays the page out, so it is done once, before anything changes.
  held = [document.activeElement, getSelection()?.anchorNode ?? null];
  updateChildren(parent, view);
}

/**
 * @param {Element} parent
 * @param {View} view
 */
function updateChildren(parent, view) {
  const unused = new Set(parent.childNodes);
  const byKey = new Map([...unused].map((node) => [previous.get(node)?.key, node]));
  const children = flatten(view, "").map(({ key, child }) => {
    const node = byKey.get(key) ?? create(child, parent);
    byKey.delete(key);
    unused.delete(node);
    return { key, child, node };
  });
  for (const node of unused) node.remove();

  let next = parent.firstChild;
  for (const { key, child, node } of children) {
    place(parent, node, next);
    next = node.nextSibling;
    if (typeof child === "string") updateText(/** @type {Text} */ (node), child);
    else updateElement(/** @type {HTMLElement} */ (node), child);
    previous.set(node, { key, props: typeof child === "string" ? {} : child.props });
  }
}

/**
 * Keys each child by its place before flattening, so that one which comes or goes does not shift
 * its siblings.
 * @param {View} view
 * @param {string} path
 * @returns {{ key: string, child: Tag | string }[]}
 */
function flatten(view, path) {
  if (!view) return [];
  if (typeof view === "string") return [{ key: path, child: defused(view) }];
  if ("tag" in view) return [{ key: `${path} ${view.tag}`, child: view }];
  return Array.from(view).flatMap((item, index) => {
    const key = item && typeof item === "object" && "tag" in item ? item.props.key : undefined;
    return flatten(item, key === undefined ? `${path}/${index}` : `${path}#${key}`);
  });
}

/**
 * Shows by number the characters that would reorder the text after them, ours included.
 * @param {string} text
 */
const defused = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (it) => `\\u${it.charCodeAt(0).toString(16)}`);

/**
 * @param {Tag | string} child
 * @param {Element} parent
 * @returns {ChildNode}
 */
function create(child, parent) {
  if (typeof child === "string") return document.createTextNode("");
  const namespace = child.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  return document.createElementNS(namespace, child.tag);
}

/**
 * Puts `node` where `next` is. Moving a node drops its focus and its selection, so if it has
 * either, the nodes in its way are moved instead.
 * @param {Element} parent
 * @param {ChildNode} node
 * @param {ChildNode | null} next
 */
function place(parent, node, next) {
  if (node === next) return;
  if (!held.some((inner) => node.contains(inner))) {
    parent.insertBefore(node, next);
    return;
  }
  while (next?.parentNode && node.previousSibling) {
    const blocker = node.previousSibling;
    node.after(blocker);
    if (blocker === next) return;
  }
}

/**
 * @param {Text} node
 * @param {string} text
 */
function updateText(node, text) {
  const old = node.data;
  if (old === text) return;
  // Appending keeps a selection in text that is streaming.
  if (text.startsWith(old)) node.appendData(text.slice(old.length));
  else node.data = text;
}

/**
 * @param {HTMLElement} element
 * @param {Tag} tag
 */
function updateElement(element, { props, children }) {
  const old = previous.get(element)?.props ?? {};
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (value === old[name] || name === "key" || name === "value" || name === "drawn") continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  updateChildren(element, children);
  // A select takes a value only once it has the option.
  if (props.value !== old.value) Reflect.set(element, "value", props.value ?? "");
  props.drawn?.(element);
}
