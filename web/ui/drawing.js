// The picture of a pipeline. It is built once for each layout, and each update changes only text and widths.

import { operatorBox } from "./boxes.js";
import { h, place, svg } from "./dom.js";
import { channelId, crossing, edgeLabel, spread, wire } from "./edges.js";

/** @typedef {import("./types.js").Graph} Graph */
/** @typedef {import("./types.js").Frame} Frame */
/** @typedef {import("./types.js").Update} Update */
/** @typedef {import("./types.js").View} View */
/** @typedef {import("./edges.js").Point} Point */

/** The width of an actor's box and how many stand in a row, as the server's layout has them. */
const ACTOR = 44;
const IN_ROW = 8;

/** An edge with more channels than this stays one line, even between open operators. */
const MOST_LINES = 36;

/**
 * The height of the middle of the space below a box's row. Labels stand there, where no box can cover them.
 * @param {Frame} frame
 * @param {Frame[]} all
 */
function spaceBelow(frame, all) {
  const middle = frame.y + frame.height / 2;
  const bottom = Math.max(...all.filter(({ y }) => y < middle).map(({ y, height }) => y + height));
  const nextTop = Math.min(...all.filter(({ y }) => y > middle).map(({ y }) => y));
  return Number.isFinite(nextTop) ? (bottom + nextTop) / 2 - 3 : bottom;
}

/** The middle of an actor's box. @param {Frame} frame @param {number} instances @param {number} instance */
function actorX({ x, width }, instances, instance) {
  return x + (width - instances * ACTOR) / 2 + (instance + 0.5) * ACTOR;
}

/** @param {Graph} graph @param {import("./types.js").Layout} layout @param {string[]} open @param {(view: Partial<View>) => void} go */
export function draw(graph, layout, open, go) {
  const frames = new Map(layout.boxes.map((frame) => [frame.id, frame]));
  const widths = new Map(graph.operators.map(({ id, parallelism }) => [id, parallelism]));
  const boxes = new Map(
    graph.operators.map((operator, at) => {
      const isOpen = open.includes(operator.id);
      const toggle = () => go({ open: isOpen ? open.filter((id) => id !== operator.id) : [...open, operator.id] });
      return [operator.id, operatorBox(operator, layout.boxes[at], isOpen, go, toggle)];
    }),
  );
  const ownerOf = (/** @type {string} */ actor) => actor.split("/")[0];
  const between = Map.groupBy(graph.channels, ({ from, to }) => channelId({ from: ownerOf(from), to: ownerOf(to) }));
  /** @type {Map<string, ReturnType<typeof wire>>} */
  const wires = new Map();
  const connect = (/** @type {string} */ id, /** @type {Point[]} */ points) =>
    wires.set(
      id,
      wire(id, points, () => go({ select: id })),
    );
  const labels = graph.edges.map((edge, at) => {
    const [from, to, id] = [frames.get(edge.from), frames.get(edge.to), channelId(edge)];
    const [path, channels] = [layout.edges[at], between.get(id) ?? []];
    // The layout aims at the middle of a box, and so may meet its side. Here lines leave below and arrive above.
    const inside = (/** @type {number} */ x, /** @type {Frame} */ frame) =>
      Math.min(Math.max(x, frame.x + 24), frame.x + frame.width - 24);
    if (!from || !to) throw new Error("The pipeline has just changed.");
    const y = spaceBelow(from, layout.boxes);
    const choose = () => go({ select: id });
    /** @type {(start: number, end: number) => Point[]} */
    const points = (start, end) => [[start, from.y + from.height], ...path.slice(1, -1), [end, to.y - 1]];
    const whole = points(inside(path[0][0], from), inside(path[path.length - 1][0], to));
    const isSpread = (/** @type {Frame} */ frame) => open.includes(frame.id) && (widths.get(frame.id) ?? 0) <= IN_ROW;
    const isShown = (/** @type {Frame} */ frame) => isSpread(frame) || widths.get(frame.id) === 1;
    const x = (/** @type {Frame} */ frame, /** @type {string} */ actor) =>
      actorX(frame, widths.get(frame.id) ?? 1, Number(actor.split("/")[1]));
    if (channels.length > 1 && channels.length <= MOST_LINES && isShown(from) && isShown(to)) {
      const lines = channels.map((channel) => points(x(from, channel.from), x(to, channel.to)));
      channels.forEach((channel, at) => connect(channelId(channel), lines[at]));
      const beside = Math.max(...lines.map((line) => crossing(line, y))) + 8;
      return edgeLabel(edge, { x: beside, y, isBeside: true }, choose);
    }
    connect(id, whole);
    return edgeLabel(edge, { x: crossing(whole, y), y, isBeside: false }, choose);
  });

  const marker = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 8,
    markerHeight: 8,
    markerUnits: "userSpaceOnUse",
    orient: 90,
  };
  const arrow = svg("defs", {}, svg("marker", marker, svg("path", { d: "M0 0L8 4L0 8z", class: "arrow" })));
  const lines = svg(
    "svg",
    { width: layout.width, height: layout.height, "aria-hidden": "true" },
    arrow,
    ...[...wires.values()].map(({ element }) => element),
  );
  // In the order of the keyboard, each operator is followed by the edges that leave it.
  const leaving = (/** @type {string} */ id) => labels.filter((_, at) => graph.edges[at].from === id);
  const parts = [...boxes].flatMap(([id, box]) => [box, ...leaving(id)]).map(({ element }) => element);
  const element = place(h("div", { class: "drawing" }, lines, ...parts), {
    width: layout.width,
    height: layout.height,
  });

  /** @param {Update} update @param {string} [picked] */
  const show = ({ graph, pipeline }, picked) => {
    const actors = Map.groupBy(graph.actors, ({ operator }) => operator);
    boxes.forEach((box, id) => box.show(actors.get(id) ?? [], pipeline, picked));
    graph.edges.forEach((edge, at) => labels[at]?.show(edge));
    [...graph.edges, ...graph.channels].forEach((flow) => wires.get(channelId(flow))?.show(flow));
  };
  /** Arranges the labels, and gives the area of all that is drawn. The picture must be on the page. */
  const arrange = () => {
    const reach = spread(labels);
    const left = Math.min(reach.left, 0);
    return { left, width: Math.max(reach.right, layout.width) - left, height: layout.height };
  };
  return { element, boxes, show, arrange };
}
