// A pipeline's log, which follows new lines as they are written.

import { call, pipelinePath } from "./api.js";
import { field, h, messageOf, prose, repeat, setProse } from "./dom.js";
import { toast, toastError } from "./feedback.js";
import { clock, dateAndClock, linkTo } from "./format.js";

/** @typedef {import("./types.js").LogLine} LogLine */

const LEVELS = ["error", "warn", "info", "debug", "trace"];

/** As many lines as the server keeps. */
const KEPT = 1000;
const POLL_INTERVAL = 1000;

/** The log follows new lines while it is scrolled to within this many pixels of its end. */
const NEAR_END = 24;

/** @param {LogLine} line */
function item({ at, level, message, actor, node }) {
  const isOfToday = new Date(at).toDateString() === new Date().toDateString();
  const origin = [actor, node && `on ${node}`].filter(Boolean).join(" ");
  return h(
    "li",
    { "data-level": level },
    h("time", {}, isOfToday ? clock(at) : dateAndClock(at)),
    h("b", {}, level),
    h("span", {}, !!origin && h("span", { class: "dim" }, `${origin}: `), ...prose(message)),
  );
}

/** The control of what the server logs at all. It stays hidden if its program decides that. @param {AbortSignal} signal */
function serverLevel(signal) {
  const select = h("select", { id: "server-level" }, ...LEVELS.map((level) => h("option", {}, level)));
  const element = field("Server's log level", select);
  element.hidden = true;
  const load = () =>
    call("GET", "log-level", { signal }).then(
      ({ level }) => {
        select.value = level;
        element.hidden = false;
      },
      () => (element.hidden = true),
    );
  select.addEventListener("change", async () => {
    try {
      const { level } = await call("PUT", "log-level", { body: { level: select.value } });
      toast(`The server now logs down to ${level}, for all pipelines.`);
    } catch (error) {
      toastError(error);
      await load();
    }
  });
  void load();
  return element;
}

/**
 * @param {import("./types.js").Scope} scope
 * @param {URLSearchParams} address Its `level` is the least grave one that is shown.
 * @returns {import("./types.js").Panel}
 */
export function logPanel({ name, server, signal }, address) {
  const level = LEVELS.find((level) => level === address.get("level"));
  /** @type {HTMLSelectElement} */
  const filter = h(
    "select",
    {
      id: "level",
      "data-key": "level of the log",
      change: () => (location.hash = linkTo(name, { ...Object.fromEntries(address), level: filter.value })),
    },
    h("option", { value: "" }, "All lines"),
    ...LEVELS.slice(0, -1).map((one) =>
      h("option", { value: one, selected: one === level }, one === "error" ? one : `${one} and up`),
    ),
  );
  const lines = h("ol", { class: "log", id: "log", tabindex: 0, "aria-label": "The log, oldest line first" });
  const status = h("p", { class: "dim" });

  let isFollowing = true;
  lines.addEventListener("scroll", () => {
    isFollowing = lines.scrollHeight - lines.scrollTop - lines.clientHeight < NEAR_END;
  });
  const follow = () => {
    if (isFollowing) lines.scrollTop = lines.scrollHeight;
  };

  /** The id of the last line that was read. @type {number | undefined} */
  let after;
  const poll = async () => {
    const query = {
      count: String(KEPT),
      ...(level && { level }),
      ...(after !== undefined && { after: String(after) }),
    };
    /** @type {{ lines: LogLine[], after: number, missed: boolean }} */
    const answer = await call("GET", pipelinePath(name, "log"), { query, signal });
    after = answer.after;
    if (answer.missed) lines.append(h("li", { class: "dim" }, "Some lines are missing here."));
    lines.append(...answer.lines.map(item));
    [...lines.children].slice(0, -KEPT).forEach((old) => old.remove());
    follow();
    setProse(status, lines.children.length ? "" : "There are no such lines yet.");
  };
  void repeat(POLL_INTERVAL, signal, () => poll().catch((error) => setProse(status, messageOf(error))));

  const tools = h("div", { class: "inline" }, field("Show", filter), server.may_change && serverLevel(signal));
  // The first lines may come before the panel is on the page, which it is by its first update.
  return { element: h("section", { class: "card" }, tools, lines, status), update: follow };
}
