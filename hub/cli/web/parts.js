// The pieces that pages are made of.

import { h } from "./dom.js";
import { ago, amount, byInterest, fromNow, isMain, resourceName, span } from "./figures.js";
import { choose, workloadLink } from "./route.js";

const TONES = {
  good: ["succeeded", "Active", "Live", "Completed"],
  busy: ["running", "admitted", "Running"],
  warning: ["pending", "reserved", "stopping", "preempted", "evicted", "Closed", "ManualActionRequired", "Connecting"],
  error: ["failed", "inadmissible", "lost", "refused"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "quiet";
export const badge = (word, tone = toneOf(word)) => h("span.badge", { class: tone }, word);
export const muted = (...children) => h("span.muted", {}, children);
export const empty = (title, advice) => h("div.empty", {}, h("strong", {}, title), advice && h("p", {}, sentence(advice)));
export const notice = (tone, ...children) => h("div.notice", { class: tone, role: tone === "error" && "alert" }, children);

// The hub's messages put commands in backticks.
export function sentence(message) {
  const parts = (message.charAt(0).toUpperCase() + message.slice(1)).split(/`((?:hub|kubectl) [^`]*)`/);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

// Kueue's words for a lack of quota, which the hub keeps, are too long for a list.
export function brief(message) {
  const lack = "insufficient unused quota for (\\S+) in flavor (\\S+), (\\S+) more needed";
  const whole = message.match(new RegExp(`^couldn't assign flavors to pod set \\S+: ((?:${lack}(?:, )?)+)(?<rest>.*)`));
  if (!whole) return message;
  const lacks = [...whole[1].matchAll(new RegExp(lack, "g"))];
  if (lacks.some((each) => each[2] !== lacks[0][2])) return message;
  const amounts = lacks.map(([, resource, , missing]) => `${missing} ${resourceName(resource)}`);
  return whole[1].endsWith(", ") ? message : `Quota is short by ${amounts.join(", ")}${whole.groups.rest}`;
}

export function card(title, aside, ...children) {
  return h("section.card", { "aria-label": typeof title === "string" && title }, h("header", {}, h("h2", {}, title), aside), children);
}

export function heading(title, ...controls) {
  return h("div.heading", {}, h("h1", {}, title), h("div.controls", {}, controls));
}

// Each column is a title, what to show for an item, and perhaps a class.
export function table(columns, items, rowProperties = () => ({})) {
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { class: kind }, title)));
  const row = (item) =>
    h("tr", rowProperties(item), columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item) ?? muted("–"))));
  return h("div.scrolls", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, items.map(row))));
}

export function tabs(name, value, options) {
  const tab = ([option, label]) =>
    h("button", { type: "button", "aria-pressed": String(option === value), onclick: () => choose({ [name]: option }) }, label);
  return h("div.tabs", { role: "group", "aria-label": name }, options.map(tab));
}

export function select(label, value, options, onChoice) {
  const choices = options.map(([option, text]) => h("option", { value: option }, text));
  return h("select", { "aria-label": label, value, onchange: (event) => onChoice(event.target.value) }, choices);
}

// `beside` is a second part of the bar, such as what is borrowed or what others use.
export function meter(label, figures, { used, beside = 0, whole, mark, colour }, besideKind = "others") {
  const scale = Math.max(whole ?? 0, used + beside) || 1;
  const part = (kind, value) => h("i", { class: kind, style: `width: ${(100 * value) / scale}%` });
  const bar = h("div.bar", { style: colour && `--fill: ${colour}` }, part("used", used), part(besideKind, beside));
  if (mark < scale && mark !== null) bar.children.push(h("b", { style: `left: ${(100 * mark) / scale}%` }));
  return h("div.meter", {}, h("span.label", {}, label), bar, h("span.figures", {}, figures));
}

export function quotaMeter(label, { resource, used, nominalQuota, borrowed }, colour) {
  const figures = [amount(resource, used), muted(` / ${amount(resource, nominalQuota)}`)];
  return meter(label, figures, { used: used - borrowed, beside: borrowed, whole: nominalQuota, colour }, "borrowed");
}

export function usable({ allocatable, offered }) {
  return allocatable === null && offered === null ? null : Math.min(allocatable ?? Infinity, offered ?? Infinity);
}

export function capacityMeters(worker, wanted = isMain) {
  return byInterest(worker.resources.map((entry) => entry.resource).filter(wanted)).map((resource) => {
    const entry = worker.resources.find((each) => each.resource === resource);
    const limit = usable(entry);
    const figures = [amount(resource, entry.used), limit !== null && muted(` / ${amount(resource, limit)}`)];
    const beside = Math.max(0, (entry.requested ?? 0) - entry.used);
    return meter(resourceName(resource), figures, { used: entry.used, beside, whole: entry.allocatable ?? limit, mark: entry.offered });
  });
}

export function workerBadge(worker) {
  if (worker.active) return badge(worker.closed ? "Closed" : "Active");
  return badge(worker.reason, worker.reason === "Connecting" ? "warning" : "error");
}

export function requests(workload) {
  const main = byInterest(Object.keys(workload.requests)).slice(0, 1);
  return main.map((resource) => `${workload.requests[resource]} ${resourceName(resource)}`)[0];
}

const BASES = { ReservedStart: "at the latest", TimeLimits: "by time limits", History: "by like jobs" };

function start({ estimatedStart, estimateBasis, estimateMessage }) {
  const known = estimatedStart && [fromNow(estimatedStart), h("small", {}, BASES[estimateBasis])];
  return estimateBasis ? h("span", { title: estimateMessage }, known || muted("unknown")) : null;
}

export function workloadTable(items, without = []) {
  const name = (item) => [
    h("a", { href: workloadLink(item) }, item.jobName ?? item.name),
    h("small", {}, [item.namespace, item.jobKind ?? "Workload", item.submitter].filter(Boolean).join(" · ")),
  ];
  const columns = [
    ["Job", name, "name"],
    ["State", (item) => badge(item.state)],
    ["Queue", (item) => item.clusterQueue],
    ["Worker", (item) => item.worker],
    ["Requests", requests],
    ["Submitted", (item) => ago(item.submittedAt)],
    ["Starts", start],
    ["Ran", (item) => (item.worker && item.startedAt ? span(item.startedAt, item.endedAt) : null)],
    ["Why", (item) => (["Started", "Succeeded"].includes(item.reason) ? null : h("span.clamped", {}, brief(item.message))), "wide"],
  ];
  const hidden = items.some((item) => item.estimateBasis) ? without : [...without, "Starts"];
  return table(columns.filter(([title]) => !hidden.includes(title)), items);
}
