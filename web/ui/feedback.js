// Tells the user what becomes of what they ask for: a button that works, a passing note, and dialogs.

import { button, fill, h, messageOf, prose, setUsable } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} text @param {"good" | "warn" | "bad"} kind */
export function toast(text, kind = "good") {
  const all = document.getElementById("toasts");
  const note = h("p", { class: `notice ${kind}` }, ...prose(text));
  all?.replaceChildren(...[...all.children].slice(-2), note);
  setTimeout(() => note.remove(), kind === "good" ? 4000 : 10000);
}

/** @param {unknown} error */
export function toastError(error) {
  toast(messageOf(error), "bad");
}

/**
 * Runs a button's action, and shows on the button that it is under way. Until it ends, another press does nothing.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} action
 * @param {string} [label] What the button says meanwhile.
 */
export async function working(button, action, label) {
  if (button.ariaBusy) return;
  const usual = button.textContent;
  button.ariaBusy = "true";
  if (label) button.textContent = label;
  try {
    await action();
  } finally {
    button.ariaBusy = null;
    if (label) button.textContent = usual;
  }
}

/** Puts a notice in view and gives it the focus, so that it is read out. @param {HTMLElement} notice */
export function drawAttention(notice) {
  notice.tabIndex = -1;
  notice.focus({ preventScroll: true });
  notice.scrollIntoView({ block: "center" });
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
  const cancel = button("Cancel", () => dialog.close());
  const showRefusal = (/** @type {unknown} */ error) => {
    if (!dialog.open) return toastError(error);
    fill(problem, ...prose(messageOf(error)));
    problem.hidden = false;
    drawAttention(problem);
  };
  const act = async () => {
    // A request that has been sent cannot be taken back.
    setUsable(cancel, false);
    await action().then(() => dialog.close(), showRefusal);
    setUsable(cancel, true);
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    void working(confirm, act);
  };
  const buttons = h("div", { class: "actions" }, cancel, confirm);
  const form = h("form", { submit }, h("h2", {}, title), ...body, problem, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** A dialog is about the page that opened it, and goes with that page. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
