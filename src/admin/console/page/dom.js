// A small virtual DOM: `h` describes elements, and `render` updates the document to match.
//
// Only what differs from the previous description is changed, so a redraw preserves the user's
// focus, selection, scroll position, open details and half-typed input. A string always becomes a
// text node. Nothing here parses markup, so text from users and agents cannot inject any.

/**
 * Props are attributes and `on...` handlers, except for four special names. `key` identifies an
 * item in a list, `style` is an object, `value` sets the value of a control, and `afterDraw` is
 * called with the element after each redraw.
 * @typedef {Record<string, any>} Props
 * @typedef {{ tag: string, props: Props, children: View[] }} VirtualElement
 * @typedef {VirtualElement | string | false | null | undefined | Views} View
 * @typedef {{ length: number, [index: number]: View }} Views
 */

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const lastRendered = new WeakMap();

/**
 * The nodes that have the focus and the selection.
 * @type {(Node | null)[]}
 */
let activeNodes = [];

/**
 * Describes an element.
 * @param {string} selector a tag and its classes, as in `p.note.small`
 * @param {Props} [props]
 * @param {View[]} children
 * @returns {VirtualElement}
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
  // Reading the selection forces a layout, so it is read only once, before anything changes.
  activeNodes = [document.activeElement, getSelection()?.anchorNode ?? null];
  updateChildren(parent, view);
}

/**
 * @param {Element} parent
 * @param {View} view
 */
function updateChildren(parent, view) {
  const unused = new Set(parent.childNodes);
  const byKey = new Map([...unused].map((node) => [lastRendered.get(node)?.key, node]));
  const children = flatten(view, "").map(({ key, child }) => {
    const node = byKey.get(key) ?? create(child, parent);
    byKey.delete(key);
    unused.delete(node);
    return { key, child, node };
  });
  for (const node of unused) node.remove();

  let next = parent.firstChild;
  for (const { key, child, node } of children) {
    moveInto(parent, node, next);
    next = node.nextSibling;
    if (typeof child === "string") updateText(/** @type {Text} */ (node), child);
    else updateElement(/** @type {HTMLElement} */ (node), child);
    lastRendered.set(node, { key, props: typeof child === "string" ? {} : child.props });
  }
}

/**
 * Flattens nested views. Each child's key comes from its position before flattening, so that a
 * child which appears or disappears does not change the keys of its siblings.
 * @param {View} view
 * @param {string} path
 * @returns {{ key: string, child: VirtualElement | string }[]}
 */
function flatten(view, path) {
  if (!view) return [];
  if (typeof view === "string") return [{ key: path, child: escapeBidiControls(view) }];
  if ("tag" in view) return [{ key: `${path} ${view.tag}`, child: view }];
  return Array.from(view).flatMap((item, index) => {
    const key = item && typeof item === "object" && "tag" in item ? item.props.key : undefined;
    return flatten(item, key === undefined ? `${path}/${index}` : `${path}#${key}`);
  });
}

/**
 * Replaces bidirectional control characters with their escape codes. Otherwise they could reverse
 * the text after them, including the console's own.
 * @param {string} text
 */
const escapeBidiControls = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (it) => `\\u${it.charCodeAt(0).toString(16)}`);

/**
 * @param {VirtualElement | string} child
 * @param {Element} parent
 * @returns {ChildNode}
 */
function create(child, parent) {
  if (typeof child === "string") return document.createTextNode("");
  const namespace = child.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  return document.createElementNS(namespace, child.tag);
}

/**
 * Puts `node` before `next`. Moving a node loses its focus and its selection, so if it has either,
 * the nodes in between are moved instead.
 * @param {Element} parent
 * @param {ChildNode} node
 * @param {ChildNode | null} next
 */
function moveInto(parent, node, next) {
  if (node === next) return;
  if (!activeNodes.some((inner) => node.contains(inner))) {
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
 * @param {VirtualElement} tag
 */
function updateElement(element, { props, children }) {
  const old = lastRendered.get(element)?.props ?? {};
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (value === old[name] || name === "key" || name === "value" || name === "afterDraw") continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  updateChildren(element, children);
  // The value is set after the children, because a select ignores a value that it has no option
  // for.
  // Setting a value that the user has just typed would disturb an input method.
  const value = props.value ?? "";
  if (
    props.value !== old.value &&
    (element.matches("option") || Reflect.get(element, "value") !== value)
  ) {
    Reflect.set(element, "value", value);
  }
  props.afterDraw?.(element);
}
