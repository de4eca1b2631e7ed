// The form that starts a pipeline, made from the schema of its app's parameters.

import { Problem, call } from "./api.js";
import { empty, field, fill, h, messageOf, prose } from "./dom.js";
import { linkTo } from "./format.js";
import { EXAMPLES, VERBATIM, optionsDisclosure } from "./options.js";

/** @typedef {import("./types.js").ConnectorCatalogue} ConnectorCatalogue */
/** @typedef {import("./types.js").Schema} Schema */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/** A schema and those that it consists of. @param {Schema} schema @returns {Schema[]} */
const parts = (schema) => [schema, ...[...(schema.anyOf ?? []), ...(schema.oneOf ?? [])].flatMap(parts)];

/**
 * A parameter's field. The server takes any value as text, as the command line does.
 * @param {string} name
 * @param {Schema} schema
 * @param {boolean} required
 * @param {ConnectorCatalogue | null} catalogue Without it, an endpoint has only its text.
 */
function parameter(name, schema, required, catalogue) {
  const all = parts(schema);
  const is = (/** @type {string} */ type) => all.some((part) => [part.type].flat().includes(type));
  const choices = all.flatMap((part) => part.enum ?? [part.const]).filter((choice) => typeof choice === "string");
  const [, help = "", stated] = /^(.*?)\.?(?: \[default: (.*)\]\.?)?$/s.exec(schema.description ?? "") ?? [];
  const fallback = stated ?? (["string", "number"].includes(typeof schema.default) ? String(schema.default) : "");
  const format = all.find((part) => part.format)?.format ?? "";

  const common = { name: `params.${name}`, required: required && !is("boolean") };
  const options = choices.map((choice) => h("option", {}, choice));
  const control = choices.length
    ? h("select", common, h("option", { value: "" }, fallback ? `Default: ${fallback}` : ""), ...options)
    : is("boolean")
      ? h("input", { ...common, type: "checkbox", value: "true", checked: schema.default === true })
      : h("input", { ...common, ...VERBATIM, placeholder: fallback || EXAMPLES[format] });
  const label = name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
  const labelled = field(common.required ? `${label} (required)` : label, control, help && `${help}.`);

  const hasOptions = format === "endpoint" && catalogue && control instanceof HTMLInputElement;
  return hasOptions ? h("div", {}, labelled, optionsDisclosure(control, label, catalogue)) : labelled;
}

/** @param {HTMLFormElement} form */
function jobOf(form) {
  const controls = /** @type {Control[]} */ ([...form.querySelectorAll("input[name], select[name]")]);
  const valueOf = (/** @type {Control} */ control) =>
    control instanceof HTMLInputElement && control.type === "checkbox"
      ? control.checked !== control.defaultChecked && String(control.checked)
      : control.value.trim();
  const given = controls.flatMap((control) => (valueOf(control) ? [[control.name, valueOf(control)]] : []));
  const { name, app, parallelism } = Object.fromEntries(given);
  const params = given.flatMap(([name, value]) =>
    String(name).startsWith("params.") ? [[String(name).slice(7), value]] : [],
  );
  return { name, app, parallelism: parallelism && Number(parallelism), params: Object.fromEntries(params) };
}

/** Shows a refusal at its field, or else above the button. @param {HTMLFormElement} form @param {unknown} error */
function showRefusal(form, error) {
  const place = error instanceof Problem && error.field;
  const control = place && form.elements.namedItem(place);
  const text = control ? messageOf(error).slice(place.length + 2) : messageOf(error);
  const notice = h("p", { class: "notice bad", role: "alert", id: "refusal" }, ...prose(text));
  if (!(control instanceof HTMLElement)) return form.querySelector(".actions")?.before(notice);
  control.closest("details")?.setAttribute("open", "");
  control.closest(".field")?.append(notice);
  control.setAttribute("aria-invalid", "true");
  control.focus();
}

/**
 * @param {HTMLElement} page
 * @param {import("./types.js").Server} server
 * @param {AbortSignal} signal
 * @param {URLSearchParams} query
 */
export async function formPage(page, server, signal, query) {
  /** @type {[import("./types.js").App[], ConnectorCatalogue | null]} */
  const [apps, catalogue] = await Promise.all([
    call("GET", "apps", { signal }).catch(() => []),
    call("GET", "connectors", { signal }).catch(() => null),
  ]);
  if (signal.aborted) return;
  if (!server.may_change || !apps.length) {
    const why = server.may_change
      ? "This server only shows the pipelines of its own program."
      : "Your token is read-only.";
    return fill(
      page,
      empty("No pipeline can be started here", h("p", {}, why), h("a", { href: "#/" }, "See all pipelines")),
    );
  }
  const [summary, own, common] = [h("small"), h("div", { class: "fields" }), h("div", { class: "fields" })];
  const options = apps.map(({ name }) => h("option", { selected: name === query.get("app") }, name));
  const showApp = () => {
    const { name, summary: about, params } = apps[choice.selectedIndex];
    const fields = (/** @type {boolean} */ isCommon) =>
      Object.entries(params.properties)
        .filter(([, schema]) => (schema["x-common"] ?? false) === isCommon)
        .map(([name, schema]) => parameter(name, schema, params.required.includes(name), catalogue));
    summary.textContent = about;
    fill(own, ...fields(false));
    if (!common.children.length) fill(common, ...fields(true));
    history.replaceState(null, "", `#/new?${new URLSearchParams({ app: name })}`);
  };
  /** @type {HTMLSelectElement} */
  const choice = h("select", { name: "app", change: showApp }, ...options);
  const start = h("button", { class: "primary" }, "Start");
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    form.querySelector("#refusal")?.remove();
    form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    start.disabled = true;
    try {
      location.hash = linkTo((await call("POST", "pipelines", { body: jobOf(form) })).name);
    } catch (error) {
      showRefusal(form, error);
    }
    start.disabled = false;
  };
  const name = h("input", { name: "name", required: true, maxlength: 100, spellcheck: "false", autocomplete: "off" });
  const parallelism = h("input", { name: "parallelism", type: "number", min: 1, placeholder: "the number of cores" });
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "card", submit },
    h("label", { class: "field" }, h("span", {}, "App"), choice, summary),
    h(
      "div",
      { class: "fields" },
      field("Name (required)", name, "Letters, digits, - _ and ."),
      field("Parallelism", parallelism, "Actors for each operator. It can be changed later."),
    ),
    h("h2", {}, "Parameters"),
    h(
      "p",
      { class: "dim" },
      "Files are relative to the server's root folder. An input of api:// takes records by HTTP.",
    ),
    own,
    h("details", { id: "common" }, h("summary", {}, "Options of all apps"), common),
    h("div", { class: "actions" }, h("a", { class: "button", href: "#/" }, "Cancel"), start),
  );
  showApp();
  fill(page, h("div", { class: "column" }, h("div", { class: "heading" }, h("h1", {}, "New pipeline")), form));
}
