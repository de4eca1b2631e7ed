// Line charts of the last minutes. Lines differ in their dashes as well as in colour.

import { fill, h, setText, svg } from "./dom.js";
import { clock } from "./format.js";

const [WIDTH, HEIGHT] = [300, 64];

/** Points that are nearer than this many milliseconds are always joined. */
const SHORTEST_GAP = 5000;

/**
 * The time between two points past which some are missing, so that the line breaks there. It follows their usual
 * distance, because checkpoints may be a second or a minute apart.
 * @param {{ at: number }[]} points
 */
function gapOf(points) {
  const distances = points.slice(1).map((point, before) => point.at - points[before].at);
  const median = distances.sort((a, b) => a - b)[(distances.length - 1) >> 1] ?? 0;
  return Math.max(SHORTEST_GAP, 3 * median);
}

/** The next of 1, 2, 5, 10 and so on. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => value <= step * power) ?? 10);
}

/**
 * @template {{ at: number }} P
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {Record<string, (point: P) => number | undefined>} series
 * @param {number} least The top of the scale is no lower than this.
 */
export function chart(title, format, series, least) {
  const lines = Object.entries(series).map(([name, valueOf], at) => {
    const [path, value] = [svg("path", { class: `line s${at}` }), h("b")];
    const sample = svg(
      "svg",
      { width: 16, height: 8, "aria-hidden": "true" },
      svg("path", { class: `line s${at}`, d: "M0 4H16" }),
    );
    return { valueOf, path, value, key: h("span", {}, sample, name, value) };
  });
  const [top, first, last] = [h("span", { class: "scale" }), h("span"), h("span")];
  const cursor = svg("path", { class: "cursor" });
  const grid = svg("path", { class: "grid", d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}M0 ${HEIGHT}H${WIDTH}` });
  const frame = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    class: "plot",
    "aria-hidden": "true",
  };
  const plot = svg("svg", frame, grid, cursor, ...lines.map(({ path }) => path));

  /** @type {P[]} */
  let points = [];
  /** The share of the width at which the pointer is. @type {number | undefined} */
  let pointed;
  const draw = () => {
    const end = points.at(-1)?.at ?? Date.now();
    const start = Math.min(points[0]?.at ?? end, end - 30000);
    const x = (/** @type {P} */ { at }) => ((at - start) / (end - start)) * WIDTH;
    const most = roundUp(
      Math.max(least, ...lines.flatMap(({ valueOf }) => points.map((point) => valueOf(point) ?? 0))),
    );
    const chosen = points.find((point) => x(point) >= (pointed ?? 1) * WIDTH) ?? points.at(-1);
    const gap = gapOf(points);
    for (const { valueOf, path, value } of lines) {
      let steps = "";
      let isJoined = false;
      /** The last value up to the chosen point. @type {number | undefined} */
      let now;
      for (const [index, point] of points.entries()) {
        if (index > 0 && point.at - points[index - 1].at > gap) isJoined = false;
        // A second without results has no latency. The line goes on over it.
        const height = valueOf(point);
        if (height === undefined) continue;
        const place = `${x(point).toFixed(1)} ${(HEIGHT * (1 - height / most)).toFixed(1)}`;
        steps += isJoined ? `L${place}` : `M${place}h0`;
        isJoined = true;
        if (chosen && point.at <= chosen.at) now = height;
      }
      path.setAttribute("d", steps);
      setText(value, now === undefined ? "–" : format(now));
    }
    cursor.setAttribute("d", chosen && pointed !== undefined ? `M${x(chosen)} 0V${HEIGHT}` : "");
    setText(top, format(most));
    setText(first, points.length ? clock(start) : "No samples yet");
    setText(last, chosen ? clock(chosen.at) : "");
  };
  plot.addEventListener("pointermove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    pointed = (event.clientX - left) / width;
    draw();
  });
  plot.addEventListener("pointerleave", () => {
    pointed = undefined;
    draw();
  });

  const element = h("figure", { class: "chart" });
  const caption = h("figcaption", {}, h("h3", {}, title), top);
  fill(
    element,
    caption,
    plot,
    h("div", { class: "axis" }, first, last),
    h("div", { class: "keys" }, ...lines.map(({ key }) => key)),
  );
  /** @param {P[]} latest */
  const show = (latest) => {
    points = latest;
    draw();
  };
  return { element, show };
}

/**
 * Adds a point unless it is there already, and forgets those that are over five minutes older.
 * @template {{ at: number }} P
 * @param {P[]} points
 * @param {P} point
 */
export function extended(points, point) {
  const isNew = point.at > (points.at(-1)?.at ?? 0);
  return isNew ? [...points.filter(({ at }) => at > point.at - 300000), point] : points;
}
