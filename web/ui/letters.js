// A pipeline's dead letters, and sending one in again.

import { call, pipelinePath } from "./api.js";
import { ask, button, empty, field, fill, h, messageOf, setText, toast } from "./dom.js";
import { count, isLive, linkTo, recordText } from "./format.js";

/** @typedef {import("./types.js").Letter} Letter */

/** So much of a record is shown in the list. */
const SHOWN = 2000;

/** @param {string} name @param {Letter} letter @param {string[]} sources @param {() => void} done */
function resend(name, { id, record, position }, sources, done) {
  const text = h("textarea", { rows: 8, required: true, spellcheck: "false" }, recordText(record, 2));
  const source = h("select", {}, ...sources.map((id) => h("option", { selected: id === position?.source }, id)));
  const help =
    "Correct it first, as JSON that the source can read. One that is still wrong or late is set aside again.";
  ask("Send it in again", [field("Record", text, help), field("Source", source)], "Send", async () => {
    try {
      JSON.parse(text.value);
    } catch (error) {
      throw new Error(`That is not JSON yet: ${messageOf(error)}`, { cause: error });
    }
    // As text, so that long numbers keep their digits.
    await call("POST", pipelinePath(name, "dead-letters", String(id), "resend"), {
      body: { record: text.value, source: source.value },
    });
    toast("The record has gone in.");
    done();
  });
}

/** @param {import("./types.js").Scope} scope @param {string} operator Whose to show, or nothing for all. @returns {import("./types.js").Panel} */
export function lettersPanel({ name, server, signal }, operator) {
  const [list, foot] = [h("ol", { class: "letters" }), h("div", { class: "actions" })];
  /** @type {HTMLSelectElement} */
  const filter = h("select", {
    change: () => (location.hash = linkTo(name, { tab: "letters", operator: filter.value })),
  });
  const fresh = button("Refresh", () => load());
  /** @type {import("./types.js").Update | undefined} */
  let latest;
  /** How many there were when the list was loaded. */
  let known = 0;
  const total = () => (latest ? latest.pipeline.dead + latest.pipeline.late : 0);

  /** @param {Letter} letter */
  const item = (letter) => {
    const [{ position }, record] = [letter, recordText(letter.record)];
    const sent = h("span", { class: "tag" }, "Sent in again");
    const send = () => {
      const sources = (latest?.graph.operators ?? []).filter(({ kind }) => kind === "source").map(({ id }) => id);
      if (latest && isLive(latest.pipeline.state)) resend(name, letter, sources, () => again.replaceWith(sent));
      else toast("Start the pipeline first. It takes records only while it runs.", "warn");
    };
    /** @type {HTMLElement} */
    const again = button("Send in again…", send);
    const origin = h(
      "p",
      { class: "dim" },
      `At ${letter.operator}`,
      position && `, from line ${position.line} of ${position.file}`,
    );
    const head = h(
      "div",
      { class: "inline" },
      h("div", {}, h("p", {}, letter.reason), origin),
      letter.resent ? sent : server.may_change && again,
    );
    return h("li", {}, head, h("pre", { tabindex: 0 }, record.length > SHOWN ? `${record.slice(0, SHOWN)}…` : record));
  };
  /** @param {number} [from] */
  const load = async (from) => {
    const query = { ...(operator && { operator }), ...(from && { before: String(from) }) };
    try {
      /** @type {{ letters: Letter[], before: number | null }} */
      const { letters, before } = await call("GET", pipelinePath(name, "dead-letters"), { query, signal });
      if (!from) fill(list);
      if (!from) known = total();
      list.append(...letters.map(item));
      const none = h("p", {}, "A record that cannot be decoded, is refused or comes late is set aside here.");
      fill(
        foot,
        before
          ? button("Show older ones", () => load(before))
          : !list.children.length && empty("No dead letters", none),
      );
    } catch (error) {
      fill(foot, empty("They cannot be shown", h("p", {}, messageOf(error))));
    }
  };
  return {
    element: h(
      "section",
      { class: "card" },
      h("div", { class: "inline" }, field("Operator", filter), fresh),
      list,
      foot,
    ),
    update(update) {
      const isFirst = !latest;
      latest = update;
      if (isFirst) {
        const options = update.graph.operators.map(({ id }) => h("option", { selected: id === operator }, id));
        fill(filter, h("option", { value: "" }, "All"), ...options);
        known = total();
        void load();
      }
      setText(fresh, total() > known ? `Show ${count(total() - known)} new` : "Refresh");
    },
  };
}
