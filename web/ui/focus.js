// Keeps the keyboard's place when the element that has the focus is replaced, removed or hidden.
//
// A browser then moves the focus to the body, from where the user must find their way back. Instead it goes to the
// element's successor, which has the same `data-key` or `href`, or else to the nearest part of the page that remains.

/** @param {Element} element */
const isShown = (element) => element.isConnected && element.checkVisibility();

/** @param {HTMLElement} element @param {HTMLElement} within */
function successorOf(element, within) {
  const key = ["data-key", "href"].find((name) => element.hasAttribute(name));
  if (!key) return undefined;
  const selector = `${element.localName}[${key}="${CSS.escape(element.getAttribute(key) ?? "")}"]`;
  return [...within.querySelectorAll(selector)].find(isShown);
}

/** @param {HTMLElement} page It takes the focus if nothing nearer remains. */
export function keepFocus(page) {
  /** The element that last had the focus, and then its ancestors. @type {HTMLElement[]} */
  let trail = [];
  addEventListener("focusin", (event) => {
    const path = event.composedPath().filter((target) => target instanceof HTMLElement);
    // When a dialog closes, the place to go back to is the one that opened it.
    if (!path.some((part) => part instanceof HTMLDialogElement)) trail = path;
  });
  // A click on nothing gives the focus up on purpose.
  addEventListener("pointerdown", () => {
    if (!document.querySelector("dialog[open]")) trail = [];
  });

  const restore = () => {
    if (document.querySelector("dialog[open]")) return;
    const [element] = trail;
    const active = document.activeElement;
    const isLost = !active || active === document.body || !isShown(active);
    // The body is also the active element while the user is in the browser's own controls.
    if (!element || !isLost || (isShown(element) && !document.hasFocus())) return;

    const remaining = trail.find((part) => page.contains(part) && isShown(part)) ?? page;
    const next = isShown(element) ? element : (successorOf(element, remaining) ?? remaining);
    if (!(next instanceof HTMLElement)) return;
    if (next.tabIndex < 0) next.tabIndex = -1;
    next.focus({ preventScroll: true });
  };
  new MutationObserver(restore).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}
