import { report } from "../api.js";
import { h } from "../dom.js";
import { ago, amount, byInterest, fromNow, moment, plural, resourceName } from "../figures.js";
import { badge, card, dotted, empty, heading, muted, notice, sentence, table } from "../parts/basics.js";
import { drainDeadline } from "../parts/jobs.js";
import { capacityMeters, workerBadge } from "../parts/meters.js";

export const title = () => "Workers";
export const isFor = (status) => status.workers !== null;
export const load = () => report("workers");

export function render({ items, offers }) {
  return [
    heading("Workers", muted("Grey is other people's pods. A mark is the limit of an offer.")),
    items.length ? h("div.pair", {}, items.map(worker)) : empty("No workers", "Add one with `hub cluster add NAME --context CTX`."),
    offers && card("Offers", null, offers.length ? offerTable(offers) : empty("No offers", "Each worker is usable in full.")),
  ];
}

function worker(each) {
  const facts = [
    each.kind,
    each.nodes !== null && plural(each.nodes, "node"),
    plural(each.jobs, "job"),
    each.credentialExpiresAt && `credential until ${moment(each.credentialExpiresAt)}`,
  ];
  const retry = each.nextAttemptAt && ` After ${plural(each.failedAttempts, "failure")}, the next try comes ${fromNow(each.nextAttemptAt)}.`;
  return card(
    each.name,
    h("div.controls", {}, muted(dotted(...facts)), workerBadge(each)),
    !each.active && notice("error", sentence(`${each.message}.`), retry),
    each.closed && notice("warning", `It gets no new jobs, since ${each.closed}.`, each.drainBy && ` Its jobs must end by ${drainDeadline(each)}.`),
    each.restrictions && h("details", {}, h("summary", {}, "The hub lacks some permissions there"), sentence(each.restrictions)),
    h("div.meters", {}, capacityMeters(each)),
    h("h3", {}, "Connection history"),
    strip(each.history),
    h("ol.changes", { tabindex: 0 }, each.history.map(change)),
  );
}

function strip(history) {
  const part = (entry, index) => {
    const milliseconds = (index ? new Date(history[index - 1].at) : Date.now()) - new Date(entry.at);
    return h("i", { class: entry.active ? "good" : "error", style: `flex-grow: ${Math.max(1, milliseconds)}` });
  };
  return h("div.strip", {}, history.map(part).reverse());
}

function change({ at, active, reason, message }) {
  return h("li", { key: at }, h("i", { class: active ? "good" : "error" }), h("span.cause", {}, active ? "Connected" : `${reason}: ${message}`), h("small", {}, moment(at), h("br"), ago(at)));
}

function offerTable(offers) {
  const listed = (offer, text) =>
    byInterest(offer.resources.map((entry) => entry.resource)).map((name) => text(offer.resources.find((entry) => entry.resource === name))).filter(Boolean).join(" · ") || null;
  const share = ({ resource, used, offered }) => `${resourceName(resource)} ${amount(resource, used)} / ${amount(resource, offered)}`;
  const columns = [
    ["Offer", (offer) => [offer.name, h("small", {}, offer.namespace)], "name"],
    ["State", (offer) => badge(offer.state), "state"],
    ["Worker", (offer) => offer.worker, "wraps"],
    ["In use, of what is offered", (offer) => listed(offer, share), "wide"],
    ["Prices", (offer) => listed(offer, ({ resource, price }) => price !== null && `${resourceName(resource)} ${price}`)],
    ["Expires", (offer) => offer.expiresAt && moment(offer.expiresAt)],
  ];
  return table(columns, offers, (offer) => `${offer.namespace}/${offer.name}`);
}
