// Reads and changes the options in an endpoint's text, by the rules with which the server parses it.
// A change rewrites one option, and leaves all the rest of the text as it was typed.

/**
 * @typedef {object} Endpoint
 * @property {string | null} scheme In lowercase. A path has none.
 * @property {string} address All that comes before the options, with the scheme and any login.
 * @property {string[]} pairs The options as they are written, such as `name=a%26b`.
 */

/**
 * Where a URL's options begin. A `?` before an `@`, with no `=` between them, is part of a password.
 * @param {string} url
 */
function questionMarkOfUrl(url) {
  const loginEnd = url.lastIndexOf("@");
  const loginHasOptions = /\?.*=/.test(url.slice(0, loginEnd + 1));
  return url.indexOf("?", loginHasOptions ? 0 : loginEnd);
}

/**
 * Where a path's options begin. A file's name may have a `?`, so what follows the last one must look like options.
 * Nothing at all counts as that too, because someone who has typed the `?` is about to add one.
 * @param {string} path
 * @param {Set<string>} switches
 */
function questionMarkOfPath(path, switches) {
  const at = path.lastIndexOf("?");
  const query = path.slice(at + 1);
  const isQuery = query === "" || query.includes("=") || query.split("&").every((name) => switches.has(name));
  return isQuery ? at : -1;
}

/**
 * @param {string} typed
 * @param {Set<string>} switches The names of the options that need no value.
 * @returns {Endpoint}
 */
export function parseEndpoint(typed, switches) {
  const text = typed.trim();
  const scheme = /^([\w+-]+):\/\//.exec(text)?.[1].toLowerCase() ?? null;
  const at = scheme ? questionMarkOfUrl(text) : questionMarkOfPath(text, switches);
  if (at < 0) return { scheme, address: text, pairs: [] };

  const pairs = text.slice(at + 1).split("&");
  return { scheme, address: text.slice(0, at), pairs: pairs.filter((pair) => pair !== "") };
}

/** @param {string} pair */
const nameOf = (pair) => pair.split("=")[0];

/**
 * Decodes a value for a text field. As on the server, a `%` that begins no escape stands for itself.
 *
 * A text field cannot hold a line end, so there it stays `%0A` or `%0D`. To be told from that, a value's own text
 * `%0A` stays `%250A`.
 * @param {string} written
 */
function decodeValue(written) {
  const decoded = written.replace(/(%[0-9a-f]{2})+/gi, (escapes) => {
    const digitPairs = escapes.slice(1).split("%");
    return new TextDecoder().decode(Uint8Array.from(digitPairs, (digits) => parseInt(digits, 16)));
  });
  return decoded.replace(/%(?=(25)*0[AD])|[\n\r]/g, encodeURIComponent);
}

/**
 * The reverse of `decodeValue`. It escapes only what would be misread or trimmed, so that the text stays readable.
 * @param {string} value
 */
function encodeValue(value) {
  return value.replace(/%(?!(25)*0[AD])|[&@?\s]/g, encodeURIComponent);
}

/**
 * An option's value, or `null` if the endpoint lacks the option. A name alone means `true`.
 * @param {Endpoint} endpoint
 * @param {string} name
 */
export function optionValue(endpoint, name) {
  const pair = endpoint.pairs.find((pair) => nameOf(pair) === name);
  if (pair === undefined) return null;
  return pair === name ? "true" : decodeValue(pair.slice(name.length + 1));
}

/**
 * The endpoint's text with an option set, or without it if the value is empty. An option keeps its place.
 * @param {Endpoint} endpoint
 * @param {string} name
 * @param {string} value
 */
export function textWithOption(endpoint, name, value) {
  const place = endpoint.pairs.findIndex((pair) => nameOf(pair) === name);
  const pairs = endpoint.pairs.filter((pair) => nameOf(pair) !== name);
  if (value !== "") pairs.splice(place < 0 ? pairs.length : place, 0, `${name}=${encodeValue(value)}`);

  return pairs.length ? `${endpoint.address}?${pairs.join("&")}` : endpoint.address;
}
