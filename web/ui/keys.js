// Looks into the state of an operator that exposes it.

import { call, pipelinePath } from "./api.js";
import { field, fill, h, messageOf, note } from "./dom.js";
import { working } from "./feedback.js";
import { recordText } from "./format.js";
import { VERBATIM } from "./options.js";

/** @param {import("./types.js").Scope} scope @param {string} operator */
export function keyLookup({ name, signal }, operator) {
  const input = h("input", { ...VERBATIM, required: true, pattern: ".*\\S.*" });
  const confirm = h("button", {}, "Look up");
  const answer = h("div", { id: "state", "aria-live": "polite" });

  /** @param {string} key */
  const lookUp = async (key) => {
    try {
      const state = await call("GET", pipelinePath(name, "state", operator, key), { signal });
      fill(answer, h("pre", { tabindex: 0 }, recordText(state, 2)));
    } catch (error) {
      fill(answer, note(messageOf(error)));
    }
    answer.scrollIntoView({ block: "nearest" });
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    void working(confirm, () => lookUp(input.value.trim()));
  };
  const asking = h("div", { class: "inline" }, field("Look up a key in its state", input), confirm);
  return h("form", { submit, id: "lookup" }, asking, answer);
}
