// The top of a pipeline's page: its name and state, what is wrong with it, and its controls.
//
// Each control keeps its place in every state, so that the second click of a double click meets the same one.

import { call, pipelinePath } from "./api.js";
import { button, field, h, setProse, setText, setUsable } from "./dom.js";
import { ask, toastError, working } from "./feedback.js";
import { badge, isLive, linkTo, toneOf } from "./format.js";

/** @typedef {import("./types.js").Pipeline} Pipeline */
/** @typedef {import("./types.js").Scope} Scope */

/** @param {Pipeline} pipeline */
function askToRescale({ name, state, parallelism }) {
  const input = h("input", { type: "number", min: 1, required: true, value: parallelism });
  const isRunning = isLive(state);
  const help = isRunning
    ? "It stops at a checkpoint and goes on from there, with nothing lost or repeated."
    : "It goes on from its latest checkpoint.";
  const path = pipelinePath(name, isRunning ? "rescale" : "start");
  const action = () => call("POST", path, { body: { parallelism: input.valueAsNumber } });
  ask(`Rescale ${name}`, [field("Actors for each operator", input, help)], isRunning ? "Rescale" : "Start", action);
}

/** @param {Scope} scope */
function askToDelete({ name, signal }) {
  const warning = h("p", {}, "Its checkpoints, savepoints and dead letters go with it. Its output stays.");
  ask(`Delete ${name}?`, [warning], "Delete", async () => {
    await call("DELETE", pipelinePath(name));
    if (!signal.aborted) location.hash = "#/";
  });
}

/** @param {Scope} scope */
function controls(scope) {
  /** @type {Pipeline | undefined} */
  let latest;
  /** @param {"stop" | "start"} verb @param {string} label @param {string} meanwhile */
  const command = (verb, label, meanwhile) => {
    const send = () => call("POST", pipelinePath(scope.name, verb), { body: {} }).then(show, toastError);
    /** @type {HTMLButtonElement} */
    const element = button(label, () => working(element, send, meanwhile), { id: verb });
    return element;
  };
  const edit = h("a", { class: "button", id: "edit", href: linkTo(scope.name, {}, "edit") }, "Edit");
  const copy = h("a", { class: "button", id: "copy", href: linkTo(scope.name, {}, "copy") }, "Copy");
  const rescale = button("Rescale…", () => latest && askToRescale(latest), { id: "rescale" });
  const remove = button("Delete…", () => askToDelete(scope), { id: "delete" });
  const stop = command("stop", "Stop", "Stopping…");
  const start = command("start", "Start", "Starting…");

  /** @param {Pipeline} pipeline */
  const show = (pipeline) => {
    latest = pipeline;
    const isRunning = isLive(pipeline.state);
    const mayGoOn = pipeline.state !== "finished";
    // The server cannot start the pipeline of an embedding program.
    for (const control of [edit, copy, rescale, start]) control.hidden = pipeline.app === null;
    setUsable(rescale, mayGoOn);
    setUsable(remove, !isRunning);
    setUsable(stop, isRunning);
    setUsable(start, !isRunning && mayGoOn);
    start.classList.toggle("primary", !isRunning && mayGoOn);
  };
  return { element: h("div", { class: "actions controls" }, edit, copy, rescale, remove, stop, start), show };
}

/** What is wrong with a pipeline, if anything is. @param {Pipeline} pipeline */
function troubleOf({ error, waiting, checkpoint_held_by: holder }) {
  if (error) return error;
  // That it is merely quiet is no trouble, and is said above the graph.
  if (waiting && waiting.severity !== "quiet") return waiting.message;
  return holder ? `The checkpoint under way is slow. It is waiting for \`${holder}\`.` : "";
}

/** @param {Scope} scope */
export function heading(scope) {
  const state = badge();
  const about = h("span", { class: "dim" });
  const trouble = h("p", { id: "trouble", hidden: true });
  const actions = scope.server.may_change ? controls(scope) : undefined;

  /** @param {Pipeline} pipeline */
  const show = (pipeline) => {
    state.show(pipeline.state);
    actions?.show(pipeline);
    const facts = [
      pipeline.app,
      pipeline.version && `version ${pipeline.version}`,
      pipeline.parallelism && `parallelism ${pipeline.parallelism}`,
    ];
    setText(about, facts.filter(Boolean).join(" · "));
    // The sentence of a wait counts seconds, so a screen reader would never finish with it.
    trouble.role = pipeline.error ? "alert" : null;
    setProse(trouble, troubleOf(pipeline));
    trouble.hidden = !trouble.textContent;
    trouble.className = `notice ${pipeline.error ? "bad" : toneOf(pipeline.waiting) || "warn"}`;
  };
  const title = h("div", { class: "heading" }, h("h1", {}, scope.name), state.element, about, actions?.element);
  return { elements: [title, trouble], show };
}
