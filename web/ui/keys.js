// Looks into the state of an operator that exposes it.

import { call, pipelinePath } from "./api.js";
import { button, field, fill, h, messageOf, note } from "./dom.js";
import { working } from "./feedback.js";
import { recordText } from "./format.js";
import { VERBATIM } from "./options.js";

/** So much of a key is shown in the list. */
const SHOWN = 100;

/**
 * The operator's keys, a page at a time. They are listed only when asked for, because that costs the operator time.
 * @param {import("./types.js").Scope} scope
 * @param {string} operator
 * @param {(key: string) => unknown} choose
 */
function keyList({ name, signal }, operator, choose) {
  const list = h("div", { class: "key-list", id: "keys", role: "group", "aria-label": "Its keys" });
  /** Where the next page begins, or null for the first. @type {string | null} */
  let after = null;

  /** @param {{ key: string, cut: boolean }} listed */
  const item = ({ key, cut }) => {
    const label = key.length > SHOWN ? `${key.slice(0, SHOWN)}…` : key;
    // An address cannot hold these, or only a part of the key is known.
    const isReachable = !cut && !["", ".", ".."].includes(key);
    return isReachable ? button(label, () => choose(key)) : h("code", {}, JSON.stringify(label));
  };
  const load = async () => {
    try {
      const query = after === null ? undefined : { after };
      /** @type {{ keys: { key: string, cut: boolean }[], after: string | null }} */
      const page = await call("GET", pipelinePath(name, "state", operator), { query, signal });
      if (after === null) fill(list);
      list.append(...page.keys.map(item));
      after = page.after;
      if (after === null && !list.children.length) fill(list, note("It has no keys."));
    } catch (error) {
      after = null;
      fill(list, note(messageOf(error)));
    }
    more.textContent = after === null ? "List the keys again" : "List more keys";
  };
  /** @type {HTMLButtonElement} */
  const more = button("List its keys", () => working(more, load), { id: "list-keys" });
  return [list, more];
}

/** @param {import("./types.js").Scope} scope @param {string} operator */
export function keyLookup(scope, operator) {
  const { name, signal } = scope;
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
  // A listed key is looked up as it is, with any spaces around it.
  const choose = (/** @type {string} */ key) => {
    input.value = key;
    return lookUp(key);
  };
  const asking = h("div", { class: "inline" }, field("Look up a key in its state", input), confirm);
  return h("form", { submit, id: "lookup" }, asking, answer, ...keyList(scope, operator, choose));
}
