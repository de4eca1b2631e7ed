// Chooses the page from the address, and looks after the theme and the token.

import { Problem, call, showOffline, token } from "./api.js";
import { empty, field, fill, h, sleep } from "./dom.js";
import { formPage } from "./form.js";
import { listPage } from "./list.js";
import { nodesPage } from "./nodes.js";
import { pipelinePage } from "./pipeline.js";

const page = /** @type {HTMLElement} */ (document.getElementById("page"));

/** @type {{ path?: string, life: AbortController, change?: (query: URLSearchParams) => void }} */
let current = { life: new AbortController() };

function setUpTheme() {
  const [toggle, root] = [/** @type {HTMLElement} */ (document.getElementById("theme")), document.documentElement];
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
    toggle.textContent = root.dataset.theme === "dark" ? "Light theme" : "Dark theme";
  };
  toggle.addEventListener("click", () => {
    localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

function askForToken() {
  current.life.abort();
  current = { life: new AbortController() };
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    token.set(input.value.trim());
    void route();
  };
  const refused =
    token.get() && h("p", { class: "notice bad", role: "alert" }, "The server did not accept that token.");
  const help = "Whoever started the server has it. It is kept until this tab is closed.";
  const form = [
    h("h1", {}, "Sign in"),
    refused,
    field("Token", input, help),
    h("button", { class: "primary" }, "Sign in"),
  ];
  fill(page, h("form", { class: "card narrow", submit }, ...form));
  showOffline(false);
  input.focus();
}

/** @param {AbortSignal} signal @returns {Promise<import("./types.js").Server | undefined>} */
async function meetServer(signal) {
  while (!signal.aborted) {
    try {
      return await call("GET", "server", { signal });
    } catch (error) {
      if (error instanceof Problem && !signal.aborted) showOffline(true);
      await sleep(1000);
    }
  }
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

async function route() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  if (path === current.path && current.change) return current.change(new URLSearchParams(search));
  current.life.abort();
  const own = (current = { path, life: new AbortController() });
  const server = await meetServer(own.life.signal);
  if (!server || own.life.signal.aborted) return;
  showOffline(false);
  document.getElementById("access")?.toggleAttribute("hidden", server.may_change);
  document.getElementById("to-nodes")?.toggleAttribute("hidden", server.node === null);
  document.body.classList.toggle("signed-in", token.get() !== null);

  const [{ signal }, query] = [own.life, new URLSearchParams(search)];
  const name = /^pipelines\/([^/]+)$/.exec(path)?.[1];
  document.title = `${name ? decoded(name) : path === "new" ? "New pipeline" : path === "nodes" ? "Nodes" : "Pipelines"} · Tejo`;
  if (name) current.change = pipelinePage(page, { name: decoded(name), server, signal }, query);
  else if (path === "new") await formPage(page, server, signal, query);
  else if (path === "nodes") nodesPage(page, server, signal);
  else if (path === "") listPage(page, server, signal);
  else fill(page, empty("There is no such page", h("a", { href: "#/" }, "See all pipelines")));
  page.focus({ preventScroll: true });
}

setUpTheme();
addEventListener("hashchange", route);
addEventListener("unauthorized", askForToken);
void route();
