// The lines of the graph and their labels. No label covers another, because a part of a number reads as a wrong one.

import { h, place, setText, svg } from "./dom.js";
import { bytes, percent, rate } from "./format.js";

/** @typedef {[number, number]} Point */

/** The least space between two labels, in pixels. */
const LABEL_SPACING = 6;

/** How a channel or an edge is named in an address. @param {{ from: string, to: string }} channel */
export const channelId = ({ from, to }) => `${from}>${to}`;

/** A line that leaves and reaches each point going down. @param {Point[]} points */
function curve(points) {
  const step = (/** @type {Point} */ [x, y], /** @type {number} */ at) => {
    const [fromX, fromY] = points[at];
    return `C${fromX} ${(fromY + y) / 2} ${x} ${(fromY + y) / 2} ${x} ${y}`;
  };
  return `M${points[0].join(" ")}${points.slice(1).map(step).join("")}`;
}

/** Where the `curve` through some points passes a height. @param {Point[]} points @param {number} y */
export function crossing(points, y) {
  const next = points.findIndex((point) => point[1] >= y);
  if (next < 1) return points[next < 0 ? points.length - 1 : 0][0];
  const [fromX, fromY] = points[next - 1];
  const [toX, toY] = points[next];

  // The curve only goes down, so its parameter at that height can be found by halving.
  const share = (y - fromY) / (toY - fromY);
  let t = 0.5;
  for (let step = 0.25; step > 0.001; step /= 2) t += 1.5 * t * (1 - t) + t ** 3 < share ? step : -step;
  return fromX + (toX - fromX) * (3 * t ** 2 - 2 * t ** 3);
}

/** @param {string} id @param {Point[]} points @param {() => void} choose */
export function wire(id, points, choose) {
  const d = curve(points);
  const [line, hint] = [svg("path", { d, class: "wire", "marker-end": "url(#arrow)", "data-id": id }), svg("title")];
  /** @param {import("./types.js").Channel} flow */
  const show = ({ rate: records, fill, remote, byte_rate: sent }) => {
    line.classList.toggle("remote", remote);
    line.style.strokeWidth = (1.25 + Math.log10(1 + records) / 3).toFixed(1);
    line.classList.toggle("still", records === 0);
    line.classList.toggle("full", fill >= 0.75);
    setText(
      hint,
      `${id.replace(">", " → ")}: ${rate(records)}, ${percent(fill)} full${remote ? `, ${bytes(sent)}/s between nodes` : ""}`,
    );
  };
  return { element: svg("g", {}, line, svg("path", { d, class: "reach", click: choose }, hint)), show };
}

/**
 * @param {import("./types.js").Edge} edge
 * @param {{ x: number, y: number, isBeside: boolean }} anchor The label's middle, or with `isBeside` its left end.
 * @param {() => void} choose
 */
export function edgeLabel(edge, anchor, choose) {
  const id = channelId(edge);
  const [speed, sent, pips] = [
    h("span"),
    h("span", { class: "remote", title: "Between nodes" }),
    [0, 1, 2, 3].map(() => h("i")),
  ];
  const how = [edge.port !== "out" && edge.port, edge.routing !== "forward" && edge.routing].filter(Boolean).join(", ");
  const parts = [how && h("em", {}, how), speed, sent, h("span", { class: "pips" }, ...pips)];
  const element = h(
    "button",
    { type: "button", class: "edge", "data-id": id, "data-key": id, click: choose },
    ...parts,
  );
  /** @param {import("./types.js").Channel} flow */
  const show = (flow) => {
    setText(speed, rate(flow.rate));
    setText(sent, `⇄ ${bytes(Math.round(flow.byte_rate))}/s`);
    sent.hidden = !flow.remote;
    pips.forEach((pip, at) => pip.classList.toggle("on", flow.fill * 4 > at + 0.5));
    element.classList.toggle("full", flow.fill >= 0.75);
    element.setAttribute(
      "aria-label",
      `From ${edge.from} to ${edge.to}: ${rate(flow.rate)}, ${percent(flow.fill)} full${flow.remote ? `, ${bytes(flow.byte_rate)}/s between nodes` : ""}`,
    );
  };
  return { element: place(element, { top: anchor.y }), anchor, width: 0, show };
}

/**
 * Puts each label as near to its anchor as the others in its row allow.
 * @param {ReturnType<typeof edgeLabel>[]} labels
 * @returns {{ left: number, right: number }} How far they reach.
 */
export function spread(labels) {
  // A label keeps the greatest width that it has had, or its neighbours would move with each change of a number.
  for (const label of labels) label.width = Math.max(label.width, label.element.offsetWidth + LABEL_SPACING);
  const wantedLeft = (/** @type {typeof labels[0]} */ { anchor, width }) =>
    anchor.x - (anchor.isBeside ? 0 : width / 2);

  const reach = { left: Infinity, right: -Infinity };
  for (const row of Map.groupBy(labels, ({ anchor }) => anchor.y).values()) {
    // Labels that touch move as one, to the mean of where each would have the group.
    /** @type {{ members: typeof labels, left: number, width: number }[]} */
    const groups = [];
    for (const label of row.sort((a, b) => a.anchor.x - b.anchor.x)) {
      let group = { members: [label], left: wantedLeft(label), width: label.width };
      for (let before = groups.at(-1); before && before.left + before.width > group.left; before = groups.at(-1)) {
        groups.pop();
        const members = [...before.members, ...group.members];
        const sum = before.left * before.members.length + (group.left - before.width) * group.members.length;
        group = { members, left: sum / members.length, width: before.width + group.width };
      }
      groups.push(group);
    }

    for (const group of groups) {
      let left = group.left;
      for (const label of group.members) {
        place(label.element, { left: left + label.width / 2 });
        left += label.width;
      }
      reach.left = Math.min(reach.left, group.left);
      reach.right = Math.max(reach.right, left);
    }
  }
  return reach;
}
