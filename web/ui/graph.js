// The panel of the live graph: the picture, its zoom, and a sentence on how the pipeline is doing.

import { call, pipelinePath } from "./api.js";
import { button, empty, fill, h, messageOf, note, place, setProse, setText } from "./dom.js";
import { draw } from "./drawing.js";
import { nodeStrip } from "./placement.js";

/** @typedef {import("./types.js").Update} Update */
/** @typedef {import("./types.js").View} View */

/** The space around the picture, in pixels, as the style sheet has it. */
const MARGIN = 28;

/** Unless the user zooms, the picture's scale is between these. A larger graph scrolls, so that it can be read. */
const READABLE_SCALE = 0.85;
const LARGEST_SCALE = 1.15;

/** The view does not move by itself for this many milliseconds after the user has moved it. */
const HANDS_OFF = 15000;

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

/**
 * How a pipeline is doing, and the operator that most needs a look, if one does.
 * @param {import("./types.js").Pipeline} pipeline
 * @returns {{ text: string, operator?: string }}
 */
function verdictOf({ state, waiting, bottleneck, rate_in: reading }) {
  if (waiting?.severity === "quiet") return { text: waiting.message };
  // The whole sentence is in the notice above the tabs.
  if (waiting?.operator) return { text: `It is held up at ${waiting.operator}.`, operator: waiting.operator };
  if (state === "restarting") return { text: "It is restarting from its latest checkpoint." };
  if (waiting || state !== "running") return { text: "" };
  if (bottleneck) return { text: `The bottleneck is ${bottleneck}.`, operator: bottleneck };
  // A rate of zero does not tell why: the input may be silent, or a node may just have been lost.
  return { text: reading > 0 ? "Nothing holds it back." : "No records are being read just now." };
}

/** The scrolling frame of the picture. @param {AbortSignal} signal */
function viewportOf(signal) {
  const stage = h("div", { class: "stage" });
  const label = "The graph of operators";
  const element = h("div", { class: "viewport", tabindex: 0, role: "group", "aria-label": label }, stage);
  /** @type {ReturnType<typeof draw> | undefined} */
  let picture;
  /** Set once the user has zoomed. @type {number | undefined} */
  let zoom;
  let scale = 1;
  /** The scale at which the whole picture is in view. */
  let fitting = 1;
  let movedAt = -Infinity;

  const resize = () => {
    if (!picture || !element.isConnected) return;
    const { left, width, height } = picture.arrange();
    fitting = Math.min((element.clientWidth - 2 * MARGIN) / width, (element.clientHeight - 2 * MARGIN) / height);
    scale = zoom ?? Math.min(Math.max(fitting, READABLE_SCALE), LARGEST_SCALE);
    picture.element.style.transform = `scale(${scale}) translateX(${-left}px)`;
    place(stage, { width: width * scale, height: height * scale });
  };
  const zoomTo = (/** @type {number} */ wanted) => {
    zoom = Math.min(Math.max(wanted, 0.15), 2);
    resize();
  };
  const observer = new ResizeObserver(resize);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  element.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && event.buttons === 1) element.scrollBy(-event.movementX, -event.movementY);
  });
  for (const event of ["wheel", "pointerdown", "keydown"]) {
    element.addEventListener(event, () => (movedAt = performance.now()), { passive: true });
  }

  return {
    element,
    stage,
    resize,
    tools: [
      button("−", () => zoomTo(scale / 1.25), { "aria-label": "Zoom out" }),
      button("+", () => zoomTo(scale * 1.25), { "aria-label": "Zoom in" }),
      button("Fit", () => zoomTo(fitting)),
    ],
    isInUse: () => performance.now() - movedAt < HANDS_OFF,
    /** @param {ReturnType<typeof draw>} next */
    show(next) {
      picture = next;
      fill(stage, next.element);
    },
    /** @param {string} reason */
    showNothing(reason) {
      picture = undefined;
      stage.removeAttribute("style");
      fill(stage, empty("There is no graph to show", note(reason)));
    },
    /** Brings a part that is out of view to the middle. It scrolls the graph alone, and not the page. @param {Element} part */
    reveal(part) {
      const box = part.getBoundingClientRect();
      const frame = element.getBoundingClientRect();
      /** @type {(before: number, after: number) => number} */
      const shift = (before, after) => (before < 0 || after > 0 ? (before + after) / 2 : 0);
      element.scrollBy(
        shift(box.left - frame.left, box.right - frame.right),
        shift(box.top - frame.top, box.bottom - frame.bottom),
      );
    },
  };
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
  /** The box that was last brought into view unasked. @type {HTMLElement | undefined} */
  let pointedOut;

  const strip = server.node === null ? undefined : nodeStrip(() => void render());
  const viewport = viewportOf(signal);

  const markChosen = () => {
    for (const part of viewport.stage.querySelectorAll("[data-id]")) {
      const isChosen = part.getAttribute("data-id") === view.select;
      part.classList.toggle("chosen", isChosen);
      if (part instanceof HTMLElement) part.setAttribute("aria-pressed", String(isChosen));
      if (isChosen && part instanceof HTMLElement) viewport.reveal(part);
    }
  };
  /** Scrolls to the operator that needs attention, unless the user is looking at something else. */
  const pointOut = (/** @type {Update} */ { pipeline }) => {
    const box = picture?.boxes.get(verdictOf(pipeline).operator ?? "")?.element;
    if (!box || box === pointedOut || view.select || viewport.isInUse()) return;
    pointedOut = box;
    viewport.reveal(box);
  };
  const showNumbers = (/** @type {Update} */ update) => {
    picture?.show(update, strip?.picked);
    viewport.resize();
    pointOut(update);
  };
  const render = async () => {
    if (!latest || !element.isConnected) return;
    const { graph } = latest;
    const { open } = view;
    strip?.show(graph);
    setText(opener, open.length ? "Close all" : "Open all");
    const operators = graph.operators.map(({ id, kind, parallelism }) => [id, kind, parallelism]);
    const edges = graph.edges.map(({ from, to, port, routing }) => [from, to, port, routing]);
    const wanted = JSON.stringify([operators, edges, open, graph.channels.length]);
    if (subject === wanted) return showNumbers(latest);

    subject = wanted;
    try {
      const layout = await call("GET", pipelinePath(name, "layout"), { query: { open: open.join() }, signal });
      if (subject !== wanted) return;
      picture = draw(graph, layout, open, go);
      viewport.show(picture);
      showNumbers(latest);
      markChosen();
    } catch (error) {
      subject = "";
      picture = undefined;
      viewport.showNothing(messageOf(error));
    }
  };
  const opener = button("Open all", () =>
    go({ open: view.open.length ? [] : (latest?.graph.operators ?? []).map(({ id }) => id) }),
  );
  const named = button("", () => latest && go({ select: verdictOf(latest.pipeline).operator ?? "" }), {
    class: "named",
    hidden: true,
  });
  const calm = h("span", { class: "dim" });
  const verdict = h("p", { id: "verdict" }, h("span", { role: "status" }, named), calm);
  const element = h(
    "section",
    { class: "card flush graph" },
    h("div", { class: "bar" }, verdict, h("div", { class: "actions" }, opener, ...viewport.tools)),
    strip?.element,
    viewport.element,
    legend(server.node !== null),
  );

  return {
    element,
    /** @param {View} next */
    look(next) {
      view = next;
      // The browser forgets how far an element was scrolled while another tab stands in its place.
      if (!element.isConnected) pointedOut = undefined;
      markChosen();
      void render();
    },
    /** @param {Update} update */
    update(update) {
      const { text, operator } = verdictOf(update.pipeline);
      setText(named, operator ? text : "");
      setProse(calm, operator ? "" : text);
      named.hidden = !operator;
      latest = update;
      void render();
    },
    flash: (/** @type {string} */ operator) => picture?.boxes.get(operator)?.flash(),
  };
}
