// A pipeline's dead letters, and sending one in again.

import { call, pipelinePath } from "./api.js";
import { button, empty, field, fill, h, messageOf, note, prose, setText } from "./dom.js";
import { ask, toast, working } from "./feedback.js";
import { count, linkTo, recordText } from "./format.js";

/** @typedef {import("./types.js").Letter} Letter */

/** So much of a record is shown in the list. */
const SHOWN = 2000;

/** What to say below a letter's editor. @param {Letter["format"]} format */
function editingHelp(format) {
  if (!format) return "Correct it first, as JSON that the source can read.";
  if (!format.columns.length) return `Correct it first, as ${format.name === "csv" ? "one row of CSV" : format.name}.`;
  return `Correct it first, as one row of CSV with the columns \`${format.columns.join(format.delimiter ?? ",")}\``;
}

/** @param {string} text */
function checkedJson(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`That is not JSON yet: ${messageOf(error)}`, { cause: error });
  }
  // It is sent as text, so that long numbers keep their digits.
  return text;
}

/**
 * Asks for a correction and sends it. A record that is set aside again is a new letter, and the dialog goes on with that.
 * @param {string} name
 * @param {Letter} first
 * @param {string[]} sources
 * @param {() => void} sent
 */
function askToResend(name, first, sources, sent) {
  const { position } = first;
  const text = h("textarea", { required: true, spellcheck: "false" });
  const editor = h("div", { class: "contents" });
  const source = h("select", {}, ...sources.map((id) => h("option", { selected: id === position?.source }, id)));
  let letter = first;
  const showLetter = () => {
    text.rows = letter.format ? 3 : 8;
    text.value = recordText(letter.record, 2);
    fill(editor, field("Record", text, editingHelp(letter.format)));
  };
  showLetter();
  ask("Send it in again", [editor, field("Source", source)], "Send", async () => {
    const body = {
      source: source.value,
      ...(letter.format ? { text: text.value } : { record: checkedJson(text.value) }),
    };
    /** @type {{ dead_again: Letter | null }} */
    const { dead_again: next } = await call("POST", pipelinePath(name, "dead-letters", String(letter.id), "retry"), {
      body,
    });
    sent();
    if (!next) return toast("The record has gone in.");
    // A row of CSV that now decodes and is then late has become a record, which is edited as JSON.
    const changesForm = !next.format !== !letter.format;
    letter = next;
    if (changesForm) showLetter();
    throw new Error(`It was set aside again, at \`${next.operator}\`: ${next.reason}`);
  });
}

/**
 * @param {import("./types.js").Scope} scope
 * @param {URLSearchParams} address Its `operator` says whose letters to show.
 * @returns {import("./types.js").Panel}
 */
export function lettersPanel({ name, server, signal }, address) {
  const operator = address.get("operator") ?? "";
  const list = h("ol", { class: "letters" });
  const remark = h("div", { class: "contents" });
  /** @type {HTMLSelectElement} */
  const filter = h("select", {
    "data-key": "operator of letters",
    change: () => (location.hash = linkTo(name, { ...Object.fromEntries(address), operator: filter.value })),
  });
  /** @type {HTMLButtonElement} */
  const fresh = button("Refresh", () => working(fresh, () => load(null)));
  /** @type {HTMLButtonElement} */
  const older = button("Show older ones", () => working(older, () => load(oldest)), { id: "older", hidden: true });
  /** @type {import("./types.js").Update | undefined} */
  let latest;
  /** The `before` of the next page. @type {number | null} */
  let oldest = null;
  /** Aborts the load under way, whose letters would not fit below those of a later one. */
  let loading = new AbortController();
  /** How many there were when the list was loaded. */
  let known = 0;
  const total = () => latest?.pipeline.totals.dead_letters ?? 0;

  /** @param {Letter} letter */
  const item = (letter) => {
    const { position } = letter;
    const record = recordText(letter.record);
    const sent = h("span", { class: "tag" }, "Sent in again");
    const send = () => {
      const sources = (latest?.graph.operators ?? []).filter(({ kind }) => kind === "source").map(({ id }) => id);
      if (["stopped", "failed"].includes(latest?.pipeline.state ?? "")) {
        toast("Start the pipeline first. It takes records only while it runs.", "warn");
      } else askToResend(name, letter, sources, () => again.replaceWith(sent));
    };
    /** @type {HTMLElement} */
    const again = button("Send in again…", send, { "data-key": `letter ${letter.id}` });
    const origin = position && `, from line ${position.line} of ${position.file}`;
    const head = h(
      "div",
      { class: "inline" },
      h("div", {}, h("p", {}, ...prose(letter.reason)), h("p", { class: "dim" }, `At ${letter.operator}`, origin)),
      letter.resent ? sent : server.may_change && again,
    );
    return h("li", {}, head, h("pre", { tabindex: 0 }, record.length > SHOWN ? `${record.slice(0, SHOWN)}…` : record));
  };
  /** @param {number | null} before Null for the newest, which replace the list. */
  const load = async (before) => {
    loading.abort();
    loading = new AbortController();
    const own = AbortSignal.any([signal, loading.signal]);
    const query = { ...(operator && { operator }), ...(before !== null && { before: String(before) }) };
    try {
      if (before === null) known = total();
      /** @type {{ letters: Letter[], before: number | null }} */
      const page = await call("GET", pipelinePath(name, "dead-letters"), { query, signal: own });
      if (before === null) fill(list);
      list.append(...page.letters.map(item));
      oldest = page.before;
      older.hidden = oldest === null;
      const none = operator ? `No dead letters at ${operator}` : "No dead letters";
      const purpose = note("A record that cannot be decoded, is refused or comes late is set aside here.");
      fill(remark, oldest === null && !list.children.length && empty(none, purpose));
    } catch (error) {
      if (!own.aborted) fill(remark, empty("They cannot be shown", note(messageOf(error))));
    }
  };
  const tools = h("div", { class: "inline" }, field("Operator", filter), fresh);
  return {
    element: h("section", { class: "card" }, tools, list, remark, older),
    update(update) {
      const isFirst = !latest;
      latest = update;
      if (isFirst) {
        const options = update.graph.operators.map(({ id }) => h("option", { selected: id === operator }, id));
        fill(filter, h("option", { value: "" }, "All"), ...options);
        void load(null);
      }
      setText(fresh, total() > known ? `Show ${count(total() - known)} new` : "Refresh");
    },
  };
}
