// Bars for what is in use, of a queue's quota or a worker's capacity.

import { h } from "../dom.js";
import { amount, byInterest, isMain, resourceName } from "../figures.js";
import { badge, muted } from "./basics.js";

// `beside` is a second part of the bar, such as what is borrowed or what others use.
export function meter(label, figures, { used, beside = 0, whole, mark, colour }, besideKind = "others") {
  const scale = Math.max(whole ?? 0, used + beside) || 1;
  const part = (kind, value) => h("i", { class: kind, style: `width: ${(100 * value) / scale}%` });
  const bar = h("div.bar", { style: colour && `--fill: ${colour}` }, part("used", used), part(besideKind, beside));
  if (mark < scale && mark !== null) bar.children.push(h("b", { style: `left: ${(100 * mark) / scale}%` }));
  return h("div.meter", {}, label && h("span.label", {}, label), bar, h("span.figures", {}, figures));
}

function quotaMeter(label, { resource, used, nominalQuota, borrowed }, colour) {
  const figures = [amount(resource, used), muted(` / ${amount(resource, nominalQuota)}`), borrowed > 0 && h("small", {}, `${amount(resource, borrowed)} borrowed`)];
  return meter(label, figures, { used: used - borrowed, beside: borrowed, whole: nominalQuota, colour }, "borrowed");
}

// Never one sum, which would hide that a queue borrows one flavor while another is idle.
export function flavorMeters(usage, resource, colour) {
  const entries = usage.filter((entry) => entry.resource === resource);
  if (!entries.length) return muted(`No quota for ${resourceName(resource)}`);
  return h("div.flavors", {}, entries.map((entry) => quotaMeter(entries.length > 1 && entry.flavor, entry, colour)));
}

export function quotaMeters(usage, colour) {
  const order = byInterest(usage.map((entry) => entry.resource));
  const sorted = [...usage].sort((a, b) => order.indexOf(a.resource) - order.indexOf(b.resource));
  return h("div.meters.long", {}, sorted.map((entry) => quotaMeter([resourceName(entry.resource), muted(` · ${entry.flavor}`)], entry, colour)));
}

export function capacityMeters(worker, wanted = isMain) {
  return byInterest(worker.resources.map((entry) => entry.resource).filter(wanted)).map((resource) => {
    const entry = worker.resources.find((each) => each.resource === resource);
    const limit = entry.usable === null ? null : muted(takesWork(worker) ? ` / ${amount(resource, entry.usable)}` : " · not usable");
    const beside = Math.max(0, (entry.requested ?? 0) - entry.used);
    const bar = { used: entry.used, beside, whole: entry.allocatable ?? entry.offered, mark: entry.offered, colour: !takesWork(worker) && "var(--faint)" };
    return meter(resourceName(resource), [amount(resource, entry.used), limit], bar);
  });
}

const takesWork = (worker) => worker.active && !worker.closed;

export function workerBadge(worker) {
  if (worker.active) return worker.drainBy ? badge("Draining", "warning") : badge(worker.closed ? "Closed" : "Active");
  return badge(worker.reason, worker.reason === "Connecting" ? "warning" : "error");
}
