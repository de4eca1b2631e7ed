// The nodes of a cluster.

import { Problem, call, showOffline } from "./api.js";
import { fill, h, prose, setText, sleep, table } from "./dom.js";
import { bytes, count } from "./format.js";

/** @typedef {import("./types.js").Member} Member */

/** A node that has gone stays on the page this long. */
const MOURNING = 60000;

/** @param {Member} node @param {boolean} isGone @returns {[string, string]} A role, and the state whose look it has. */
function role({ leads, draining, problem }, isGone) {
  if (isGone) return ["gone", "failed"];
  if (draining || problem) return [draining ? "draining" : "in trouble", "restarting"];
  return [leads ? "leader" : "worker", "running"];
}

/** @param {Member} first @param {boolean} isOwn */
function row(first, isOwn) {
  const [badge, problem, cells] = [
    h("span", { class: "badge" }),
    h("span"),
    [0, 1, 2, 3, 4, 5, 6].map(() => h("span")),
  ];
  const name = h("span", {}, h("b", {}, first.id), isOwn && h("small", {}, " serves this page"));
  /** How much it had sent at each of the last few looks. @type {[number, number][]} */
  let sent = [];
  /** @param {Member | undefined} node */
  const show = (node) => {
    const [text, state] = role(node ?? first, !node);
    setText(badge, text);
    badge.dataset.state = state;
    fill(problem, ...prose(node?.problem ?? ""));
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
  return { cells: [name, badge, ...cells, problem], show, seen: 0 };
}

/** @param {HTMLElement} page @param {import("./types.js").Server} server @param {AbortSignal} signal */
export function nodesPage(page, server, signal) {
  const [body, summary] = [h("div", { class: "card flush", id: "nodes" }), h("span", { class: "dim" })];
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
    const sum = (/** @type {"cores" | "actors"} */ key) => count(nodes.reduce((sum, node) => sum + node[key], 0));
    setText(summary, `${nodes.length} live · cores: ${sum("cores")} · actors: ${sum("actors")}`);
    showOffline(false);
  };
  void (async () => {
    while (!signal.aborted) {
      // A request waits for a new leader, and the page should not look well meanwhile.
      const slow = setTimeout(() => !signal.aborted && showOffline(true, "leaderless"), 1500);
      const explain = (/** @type {unknown} */ error) => {
        if (!signal.aborted)
          showOffline(true, error instanceof Problem && error.status === 503 ? "leaderless" : "offline");
      };
      if (!document.hidden) await call("GET", "nodes", { signal }).then(show, explain);
      clearTimeout(slow);
      await sleep(1000);
    }
  })();
}
