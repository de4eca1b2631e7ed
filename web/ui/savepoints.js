// A pipeline's savepoints. They are asked for again and again, because the command line takes and deletes them too.

import { call, pipelinePath } from "./api.js";
import { button, field, fill, h, messageOf, note, repeat } from "./dom.js";
import { ask, toast } from "./feedback.js";
import { bytes, dateAndClock, linkTo } from "./format.js";
import { VERBATIM } from "./options.js";

/** @typedef {import("./types.js").Savepoint} Savepoint */

const REFRESH_INTERVAL = 2000;

const RESTORE_WARNING =
  "The pipeline must not be running. Its next start goes on from there: output files are cut back, and other " +
  "outputs get the later rows again.";

/** @param {import("./types.js").Scope} scope */
export function savepoints({ name, server, signal }) {
  const body = h("div");
  /** @param {string} method @param {string[]} path @param {string} done @param {unknown} [content] */
  const change = async (method, path, done, content) => {
    await call(method, pipelinePath(name, "savepoints", ...path), { body: content });
    toast(done);
    await load();
  };
  /** @param {Savepoint} savepoint */
  const item = ({ name: label, at, bytes: size, damage }) => {
    const restore = () =>
      ask(`Go back to ${label}?`, [note(RESTORE_WARNING)], "Go back", () =>
        change("POST", [label, "restore"], `The next start goes on from ${label}.`),
      );
    const remove = () =>
      ask(`Delete ${label}?`, [note("This cannot be undone.")], "Delete", () =>
        change("DELETE", [label], `${label} is deleted.`),
      );
    const actions = h(
      "div",
      { class: "actions" },
      server.has_apps && h("a", { class: "button", href: linkTo(name, { savepoint: label }, "copy") }, "Copy"),
      button("Go back…", restore, { "data-key": `restore ${label}` }),
      button("Delete…", remove, { "data-key": `delete ${label}` }),
    );
    const about = h("div", {}, h("b", {}, label), note(damage ?? `${dateAndClock(at)} · ${bytes(size)}`));
    return h("li", {}, about, server.may_change && actions);
  };

  let shown = "";
  const load = async () => {
    /** @type {Savepoint[] | string} */
    const answer = await call("GET", pipelinePath(name, "savepoints"), { signal }).catch(messageOf);
    if (shown === JSON.stringify(answer)) return;
    shown = JSON.stringify(answer);
    if (typeof answer === "string") fill(body, note(answer));
    else if (answer.length) fill(body, h("ul", { class: "entries" }, ...answer.map(item)));
    else fill(body, note("There are none. A savepoint keeps the state as it is now, to go back to later."));
  };
  const take = () => {
    const label = h("input", { ...VERBATIM, required: true, maxlength: 100, placeholder: "before-upgrade" });
    ask("Take a savepoint", [field("Name", label)], "Take it", () =>
      change("POST", [], "The savepoint is taken.", { name: label.value.trim() }),
    );
  };
  void repeat(REFRESH_INTERVAL, signal, load);
  return h(
    "section",
    { class: "card", id: "savepoints" },
    h("div", { class: "inline" }, h("h2", {}, "Savepoints"), server.may_change && button("Take one…", take)),
    body,
  );
}
