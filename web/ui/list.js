// The list of pipelines.

import { follow } from "./api.js";
import { empty, fill, h, setProse, table } from "./dom.js";
import { badge, count, isLive, linkTo, percent, rate } from "./format.js";

/** @typedef {import("./types.js").Pipeline} Pipeline */

/** @type {[string, (pipeline: Pipeline) => string][]} */
const COLUMNS = [
  ["App", (pipeline) => pipeline.app ?? "embedded"],
  [">Reading", (pipeline) => (isLive(pipeline.state) ? rate(pipeline.rate_in) : "–")],
  [">In", (pipeline) => count(pipeline.records_in)],
  [">Out", (pipeline) => count(pipeline.records_out)],
  [">Dead letters", (pipeline) => count(pipeline.late + pipeline.dead)],
  [">Restarts", (pipeline) => count(pipeline.restarts)],
  ["Note", note],
];

/** @param {Pipeline} pipeline */
function note({ error, bottleneck, progress, state, waiting_for: waiting }) {
  const read = isLive(state) && progress !== null && `${percent(progress)} read`;
  return error ?? waiting ?? [read, bottleneck && `held back by ${bottleneck}`].filter(Boolean).join(", ");
}

/** @param {string} name */
function row(name) {
  const [state, cells] = [badge(), COLUMNS.map(() => h("span"))];
  /** @param {Pipeline} pipeline */
  const show = (pipeline) => {
    state.show(pipeline.state);
    COLUMNS.forEach(([, text], column) => setProse(cells[column], text(pipeline)));
  };
  return { cells: [h("a", { href: linkTo(name) }, name), state.element, ...cells], show };
}

/** @param {HTMLElement} page @param {import("./types.js").Server} server @param {AbortSignal} signal */
export function listPage(page, server, signal) {
  const mayStart = server.may_change && server.has_apps;
  const start = () => mayStart && h("a", { class: "button primary", href: "#/new" }, "New pipeline");
  const body = h("div", { class: "card flush blocks", id: "pipelines" });
  fill(page, h("div", { class: "heading" }, h("h1", {}, "Pipelines"), h("div", { class: "actions" }, start())), body);

  /** @type {ReturnType<typeof row>[]} */
  let rows = [];
  /** @type {string | undefined} */
  let names;
  void follow({}, signal, (_, /** @type {Pipeline[]} */ pipelines) => {
    if (names !== (names = pipelines.map(({ name }) => name).join("/"))) {
      rows = pipelines.map(({ name }) => row(name));
      const hint = h("p", {}, "Start one here, or from a job file with ", h("code", {}, "tejo submit JOB.toml"), ".");
      const headings = ["Name", "State", ...COLUMNS.map(([heading]) => heading)];
      fill(
        body,
        rows.length
          ? table(
              headings,
              rows.map(({ cells }) => cells),
            )
          : empty("No pipelines yet", mayStart && hint, start()),
      );
    }
    pipelines.forEach((pipeline, at) => rows[at].show(pipeline));
  });
}
