// A pipeline's checkpoints, savepoints and restarts.

import { call, pipelinePath } from "./api.js";
import { chart } from "./charts.js";
import { ask, button, field, fill, h, messageOf, table, toast } from "./dom.js";
import { bytes, clock, count, duration } from "./format.js";

/** @typedef {import("./types.js").Checkpoint} Checkpoint */

/** @param {string} text */
const note = (text) => h("p", { class: "dim" }, text);

/** @param {import("./types.js").Scope} scope */
function savepoints({ name, server, signal }) {
  const body = h("div");
  /** @param {string} method @param {string[]} path @param {string} done @param {unknown} [content] */
  const change = async (method, path, done, content) => {
    await call(method, pipelinePath(name, "savepoints", ...path), { body: content });
    toast(done);
    await load();
  };
  /** @param {import("./types.js").Savepoint} savepoint */
  const row = ({ name: label, at, bytes: size, damage }) => {
    const warning =
      "The pipeline must not be running. Its next start goes on from there: output files are cut back, and other outputs get the later rows again.";
    const restore = () =>
      ask(`Go back to ${label}?`, [note(warning)], "Go back", () =>
        change("POST", [label, "restore"], `The next start goes on from ${label}.`),
      );
    const remove = () =>
      ask(`Delete ${label}?`, [note("This cannot be undone.")], "Delete", () =>
        change("DELETE", [label], `${label} is deleted.`),
      );
    const actions =
      server.may_change && h("div", { class: "actions" }, button("Go back…", restore), button("Delete…", remove));
    return [label, damage ?? new Date(at).toLocaleString([], { hour12: false }), bytes(size), actions];
  };
  const load = async () => {
    /** @type {Node} */
    const shown = await call("GET", pipelinePath(name, "savepoints"), { signal }).then(
      (all) =>
        all.length
          ? table(["Name", "Taken", ">Size", ""], all.map(row))
          : note("There are none. A savepoint keeps the state as it is now, to go back to later."),
      (error) => note(messageOf(error)),
    );
    fill(body, shown);
  };
  const take = () => {
    const label = h("input", { required: true, maxlength: 100, placeholder: "before-upgrade" });
    ask("Take a savepoint", [field("Name", label)], "Take it", () =>
      change("POST", [], "The savepoint is taken.", { name: label.value.trim() }),
    );
  };
  void load();
  return h(
    "section",
    { class: "card", id: "savepoints" },
    h("div", { class: "inline" }, h("h2", {}, "Savepoints"), server.may_change && button("Take one…", take)),
    body,
  );
}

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
      one.cause,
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
        h("section", { class: "card", id: "restarts" }, h("h2", {}, "Restarts"), restarts),
      ),
    ),
    update({ pipeline }) {
      if (seen === (seen = [pipeline.started, pipeline.checkpoint, pipeline.restarts].join())) return;
      call("GET", pipelinePath(name, "checkpoints"), { signal }).then(showCheckpoints, () => (seen = ""));
      call("GET", pipelinePath(name, "restarts"), { signal }).then(showRestarts, () => (seen = ""));
    },
  };
}
