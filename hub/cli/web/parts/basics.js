// The pieces that pages are made of. None has a tooltip, which neither a keyboard nor a finger could reach.

import { h } from "../dom.js";
import { request } from "../figures.js";

const TONES = {
  good: ["succeeded", "Active", "Live", "Completed"],
  busy: ["running", "admitted", "Running"],
  warning: ["pending", "waiting", "reserved", "stopping", "preempted", "evicted", "Closed", "ManualActionRequired", "Connecting"],
  error: ["failed", "inadmissible", "lost", "refused"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "quiet";
export const badge = (word, tone = toneOf(word)) => h("span.badge", { class: tone }, word);
export const muted = (...children) => h("span.muted", {}, children);
export const empty = (title, advice) => h("div.empty", {}, h("strong", {}, title), advice && h("p", {}, sentence(advice)));
export const notice = (tone, ...children) => h("div.notice", { class: tone, role: tone === "error" ? "alert" : "note" }, children);
export const button = (label, onclick, properties) => h("button", { key: label, type: "button", onclick, ...properties }, label);
export const footnote = (...children) => h("small.footnote", {}, children);
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

// The hub's messages put commands in backticks. One that opens with a name or a key keeps its case.
export function sentence(message) {
  const parts = message.replace(/^[a-z](?=[a-z']*( |$))/, (letter) => letter.toUpperCase()).split(/`((?:hub|kubectl) [^`]*)`/);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

// Kueue's words for a lack of quota or a preemption, which the hub keeps, are too long for a list.
export function brief(text) {
  const message = text.replace(/ \(JobUID: [^)]*\)/, "");
  const lack = "insufficient unused quota for (\\S+) in flavor (\\S+), (\\S+) more needed";
  const whole = message.match(new RegExp(`^couldn't assign flavors to pod set \\S+: ((?:${lack}(?:, )?)+)(?<rest>.*)`));
  if (!whole) return message;
  const lacks = [...whole[1].matchAll(new RegExp(lack, "g"))];
  if (lacks.some((each) => each[2] !== lacks[0][2])) return message;
  const amounts = lacks.map(([, resource, , missing]) => request(resource, missing));
  return whole[1].endsWith(", ") ? message : `Quota is short by ${amounts.join(", ")}${whole.groups.rest}`;
}

export function card(title, aside, ...children) {
  return h("section.card", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title), aside), children);
}

export function heading(title, ...controls) {
  return h("div.heading", {}, h("h1", {}, title), h("div.controls", {}, controls));
}

export function tile(label, figure, details, href) {
  const lines = [details].flat().map((detail) => detail && h("small", {}, detail));
  return h(href ? "a.tile" : "div.tile", { key: label, href }, h("span", {}, label), h("strong", {}, figure), lines);
}

// From pairs of a name and a value. One without a value is left out.
export const facts = (pairs) => pairs.map(([name, value]) => value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value)));

// Each column is a title, what to show for an item, and perhaps a class. On a narrow screen each row becomes a block,
// in which a cell shows its title, unless its class is name, state or wide.
export function table(columns, items, keyOf, isChosen = () => false) {
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { key: title, class: kind }, title)));
  const cell = (item, [title, contentOf, kind = ""]) => {
    const content = contentOf(item) ?? null;
    return h("td", { key: title, class: content === null ? `${kind} blank` : kind, "data-label": title }, h("div", {}, content ?? muted("–")));
  };
  const row = (item) => h("tr", { key: keyOf(item), class: isChosen(item) && "chosen" }, columns.map((column) => cell(item, column)));
  return h("div.scrolls", { after: showChosen }, h("table", {}, h("thead", {}, head), h("tbody", {}, items.map(row))));
}

function showChosen(box, isNew) {
  const row = isNew && box.querySelector("tr.chosen");
  if (row) box.scrollTop = row.offsetTop - box.clientHeight / 2;
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// For a report that was asked for with `orRefusal`.
export function listCard({ items, refusal }, tableOf, nothing) {
  return refusal ? notice("error", sentence(refusal)) : h("section.card", {}, items.length ? tableOf(items) : nothing);
}
