// A pipeline's checkpoints, savepoints and restarts: the tab Recovery.

import { call, pipelinePath } from "./api.js";
import { chart } from "./charts.js";
import { fill, h, note, prose, table } from "./dom.js";
import { bytes, clock, count, duration } from "./format.js";
import { savepoints } from "./savepoints.js";

/** @typedef {import("./types.js").Checkpoint} Checkpoint */

/** @param {import("./types.js").Scope} scope @returns {import("./types.js").Panel} */
export function recoveryPanel(scope) {
  const { name, signal } = scope;
  const [checkpoints, restarts] = [h("div"), h("div")];
  const charts = [
    chart("Time taken", duration, { latest: (/** @type {Checkpoint} */ { took }) => took }, 1e-3),
    chart("Size", bytes, { latest: (/** @type {Checkpoint} */ checkpoint) => checkpoint.bytes }, 1000),
  ];
  /** @param {Checkpoint[]} all */
  const showCheckpoints = (all) => {
    charts.forEach((chart) => chart.show(all.toReversed()));
    const rows = all.slice(0, 10).map((one) => [count(one.id), clock(one.at), duration(one.took), bytes(one.bytes)]);
    fill(
      checkpoints,
      rows.length
        ? table(["Number", "Written", ">Took", ">Size"], rows)
        : note("None has been written since the pipeline or the server last started."),
    );
  };
  /** @param {import("./types.js").Restart[]} all */
  const showRestarts = (all) => {
    const rows = all.map((one) => [
      clock(one.at),
      one.operator ?? "A failover",
      one.rolled_back ? "Rolled back" : "Reconnected",
      h("span", {}, ...prose(one.cause)),
    ]);
    fill(
      restarts,
      rows.length
        ? table(["When", "Operator", "What followed", "Cause"], rows)
        : note("There have been none in this run."),
    );
  };
  let seen = "";
  return {
    element: h(
      "div",
      { class: "halves" },
      h(
        "section",
        { class: "card" },
        h("h2", {}, "Checkpoints"),
        h("div", { class: "halves" }, ...charts.map(({ element }) => element)),
        checkpoints,
      ),
      h(
        "div",
        { class: "stack" },
        savepoints(scope),
        h("section", { class: "card blocks", id: "restarts" }, h("h2", {}, "Restarts"), restarts),
      ),
    ),
    update({ pipeline }) {
      if (seen === (seen = [pipeline.started, pipeline.checkpoint, pipeline.restarts].join())) return;
      call("GET", pipelinePath(name, "checkpoints"), { signal }).then(showCheckpoints, () => (seen = ""));
      call("GET", pipelinePath(name, "restarts"), { signal }).then(showRestarts, () => (seen = ""));
    },
  };
}
