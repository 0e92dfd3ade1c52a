// The small components that the pages share.

import { h } from "./dom.js";
import { dateAndTime, formatRelative } from "./format.js";
import { icon } from "./icons.js";
import { HELD, STATES } from "./states.js";
import { toast } from "./toast.js";

/** @import { Props, View } from "./dom.js" */
/** @import { Icon } from "./icons.js" */

/**
 * @param {Icon | undefined} name
 * @param {string} label
 * @param {Props} props
 */
export const button = (name, label, props) =>
  h("button.button", { type: "button", ...props }, name && icon(name), label);

/**
 * @param {Icon} name
 * @param {string} label
 * @param {() => void} onclick
 */
export const iconButton = (name, label, onclick) =>
  h("button.icon-button", { type: "button", title: label, "aria-label": label, onclick }, [
    icon(name),
  ]);

/**
 * Pages that are served over plain HTTP have no clipboard, and so get no button.
 * @param {string} noun what the text is
 * @param {string} text
 */
export function copyButton(noun, text) {
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast(`Copied the ${noun}`),
      () => toast("The browser did not allow copying"),
    );
  return isSecureContext && iconButton("copy", `Copy the ${noun}`, copy);
}

/**
 * A busy button is marked with `aria-disabled`, because a disabled one would lose the focus.
 * @param {string} label
 * @param {{ isBusy: boolean }} command
 */
export const submitButton = (label, { isBusy }) =>
  button(undefined, label, { type: "submit", class: "primary", "aria-disabled": isBusy });

/**
 * @param {string} label
 * @param {View} control
 */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/**
 * @param {Props} props
 * @param {[value: string, label: string][]} options
 */
export const select = (props, options) =>
  h(
    "select",
    props,
    options.map(([value, label]) => h("option", { key: value, value }, label)),
  );

/** @param {Pick<TaskSummary, "state" | "held">} task */
export function badge({ state, held }) {
  const appearance = held ? HELD : STATES[state];
  return h("span.badge", { class: appearance.tone }, icon(appearance.icon), appearance.label);
}

/** @param {Time} time */
export const relativeTime = (time) =>
  h("time", { datetime: time, title: dateAndTime(time) }, formatRelative(time));

/**
 * Shows content in a box with a title.
 * @param {string} title
 * @param {View} aside what goes beside the title
 * @param {View[]} content
 */
export const card = (title, aside, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), aside),
    ...content,
  );

/**
 * A table that scrolls sideways on a narrow screen.
 * @param {string} label
 * @param {string[]} columns
 * @param {string[]} numberColumns these come last
 * @param {View} rows
 */
export function wideTable(label, columns, numberColumns, rows) {
  const head = h(
    "tr",
    {},
    columns.map((name) => h("th", { scope: "col" }, name)),
    numberColumns.map((name) => h("th.number", { scope: "col" }, name)),
  );
  return h(
    "div.scroll-x",
    { role: "group", "aria-label": label, tabindex: 0 },
    h("table.wide", {}, h("thead", {}, head), h("tbody", {}, rows)),
  );
}

/**
 * The paging links of a list whose API has no token for the previous page.
 * @param {string} summary
 * @param {string} token
 * @param {string | undefined} nextToken
 * @param {(token?: string) => string} linkTo
 */
export const forwardPager = (summary, token, nextToken, linkTo) =>
  h(
    "nav.pager",
    { "aria-label": "Paging" },
    h("span.muted", {}, summary),
    token && h("a.button", { href: linkTo() }, "First"),
    nextToken &&
      h(
        "a.button",
        { href: linkTo(nextToken), onclick: () => scrollTo(0, 0) },
        "Next",
        icon("right"),
      ),
  );

/**
 * Shows names with their values, and leaves out any name whose value is empty.
 * @param {Record<string, View>} values
 */
export const definitionList = (values) =>
  h(
    "dl.definition-list",
    {},
    Object.entries(values).map(
      ([name, value]) => value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value)),
    ),
  );

/**
 * @param {string} text
 * @param {Props} [props]
 */
export const warning = (text, props) => h("p.notice.waiting", props, icon("alert"), text);

/**
 * Says why there is nothing to show, and what to do about it.
 * @param {Icon} name
 * @param {string} title
 * @param {View} advice
 * @param {View} [action]
 */
export const emptyState = (name, title, advice, action) =>
  h("div.empty", {}, icon(name), h("strong", {}, title), h("p", {}, advice), action);

/**
 * Shows a live value, or that it is loading, or why it could not be read. If a refresh fails, the
 * last value stays on the page under a warning.
 * @template T
 * @param {import("./live.js").Live<T>} live
 * @param {(value: T) => View} view
 * @returns {View}
 */
export function liveView({ value, error, refresh }, view) {
  if (value) {
    const problem = error && `${error.message} What you see may be out of date. Trying again…`;
    return [problem && warning(problem, { role: "alert" }), view(value)];
  }
  if (!error) return h("div.loading", { role: "status" }, "Loading…");
  const again = button("retry", "Try again", { onclick: refresh });
  return h(
    "div",
    { role: "alert" },
    emptyState("alert", "Could not load this", error.message, again),
  );
}
