// The controls that write the user's choices into the address.

import { h } from "../dom.js";
import { number, resourceName, shortened } from "../figures.js";
import { choose, current, upTo } from "../route.js";
import { button, notice } from "./basics.js";

const TYPING_MS = 200;
const LONGEST_OPTION = 36;
const PAGE = 50;
export const MOST = 1000;
const RANGES = [["", "1 h"], ["21600", "6 h"], ["86400", "24 h"], ["604800", "7 d"], ["2592000", "30 d"]];

let typing;

export const valuesIn = (options) => options.map(([value]) => value);

export function tabs(label, name, value, options) {
  const tab = ([option, text]) => button(text, () => choose({ [name]: option }), { "aria-pressed": String(option === (value ?? "")) });
  return h("div.tabs", { key: name, role: "group", "aria-label": label }, options.map(tab));
}

export function select(label, value, options, onChoice) {
  const choices = options.map(([option, text]) => h("option", { key: option, value: option }, shortened(text, LONGEST_OPTION)));
  return h("select", { key: label, "aria-label": label, value, onchange: (event) => onChoice(event.target.value) }, choices);
}

export function field(name, label, placeholder, chosen) {
  const oninput = () => {
    clearTimeout(typing);
    // Read now, since a redraw resets a field that has lost the focus.
    const typed = [...document.querySelectorAll(".filters input")].map((input) => [input.name, input.value.trim()]);
    const { page } = current();
    typing = setTimeout(() => current().page === page && choose({ ...Object.fromEntries(typed), limit: null }), TYPING_MS);
  };
  return h("input", { key: name, type: "search", name, "aria-label": label, placeholder, value: chosen[name], spellcheck: "false", autocapitalize: "none", oninput });
}

export const namespaceField = (chosen, status) => field("namespace", "Namespace", status.namespace ? `In ${status.namespace}` : "All namespaces", chosen);

export function resourceChoice(resources, resource, nameOf = resourceName) {
  const options = resources.map((name) => [name, nameOf(name)]);
  return options.length > 1 && select("Resource", resource, options, (name) => choose({ resource: name }));
}

export const rangeChoice = (chosen) => tabs("Range", "seconds", chosen.seconds, RANGES);
export const isRange = (seconds) => upTo(10 ** 8)(seconds) && Number(seconds) >= 60;

export const isLimit = upTo(MOST);
export const limitOf = (chosen) => Number(chosen.limit ?? PAGE);

// Says that a list is not all there is.
export function showMore({ items, more }, chosen, advice) {
  if (!more) return null;
  if (limitOf(chosen) >= MOST) return notice("quiet", `These are the first ${number(items.length)}. `, advice);
  const grow = () => choose({ limit: Math.min(MOST, 4 * limitOf(chosen)) });
  return h("div.more", {}, `There are more than these ${number(items.length)}.`, button("Show more", grow));
}
