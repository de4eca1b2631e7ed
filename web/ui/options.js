// The disclosure below an endpoint's field, with a control for each option that fits what is typed there.
//
// The field's text is the only state: the controls show it and change it, and are not submitted themselves.
// Which options there are comes from the server, so none is named here.

import { field, fill, h, prose } from "./dom.js";
import { optionValue, parseEndpoint, textWithOption } from "./endpoint.js";

/** @typedef {import("./types.js").ConnectorCatalogue} ConnectorCatalogue */
/** @typedef {import("./types.js").OptionSet} OptionSet */
/** @typedef {import("./types.js").OptionSpec} OptionSpec */
/** @typedef {import("./endpoint.js").Endpoint} Endpoint */

/**
 * @typedef {object} OptionControl
 * @property {HTMLElement} element
 * @property {() => string} read The value, which is empty if the option is to be left out.
 * @property {(value: string | null) => void} show Shows a value, or that the option is not given.
 */

/** @typedef {{ element: HTMLElement, show: (endpoint: Endpoint) => void }} EndpointView */
/** @typedef {(name: string, value: string) => void} SetOption */

/** Placeholders by a schema's format or an option's kind. @type {Record<string, string>} */
export const EXAMPLES = {
  endpoint: "a file, or a URL such as amqp://host?queue=q",
  span: "such as 500ms or 2m",
  size: "such as 256MB",
};

/** The attributes of a text field that holds no prose. */
export const VERBATIM = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

/** A control on a phone cuts off a longer default, so the help repeats it. */
const MAX_VISIBLE_DEFAULT = 24;

/** @param {OptionSpec} option @returns {OptionControl} */
function textControl(option) {
  const element = h("input", { ...VERBATIM, placeholder: option.default ?? EXAMPLES[option.kind] });
  return {
    element,
    read: () => element.value,
    show: (value) => {
      // Setting the same text again would move the caret.
      if (element.value !== (value ?? "")) element.value = value ?? "";
    },
  };
}

/** @param {OptionSpec} option @returns {OptionControl} */
function checkboxControl(option) {
  const element = h("input", { type: "checkbox" });
  const isOnByDefault = option.default === "true";
  return {
    element,
    read: () => (element.checked === isOnByDefault ? "" : String(element.checked)),
    show: (value) => {
      element.checked = value === null ? isOnByDefault : value === "true";
    },
  };
}

/** @param {OptionSpec} option @param {string[]} choices @returns {OptionControl} */
function selectControl(option, choices) {
  const notGiven = h("option", { value: "" }, option.default ? `Default: ${option.default}` : "");
  const element = h("select", {}, notGiven, ...choices.map((choice) => h("option", { value: choice }, choice)));
  // A typed value that is none of the choices is shown too, or the option would seem to have its default.
  const typed = h("option", { disabled: true });
  return {
    element,
    read: () => element.value,
    show: (value) => {
      typed.remove();
      if (value && !choices.includes(value)) {
        typed.value = value;
        typed.textContent = value;
        element.append(typed);
      }
      element.value = value ?? "";
    },
  };
}

/** @param {OptionSpec} option */
function controlFor(option) {
  if (option.kind === "choice") return selectControl(option, option.choices);
  if (option.kind !== "switch") return textControl(option);

  // A switch whose default is described in words has three states: on, off and not given.
  const hasFixedDefault = [null, "true", "false"].includes(option.default) && !option.is_required;
  return hasFixedDefault ? checkboxControl(option) : selectControl(option, ["true", "false"]);
}

/** @param {OptionSpec} option */
function helpOf(option) {
  const isCutOff = option.default !== null && option.default.length > MAX_VISIBLE_DEFAULT;
  return isCutOff ? `${option.help} Default: ${option.default}.` : option.help;
}

/** A family of options such as `client.*` has no list of names, and so no control. @param {OptionSpec} option */
function familyNote(option) {
  const help = prose(`${option.help} Type these into the endpoint itself.`);
  return h("div", { class: "field" }, h("span", {}, option.name), h("small", {}, ...help));
}

/** @param {OptionSpec} option @param {SetOption} setOption @returns {EndpointView} */
function optionField(option, setOption) {
  if (option.name.endsWith("*")) return { element: familyNote(option), show: () => {} };

  const control = controlFor(option);
  control.element.dataset.option = option.name;
  // Some ways to choose from a list, and to clear a text, send only `change`.
  for (const event of ["input", "change"]) {
    control.element.addEventListener(event, () => setOption(option.name, control.read()));
  }

  // The browser is not told that it is required, because that holds only if its group applies.
  const label = option.is_required ? `${option.name} (required)` : option.name;
  return {
    element: field(label, control.element, helpOf(option)),
    show: (endpoint) => control.show(optionValue(endpoint, option.name)),
  };
}

/**
 * A group that opens by itself. While closed it lists its options' names, with those that are given in bold.
 * @param {OptionSet} set
 * @param {SetOption} setOption
 * @returns {EndpointView}
 */
function optionGroup(set, setOption) {
  const fields = set.options.map((option) => optionField(option, setOption));
  const names = h("small");
  const summary = h("summary", {}, set.title, names);
  const body = h("div", { class: "stack" }, ...fields.map((view) => view.element));

  const show = (/** @type {Endpoint} */ endpoint) => {
    const isGiven = (/** @type {string} */ name) => optionValue(endpoint, name) !== null;
    const marked = set.options.map(({ name }) => (isGiven(name) ? h("b", {}, name) : name));
    fill(names, ...marked.flatMap((name, at) => (at ? [", ", name] : [name])));
    for (const view of fields) view.show(endpoint);
  };
  return { element: h("details", { class: "option-group" }, summary, body), show };
}

/** @param {ConnectorCatalogue} catalogue @param {Endpoint} endpoint */
function connectorsFor(catalogue, endpoint) {
  if (endpoint.address === "") return [];
  if (endpoint.scheme === null) return catalogue.connectors.filter((connector) => connector.takes_paths);
  return catalogue.connectors.filter((connector) =>
    connector.schemes.some((scheme) => scheme.name.toLowerCase() === endpoint.scheme),
  );
}

/** A connector and the formats can each have a set with one title. @param {OptionSet[]} sets @returns {OptionSet[]} */
function mergeByTitle(sets) {
  const byTitle = Map.groupBy(sets, (set) => set.title);
  return Array.from(byTitle, ([title, same]) => ({ title, options: same.flatMap((set) => set.options) }));
}

/** @param {ConnectorCatalogue} catalogue */
function switchNames(catalogue) {
  const sets = [...catalogue.connectors.flatMap((connector) => connector.option_sets), ...catalogue.format_options];
  const switches = sets.flatMap((set) => set.options).filter((option) => option.kind === "switch");
  return new Set(switches.map((option) => option.name));
}

/** What to type, for a text that fits no connector. @param {ConnectorCatalogue} catalogue */
function formsHint(catalogue) {
  const schemes = catalogue.connectors.flatMap((connector) => connector.schemes);
  const forms = schemes.map((scheme) => h("code", {}, scheme.syntax));
  return h("small", { class: "endpoint-forms" }, "Type a path, or a URL of one of these forms:", ...forms);
}

/**
 * @param {HTMLInputElement} input The endpoint's field.
 * @param {string} label The field's label.
 * @param {ConnectorCatalogue} catalogue
 */
export function optionsDisclosure(input, label, catalogue) {
  const switches = switchNames(catalogue);
  const hint = formsHint(catalogue);
  const list = h("div");
  /** @type {EndpointView[]} */
  let groups = [];
  /** The sets that `groups` were made from. @type {OptionSet[]} */
  let shownSets = [];

  /** @type {SetOption} */
  const setOption = (name, value) => {
    input.value = textWithOption(parseEndpoint(input.value, switches), name, value);
    refresh();
  };

  const refresh = () => {
    const endpoint = parseEndpoint(input.value, switches);
    const connectors = connectorsFor(catalogue, endpoint);
    const sets = connectors.flatMap((connector) => connector.option_sets);
    if (endpoint.address !== "") sets.push(...catalogue.format_options);
    hint.hidden = connectors.length > 0;

    // Groups are made anew only when other sets fit, because that closes them and takes their focus.
    const isSame = sets.length === shownSets.length && sets.every((set, at) => set === shownSets[at]);
    if (!isSame) {
      shownSets = sets;
      groups = mergeByTitle(sets).map((set) => optionGroup(set, setOption));
      fill(list, ...groups.map((group) => group.element));
    }
    for (const group of groups) group.show(endpoint);
  };

  for (const event of ["input", "change"]) input.addEventListener(event, refresh);
  refresh();

  const summary = h("summary", { "aria-label": `Options of ${label}` }, "Options");
  return h("details", { class: "endpoint-options" }, summary, h("div", { class: "option-groups" }, hint, list));
}
