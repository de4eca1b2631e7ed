// Numbers and states as people read them.

import { h, setText } from "./dom.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const count = (number) => whole.format(number);

/** Such as "1 actor" and "2 actors". @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export const rate = (number) => `${short.format(number < 100 ? Math.round(number) : number)}/s`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {number} value @param {[number, string][]} units From the largest down. */
function scaled(value, units) {
  const [size, unit] = units.find(([size]) => value >= size) ?? units[units.length - 1];
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}

/** @param {number} size */
export const bytes = (size) =>
  scaled(size, [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
    [1, "B"],
  ]);

/** @param {number} time In seconds. */
export const duration = (time) =>
  scaled(time, [
    [31557600, "years"],
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
  ]);

/** @param {number} millis */
export const clock = (millis) => new Date(millis).toLocaleTimeString([], { hour12: false });

/** @param {number} millis */
export const dateAndClock = (millis) => new Date(millis).toLocaleString([], { hour12: false });

/** An event time, in UTC like the data. @param {number} millis */
export function instant(millis) {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? String(millis) : date.toISOString().replace("T", " ").replace("Z", " UTC");
}

/** Text stays as it is, and anything else is JSON. @param {unknown} record @param {number} [indent] */
export const recordText = (record, indent) =>
  typeof record === "string" ? record : JSON.stringify(record, null, indent);

/** @param {import("./types.js").State} state */
export const isLive = (state) => !["stopped", "finished", "failed"].includes(state);

/** Each state has a sign of its own as well as a colour. While the server is away, it is told in the past tense. */
export function badge() {
  const word = h("span");
  const element = h("span", { class: "badge" }, h("span", { class: "was" }, "was "), word);
  /** @param {import("./types.js").State} state @param {string} text */
  const show = (state, text = state) => {
    element.dataset.state = state;
    setText(word, text);
  };
  return { element, show };
}

/** @param {string} name @param {Record<string, string>} [query] @param {string} [subpage] */
export function linkTo(name, query = {}, subpage) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/pipelines/${encodeURIComponent(name)}${subpage ? `/${subpage}` : ""}${search && "?"}${search}`;
}
