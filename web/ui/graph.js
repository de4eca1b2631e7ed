// The live picture of a pipeline. It is built once for each layout, and each update changes only text and widths.

import { call, pipelinePath } from "./api.js";
import { button, empty, fill, h, messageOf, setText, svg } from "./dom.js";
import { bytes, isLive, percent, rate } from "./format.js";
import { byNode, nodeStrip, tint } from "./placement.js";

/** @typedef {import("./types.js").Actor} Actor */
/** @typedef {import("./types.js").Graph} Graph */
/** @typedef {import("./types.js").Frame} Frame */
/** @typedef {import("./types.js").Update} Update */
/** @typedef {[number, number]} Point */
/** @typedef {{ select: string, open: string[] }} View */

/** As the server's layout has them. */
const [ACTOR, IN_ROW] = [44, 8];
const MARGIN = 28;

/** An edge with more channels than this stays one line, even between open operators. */
const MOST_LINES = 36;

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

/** @param {HTMLElement} element @param {Record<string, number>} pixels */
function place(element, pixels) {
  Object.entries(pixels).forEach(([name, value]) => element.style.setProperty(name, `${value}px`));
  return element;
}

/** Busy is solid, blocked is hatched, and idle is the rest. */
function meter() {
  const [busy, blocked] = [h("i", { class: "busy" }), h("i", { class: "blocked" })];
  /** @param {{ busy: number, blocked: number }} pace */
  const show = (pace) => {
    busy.style.width = percent(pace.busy);
    blocked.style.width = percent(pace.blocked);
  };
  return { element: h("span", { class: "meter" }, busy, blocked), show };
}

/** @param {Actor} actor */
function doing({ busy, blocked, reconnecting }) {
  return reconnecting ? "reconnecting" : blocked > busy ? `blocked ${percent(blocked)}` : `busy ${percent(busy)}`;
}

/** @param {import("./types.js").Operator} operator @param {Frame} frame @param {boolean} isOpen @param {(view: Partial<View>) => void} go @param {() => void} toggle */
function operatorBox({ id, kind, parallelism }, { x, y, width, height }, isOpen, go, toggle) {
  const [bar, load, flag] = [meter(), h("span", { class: "load" }), h("span", { class: "flag" })];
  const choose = (/** @type {string} */ select) => ({ type: "button", "data-id": select, click: () => go({ select }) });
  const title = h("strong", { title: id }, id);
  const face = h(
    "button",
    { class: "face", ...choose(id) },
    title,
    h("span", { class: "kind" }, h("span", {}, kind.replaceAll("_", " ")), load),
    bar.element,
  );
  const chips = Array.from({ length: isOpen ? parallelism : 0 }, (_, instance) => {
    const [bar, home] = [meter(), h("small")];
    return {
      bar,
      home,
      element: h("button", { class: "actor", ...choose(`${id}/${instance}`) }, instance, home, bar.element),
    };
  });
  const opener = button(`×${parallelism}`, toggle, {
    class: "opener",
    "aria-expanded": String(isOpen),
    "aria-label": `The ${parallelism} actors of ${id}`,
    "data-opens": id,
  });
  const actors = isOpen && h("div", { class: "actors" }, ...chips.map(({ element }) => element));
  const homes = h("span", { class: "homes" });
  const element = place(h("div", { class: "operator" }, flag, homes, face, opener, actors), {
    left: x,
    top: y,
    width,
    height,
  });

  /** @param {Actor[]} actors @param {import("./types.js").Pipeline} pipeline @param {string} [picked] In a cluster: a node, or nothing. */
  const show = (actors, pipeline, picked) => {
    if (!actors.length) return;
    const nodes = picked === undefined ? [] : byNode(actors);
    const title = nodes.map(([node, own]) => `${own.length} on ${node}`).join(", ");
    if (homes.title !== title) {
      if (homes.title) flash("warn");
      fill(
        homes,
        ...nodes.map(([node, own]) => place(h("i", { "data-tint": tint(node) }), { height: own.length * 100 })),
      );
      homes.title = title;
    }
    element.classList.toggle("faded", !!picked && actors.every(({ node }) => node !== picked));
    const busiest = actors.reduce((most, actor) => (actor.busy > most.busy ? actor : most));
    const [isBottleneck, { restarts, reconnecting }] = [pipeline.bottleneck === id, busiest];
    const dead = actors.reduce((sum, actor) => sum + actor.dead + actor.late, 0);
    bar.show(busiest);
    setText(load, isLive(pipeline.state) ? doing(busiest) : "");
    const flags = [isBottleneck && "Bottleneck", restarts > 0 && `↻ ${restarts}`, dead > 0 && `${dead} set aside`];
    setText(flag, flags.filter(Boolean).join(" · "));
    element.classList.toggle("bottleneck", isBottleneck);
    element.classList.toggle("troubled", reconnecting);
    chips.forEach(({ bar, home, element }, instance) => {
      const actor = actors[instance];
      if (!actor) return;
      bar.show(actor);
      const node = nodes.length ? (actor.node ?? "") : "";
      setText(home, node);
      if (node) element.dataset.tint = tint(node);
      element.classList.toggle("faded", !!picked && node !== picked);
      element.title = `${actor.id}${node && ` on ${node}`}: ${doing(actor)}`;
      element.setAttribute("aria-label", element.title);
    });
  };
  const flash = (/** @type {string} */ tone = "bad") =>
    element.animate([{ outline: `6px solid var(--${tone})` }, { outline: "6px solid transparent" }], 2500);
  return { element, show, flash };
}

/** @param {string} id @param {Point[]} points @param {() => void} choose */
function wire(id, points, choose) {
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

/** @param {import("./types.js").Edge} edge @param {Point[]} points @param {() => void} choose @param {boolean} [merges] */
function edgeLabel(edge, points, choose, merges) {
  const middle = Math.floor((points.length - 1) / 2);
  const [[x1, y1], [x2, y2]] = [points[middle], points[points.length - 1 - middle]];
  const [speed, sent, pips] = [
    h("span"),
    h("span", { class: "remote", title: "Between nodes" }),
    [0, 1, 2, 3].map(() => h("i")),
  ];
  const how = [edge.port !== "out" && edge.port, edge.routing !== "forward" && edge.routing].filter(Boolean).join(", ");
  const parts = [how && h("em", {}, how), speed, sent, h("span", { class: "pips" }, ...pips)];
  const element = h("button", { type: "button", class: "edge", "data-id": channelId(edge), click: choose }, ...parts);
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
  // Where edges meet, each label keeps nearer to its own sender, so that they do not cover each other.
  const shift = merges ? Math.max(-60, Math.min(60, (x1 - x2) / 2)) : 0;
  return { element: place(element, { left: (x1 + x2) / 2 + shift, top: (y1 + y2) / 2 - 2 }), show };
}

/** The middle of an actor's box. @param {Frame} frame @param {number} instances @param {number} instance */
function actorX({ x, width }, instances, instance) {
  return x + (width - instances * ACTOR) / 2 + (instance + 0.5) * ACTOR;
}

/** @param {Graph} graph @param {import("./types.js").Layout} layout @param {string[]} open @param {(view: Partial<View>) => void} go */
function draw(graph, layout, open, go) {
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
    const merges = graph.edges.some((other) => other.to === edge.to && other.from !== edge.from);
    if (!from || !to) return edgeLabel(edge, path, () => go({ select: id }), merges);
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
      const beside = Math.max(...lines.flat().map(([x]) => x)) + 8;
      const label = edgeLabel(edge, points(beside, beside), () => go({ select: id }));
      label.element.classList.add("aside");
      return label;
    }
    connect(id, whole);
    return edgeLabel(edge, whole, () => go({ select: id }), merges);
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
  return { element, layout, show, flash: (/** @type {string} */ id) => boxes.get(id)?.flash() };
}

/** @param {boolean} isClustered */
function legend(isClustered) {
  const key = (/** @type {string} */ kind) =>
    h("span", {}, h("span", { class: "meter" }, h("i", { class: kind })), kind);
  const pips = h("span", { class: "pips" }, h("i", { class: "on" }), h("i", { class: "on" }), h("i"), h("i"));
  return h(
    "div",
    { class: "legend" },
    key("busy"),
    key("blocked"),
    key("idle"),
    h("span", {}, pips, "how full a channel is"),
    isClustered && h("span", {}, h("span", { class: "remote" }, "⇄"), "crosses nodes"),
  );
}

/** @param {import("./types.js").Scope} scope @param {(view: Partial<View>) => void} go */
export function graphPanel({ name, server, signal }, go) {
  /** @type {ReturnType<typeof draw> | undefined} */
  let picture;
  /** @type {Update | undefined} */
  let latest;
  /** @type {View} */
  let view = { select: "", open: [] };
  /** What the picture is, or is about to be, of. */
  let subject = "";
  /** Set once the user has zoomed. @type {number | undefined} */
  let zoom;
  let scale = 1;

  const strip = server.node === null ? undefined : nodeStrip(() => void render());
  const stage = h("div", { class: "stage" });
  const viewport = h(
    "div",
    { class: "viewport", tabindex: 0, role: "group", "aria-label": "The graph of operators" },
    stage,
  );
  const resize = () => {
    if (!picture) return;
    const { width, height } = picture.layout;
    const [across, down] = [(viewport.clientWidth - 2 * MARGIN) / width, (viewport.clientHeight - 2 * MARGIN) / height];
    // Below a certain size nothing can be read, so a large graph scrolls instead.
    scale = zoom ?? Math.max(Math.min(across, Math.max(down, 0.62), 1.15), 0.5);
    picture.element.style.transform = `scale(${scale})`;
    place(stage, { width: width * scale, height: height * scale });
  };
  const setZoom = (/** @type {number | undefined} */ to) => {
    zoom = to && Math.min(Math.max(to, 0.15), 2);
    resize();
  };
  const observer = new ResizeObserver(resize);
  observer.observe(viewport);
  signal.addEventListener("abort", () => observer.disconnect());
  viewport.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && event.buttons === 1) viewport.scrollBy(-event.movementX, -event.movementY);
  });

  /** Scrolls the graph alone, and not the page. @param {HTMLElement} part */
  const reveal = (part) => {
    const [box, frame] = [part.getBoundingClientRect(), viewport.getBoundingClientRect()];
    /** @type {(before: number, after: number) => number} */
    const shift = (before, after) => (before < 0 ? before - MARGIN : after > 0 ? after + MARGIN : 0);
    viewport.scrollBy(
      shift(box.left - frame.left, box.right - frame.right),
      shift(box.top - frame.top, box.bottom - frame.bottom),
    );
  };
  const mark = () => {
    for (const part of stage.querySelectorAll("[data-id]")) {
      const isChosen = part.getAttribute("data-id") === view.select;
      part.classList.toggle("chosen", isChosen);
      if (part instanceof HTMLElement) part.setAttribute("aria-pressed", String(isChosen));
      if (isChosen && part instanceof HTMLElement) reveal(part);
    }
  };
  const render = async () => {
    if (!latest) return;
    const [{ graph }, { open }] = [latest, view];
    strip?.show(graph);
    picture?.show(latest, strip?.picked);
    setText(opener, open.length ? "Close all" : "Open all");
    const wanted = JSON.stringify([
      graph.operators.map(({ id, parallelism }) => [id, parallelism]),
      open,
      graph.channels.length,
    ]);
    if (subject === (subject = wanted)) return;
    try {
      const layout = await call("GET", pipelinePath(name, "layout"), { query: { open: open.join() }, signal });
      if (subject !== wanted) return;
      const focused = ["data-opens", "data-id"]
        .map((key) => [key, stage.querySelector(":focus")?.getAttribute(key)])
        .find(([, value]) => value);
      picture = draw(graph, layout, open, go);
      fill(stage, picture.element);
      picture.show(latest, strip?.picked);
      resize();
      mark();
      if (focused)
        /** @type {HTMLElement | null} */ (
          stage.querySelector(`button[${focused[0]}="${CSS.escape(focused[1] ?? "")}"]`)
        )?.focus();
    } catch (error) {
      [subject, picture] = ["", undefined];
      stage.removeAttribute("style");
      fill(stage, empty("There is no graph to show", h("p", {}, messageOf(error))));
    }
  };
  const opener = button("Open all", () =>
    go({ open: view.open.length ? [] : (latest?.graph.operators ?? []).map(({ id }) => id) }),
  );
  const tools = [
    opener,
    button("−", () => setZoom(scale / 1.25), { "aria-label": "Zoom out" }),
    button("+", () => setZoom(scale * 1.25), { "aria-label": "Zoom in" }),
    button("Fit", () =>
      setZoom(
        picture &&
          Math.min(
            (viewport.clientWidth - 2 * MARGIN) / picture.layout.width,
            (viewport.clientHeight - 2 * MARGIN) / picture.layout.height,
          ),
      ),
    ),
  ];
  const [named, calm] = [
    button("", () => go({ select: latest?.pipeline.bottleneck ?? "" }), { class: "named", hidden: true }),
    h("span", { class: "dim" }),
  ];
  const verdict = h("p", { id: "verdict", role: "status" }, named, calm);
  const element = h(
    "section",
    { class: "card flush graph" },
    h("div", { class: "bar" }, verdict, h("div", { class: "actions" }, ...tools)),
    strip?.element,
    viewport,
    legend(server.node !== null),
  );

  return {
    element,
    /** @param {View} next */
    look(next) {
      view = next;
      mark();
      void render();
    },
    /** @param {Update} update */
    update(update) {
      const { bottleneck, state, rate_in: reading } = update.pipeline;
      const pace = reading > 0 ? "It keeps up with its input." : "It is waiting for input.";
      setText(named, bottleneck ? `The bottleneck is ${bottleneck}.` : "");
      setText(calm, state === "running" && !bottleneck ? pace : "");
      named.hidden = !bottleneck;
      latest = update;
      void render();
    },
    flash: (/** @type {string} */ operator) => picture?.flash(operator),
  };
}
