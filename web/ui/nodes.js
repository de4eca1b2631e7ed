// The nodes of a cluster.

import { Problem, call, showOffline } from "./api.js";
import { fill, h, repeat, setProse, setText, table } from "./dom.js";
import { badge, bytes, count, counted } from "./format.js";

/** @typedef {import("./types.js").Member} Member */

/** A node that has gone stays on the page this long. */
const MOURNING = 60000;

/** @param {Member} node @param {boolean} isGone @returns {[string, import("./types.js").State]} A role, and the state whose look it has. */
function role({ leads, draining, problem }, isGone) {
  if (isGone) return ["gone", "failed"];
  if (draining || problem) return [draining ? "draining" : "in trouble", "restarting"];
  return [leads ? "leader" : "worker", "running"];
}

/** @param {Member} first @param {boolean} isOwn */
function row(first, isOwn) {
  const standing = badge();
  const problem = h("span");
  const cells = Array.from({ length: 7 }, () => h("span"));
  const name = h("span", {}, h("b", {}, first.id), isOwn && h("small", {}, " serves this page"));
  /** How much it had sent at each of the last few looks. @type {[number, number][]} */
  let sent = [];
  /** @param {Member | undefined} node */
  const show = (node) => {
    const [text, state] = role(node ?? first, !node);
    standing.show(state, text);
    setProse(problem, node?.problem ?? "");
    sent = node ? [...sent.slice(-4), [Date.now(), node.bytes_sent]] : [];
    if (!node) return cells.slice(0, 4).forEach((cell) => setText(cell, "–"));
    const [since, before] = sent[0];
    const pace = Math.max(node.bytes_sent - before, 0) / Math.max((Date.now() - since) / 1000, 1);
    const texts = [
      count(node.actors),
      `${node.cpu.toFixed(2)} of ${node.cores}`,
      bytes(node.memory),
      `${bytes(pace)}/s`,
    ];
    [...texts, node.labels.join(", ") || "–", node.address ?? "–", node.version].forEach((text, at) =>
      setText(cells[at], text),
    );
  };
  return { cells: [name, standing.element, ...cells, problem], show, seen: 0 };
}

/** @param {HTMLElement} page @param {import("./types.js").Server} server @param {AbortSignal} signal */
export function nodesPage(page, server, signal) {
  const [body, summary] = [h("div", { class: "card flush blocks", id: "nodes" }), h("span", { class: "dim" })];
  fill(page, h("div", { class: "heading" }, h("h1", {}, "Nodes"), summary), body);
  const headings = [
    "Name",
    "Role",
    ">Actors",
    ">Cores in use",
    ">Memory",
    ">Sending",
    "Labels",
    "Address",
    "Version",
    "Problem",
  ];
  /** @type {Map<string, ReturnType<typeof row>>} */
  const rows = new Map();
  let shown = "";

  /** @param {Member[]} nodes */
  const show = (nodes) => {
    for (const node of nodes) {
      const own = rows.get(node.id) ?? row(node, node.id === server.node);
      rows.set(node.id, Object.assign(own, { seen: Date.now() }));
    }
    rows.forEach((own, id) =>
      Date.now() - own.seen > MOURNING ? rows.delete(id) : own.show(nodes.find((node) => node.id === id)),
    );
    const sorted = [...rows].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    if (shown !== (shown = sorted.map(([id]) => id).join("/")))
      fill(
        body,
        table(
          headings,
          sorted.map(([, { cells }]) => cells),
        ),
      );
    const sum = (/** @type {"cores" | "actors"} */ key) => nodes.reduce((sum, node) => sum + node[key], 0);
    setText(summary, `${nodes.length} live · ${counted(sum("cores"), "core")} · ${counted(sum("actors"), "actor")}`);
    showOffline(false);
  };
  void repeat(1000, signal, async () => {
    // A request waits for a new leader, and the page should not look well meanwhile.
    const slow = setTimeout(() => !signal.aborted && showOffline(true, "leaderless"), 1500);
    const explain = (/** @type {unknown} */ error) => {
      if (!signal.aborted)
        showOffline(true, error instanceof Problem && error.status === 503 ? "leaderless" : "offline");
    };
    await call("GET", "nodes", { signal }).then(show, explain);
    clearTimeout(slow);
  });
}
