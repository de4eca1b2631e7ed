// The records that pass on a channel.

import { Problem, call, pipelinePath } from "./api.js";
import { button, h, messageOf, repeat, setProse, setText } from "./dom.js";
import { clock, recordText } from "./format.js";

/** @typedef {{ record: unknown, cut: boolean }} Tapped */

/** How many records stay on the page. */
const KEPT = 30;

/** Each request takes at most `MOST` records. It waits this many milliseconds for them, and as long until the next. */
const WAIT = 500;
const MOST = 10;

/** @param {Tapped} tapped */
function item({ record, cut }) {
  const text = recordText(record) + (cut ? "…" : "");
  return h("li", {}, h("time", {}, clock(Date.now())), h("pre", { tabindex: 0 }, text));
}

/** @param {import("./types.js").Scope} scope @param {string} from @param {string} to */
export function tap({ name, signal }, from, to) {
  const records = h("ol", { class: "records", id: "records" });
  const status = h("p", { class: "dim" });
  let isPaused = false;
  /** @type {HTMLButtonElement} */
  const pause = button("Pause", () => {
    isPaused = !isPaused;
    setText(pause, isPaused ? "Resume" : "Pause");
  });

  // For a watcher with a name, the server also collects between two requests, so a slow stream is seen whole.
  const watcher = Math.random().toString(36).slice(2);
  const listen = async () => {
    const query = { from, to, watcher, count: String(MOST), wait_ms: String(WAIT) };
    /** @type {Tapped[]} */
    const caught = await call("GET", pipelinePath(name, "tap"), { query, signal });
    if (isPaused) return;
    records.prepend(...caught.reverse().map(item));
    [...records.children].slice(KEPT).forEach((old) => old.remove());
    if (caught.length === MOST) setProse(status, "A sample of its records, newest first.");
    else setProse(status, records.children.length ? "Its records, newest first." : "No records have passed yet.");
  };
  const explain = (/** @type {unknown} */ error) => {
    const isStopped = error instanceof Problem && error.status === 409;
    setProse(status, isStopped ? "Records pass only while the pipeline runs." : messageOf(error));
  };
  setProse(status, "Listening…");
  void repeat(WAIT, signal, async () => isPaused || listen().catch(explain));
  return [h("div", { class: "inline" }, status, pause), records];
}
