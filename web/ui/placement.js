// The nodes that a pipeline's actors are on: a colour for each, and a strip from which one can be picked out.

import { button, fill, h, setText } from "./dom.js";
import { bytes, counted } from "./format.js";

/** @typedef {import("./types.js").Actor} Actor */

/** As many as the style sheet has. */
const TINTS = 6;

/** A node keeps its colour while the page is open, whatever others come and go. @type {string[]} */
const known = [];

/** @param {string} node */
export function tint(node) {
  if (!known.includes(node)) known.push(node);
  return String(known.indexOf(node) % TINTS);
}

/** Each node with its actors, by name. @param {Actor[]} actors @returns {[string, Actor[]][]} */
export function byNode(actors) {
  const groups = Map.groupBy(
    actors.filter(({ node }) => node),
    ({ node }) => node ?? "",
  );
  return [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

/** @param {() => void} changed Called when another node is picked. */
export function nodeStrip(changed) {
  const element = h("div", {
    class: "nodes",
    role: "group",
    "aria-label": "The nodes that its actors are on",
    hidden: true,
  });
  /** @type {Map<string, { element: HTMLElement, detail: HTMLElement }>} */
  let chips = new Map();
  const traffic = h("span", { class: "dim" });
  const strip = {
    element,
    picked: "",
    /** @param {import("./types.js").Graph} graph */
    show({ actors, edges }) {
      const nodes = byNode(actors);
      if (nodes.map(([node]) => node).join("/") !== [...chips.keys()].join("/")) {
        chips = new Map(nodes.map(([node]) => [node, chip(node)]));
        fill(element, ...[...chips.values()].map(({ element }) => element), traffic);
      }
      strip.picked = chips.has(strip.picked) ? strip.picked : "";
      for (const [node, own] of nodes) {
        const shown = chips.get(node);
        shown?.element.setAttribute("aria-pressed", String(node === strip.picked));
        if (shown) setText(shown.detail, ` ${counted(own.length, "actor")}`);
      }
      setText(traffic, `⇄ ${bytes(edges.reduce((sum, edge) => sum + edge.byte_rate, 0))}/s between nodes`);
      element.hidden = !nodes.length;
    },
  };
  /** @param {string} node */
  const chip = (node) => {
    const pick = () => {
      strip.picked = strip.picked === node ? "" : node;
      changed();
    };
    const [element, detail] = [
      button(node, pick, { "data-tint": tint(node), "data-key": `node ${node}`, title: "Picks out its actors" }),
      h("small"),
    ];
    element.append(detail);
    return { element, detail };
  };
  return strip;
}
