// Makes elements. Whatever is not a node becomes text, so nothing from a pipeline can become markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens for the event of that name, and `false` leaves an attribute out.
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const shown = children.filter((child) => child !== false && child != null);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/** Text that has not changed is left alone, so that it stays selected. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** The server's messages set names and values between backticks. @param {string} text @returns {Child[]} */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {string} label @param {() => unknown} click @param {Attributes} attributes */
export function button(label, click, attributes = {}) {
  return h("button", { type: "button", click, ...attributes }, label);
}

/** @param {string[]} headings Those that begin with `>` are of numbers. @param {Child[][]} rows */
export function table(headings, rows) {
  const kind = (/** @type {number} */ column) => ({ class: headings[column].startsWith(">") && "number" });
  const head = headings.map((text, column) => h("th", { scope: "col", ...kind(column) }, text.replace(/^>/, "")));
  const body = rows.map((row) => h("tr", {}, ...row.map((cell, column) => h("td", kind(column), cell))));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body)));
}

/** A list of names and values that can be updated in place. */
export function facts() {
  const element = h("dl", { class: "facts" });
  /** @param {[string, string | false][]} pairs */
  const show = (pairs) => {
    const texts = pairs.flatMap(([name, value]) => (value === false ? [] : [name, value]));
    if (element.children.length !== texts.length) fill(element, ...texts.map((_, at) => h(at % 2 ? "dd" : "dt")));
    texts.forEach((text, at) => setText(element.children[at], text));
  };
  return { element, show };
}

/** @param {string} title @param {Child[]} more */
export function empty(title, ...more) {
  return h("div", { class: "empty" }, h("h2", {}, title), ...more);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text @param {"good" | "warn" | "bad"} kind */
export function toast(text, kind = "good") {
  const [all, note] = [document.getElementById("toasts"), h("p", { class: `notice ${kind}` }, ...prose(text))];
  all?.replaceChildren(...[...all.children].slice(-2), note);
  setTimeout(() => note.remove(), kind === "good" ? 4000 : 10000);
}

/** Does something that the user asked for, and tells them if it fails. @param {() => Promise<unknown>} action */
export async function attempt(action) {
  await action().catch((error) => toast(messageOf(error), "bad"));
}

/**
 * Asks in a dialog, which stays open and shows the error while `action` fails.
 * @param {string} title
 * @param {Child[]} body
 * @param {string} verb
 * @param {() => Promise<unknown>} action
 */
export function ask(title, body, verb, action) {
  const problem = h("p", { class: "notice bad", role: "alert", hidden: true });
  const confirm = h("button", { class: "primary" }, verb);
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await action();
      dialog.close();
    } catch (error) {
      fill(problem, ...prose(messageOf(error)));
      [problem.hidden, confirm.disabled] = [false, false];
    }
  };
  const buttons = h(
    "div",
    { class: "actions" },
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const form = h("form", { submit }, h("h2", {}, title), ...body, problem, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} label @param {HTMLElement} control @param {string} [help] */
export function field(label, control, help) {
  return h("label", { class: "field" }, h("span", {}, label), control, help && h("small", {}, ...prose(help)));
}

/** @param {number} millis */
export function sleep(millis) {
  return new Promise((wake) => setTimeout(wake, millis));
}
