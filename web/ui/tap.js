// The records that pass on a channel.

import { Problem, call, pipelinePath } from "./api.js";
import { button, h, messageOf, repeat, setProse, setText, sleep } from "./dom.js";
import { clock, recordText } from "./format.js";

/** @typedef {{ record: unknown, cut: boolean }} Tapped */

/** How many records stay on the page. */
const KEPT = 30;

/** Each request listens for this many milliseconds, or until it has `MOST` records. */
const LISTENING = 1000;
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

  const listen = async () => {
    const query = { from, to, count: String(MOST), wait_ms: String(LISTENING) };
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
  // A request that ran to its end is followed by the next at once, so that a slow stream is seen whole. One that was
  // filled early waits out its time.
  void repeat(0, signal, () => Promise.all([isPaused || listen().catch(explain), sleep(LISTENING)]));
  return [h("div", { class: "inline" }, status, pause), records];
}
