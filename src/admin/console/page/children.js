// The card that shows a task's children as a tree. Only the branches that are open are read.

import * as api from "./api.js";
import { h } from "./dom.js";
import { formatCount, taskTitleText } from "./format.js";
import { icon } from "./icons.js";
import { watch } from "./live.js";
import { taskTitle } from "./rows.js";
import { redraw } from "./screen.js";
import { badge, button, card, liveView } from "./widgets.js";

/** @import { View } from "./dom.js" */

/** @param {AbortSignal} signal */
export function childrenPanel(signal) {
  /** @type {Branch | undefined} */
  let root;
  return (/** @type {TaskDetail} */ { id, children }) => {
    if (children === 0) return undefined;
    root ??= new Branch(id, signal);
    const count = h("span.muted.small", {}, `${formatCount(children)} started`);
    return card("Children", count, h("div.tree", {}, root.view()));
  };
}

/** One page of a task's children, with the branches that are open under them. */
class Branch {
  #aborter = new AbortController();
  /** @type {Map<string, Branch>} */
  #opened = new Map();
  /**
   * Where each page up to the present one starts: after which child, and at which position.
   * @type {{ after: string, position: number }[]}
   */
  #starts = [];

  /**
   * @param {string} id
   * @param {AbortSignal} parentSignal
   */
  constructor(id, parentSignal) {
    this.signal = AbortSignal.any([parentSignal, this.#aborter.signal]);
    const read = async () => {
      const starts = this.#starts;
      return { ...(await api.children(id, starts.at(-1)?.after, this.signal)), starts };
    };
    this.live = watch(read, this.signal);
  }

  /** @returns {View} */
  view() {
    return liveView(this.live, (page) => {
      const { tasks, after, totalSize, starts } = page;
      if (totalSize === 0) return h("p.no-children.muted.small", {}, "No children.");
      const items = tasks.map((task) => this.#item(task));
      return [h("ul", {}, items), (after || starts.length > 0) && this.#pager(page, starts)];
    });
  }

  /** @param {TaskSummary} task */
  #item(task) {
    const branch = this.#opened.get(task.id);
    const toggle = {
      type: "button",
      "aria-label": `Children of ${taskTitleText(task)}`,
      "aria-expanded": String(branch !== undefined),
      onclick: () => this.#toggle(task.id),
    };
    return h(
      "li",
      { key: task.id },
      h(
        "div.child",
        {},
        h("button.icon-button", toggle, icon("right")),
        h("div", {}, taskTitle(task)),
        h("div.row", {}, h("span.muted.small.truncate", {}, task.agent), badge(task)),
      ),
      branch && h("div.branch", {}, branch.view()),
    );
  }

  /** @param {string} id */
  #toggle(id) {
    const branch = this.#opened.get(id);
    if (branch) {
      branch.#aborter.abort();
      this.#opened.delete(id);
    } else {
      this.#opened.set(id, new Branch(id, this.signal));
    }
    redraw();
  }

  /**
   * @param {ChildList} page
   * @param {{ after: string, position: number }[]} starts
   */
  #pager({ tasks, after, totalSize }, starts) {
    const before = starts.at(-1)?.position ?? 0;
    const position = before + tasks.length;
    /** @type {(label: string, to: typeof starts | undefined) => View} */
    const turn = (label, to) =>
      button(undefined, label, {
        class: "compact",
        "aria-disabled": !to,
        onclick: to && (() => this.#turnTo(to)),
      });
    const range = `${formatCount(before + 1)}–${formatCount(position)} of ${formatCount(totalSize)}`;
    return h(
      "div.pager",
      {},
      h("span.muted.small", {}, tasks.length ? range : "No later children"),
      turn("Earlier", starts.length ? starts.slice(0, -1) : undefined),
      turn("Later", after ? [...starts, { after, position }] : undefined),
    );
  }

  /** @param {{ after: string, position: number }[]} starts */
  #turnTo(starts) {
    for (const id of this.#opened.keys()) this.#toggle(id);
    this.#starts = starts;
    this.live.refresh();
  }
}
