// The cards of a job that waits: when it may start, and what is in its way.

import { h } from "../../dom.js";
import { ago, fromNow, moment, quantity, resourceName } from "../../figures.js";
import { badge, card, facts, footnote, muted, sentence, table } from "../../parts/basics.js";

export function startCard({ estimatedStart, estimateBasis, estimateMessage, estimatedAt, reservedStart, reservedWorker }) {
  if (!estimateBasis) return null;
  const when = (time) => `${moment(time)}, ${fromNow(time)}`;
  const isForecast = estimateBasis !== "ReservedStart";
  const times = [
    ["Estimated", isForecast && (estimatedStart ? when(estimatedStart) : "Unknown")],
    ["At the latest", reservedStart && when(reservedStart)],
    ["Reserved on", reservedWorker],
  ];
  const age = isForecast && estimatedAt && muted(`Estimated ${ago(estimatedAt)}`);
  return card("Start", age, h("dl.facts", {}, facts(times)), footnote(estimateMessage));
}

export function waitingCards({ quota, workers }) {
  const shown = (field) => (entry) => entry[field] && quantity(entry.resource, entry[field]);
  const shortfall = (entry) => (entry.flavor ? `${shown("short")(entry)} short` : "no quota for it");
  const quotaColumns = [
    ["Resource", (entry) => resourceName(entry.resource), "name"],
    ["Flavor", (entry) => entry.flavor, "wraps"],
    ["Requested", shown("requested"), "number"],
    ["Free", shown("free"), "number"],
    ["At most", shown("most"), "number"],
    ["Verdict", (entry) => (entry.fits ? badge("fits", "good") : badge(shortfall(entry), "warning")), "state"],
  ];
  const workerColumns = [
    ["Worker", (worker) => worker.name, "name"],
    ["Verdict", (worker) => (worker.fits ? badge("could", "good") : badge("cannot", "warning")), "state"],
    ["Why", (worker) => sentence(worker.message), "wide"],
  ];
  return [
    quota.length > 0 && card("Quota", muted("Free includes what the queue could borrow"), table(quotaColumns, quota, (entry) => `${entry.resource} ${entry.flavor}`)),
    workers.length > 0 && card("Who could take it", null, table(workerColumns, workers, (worker) => worker.name)),
  ];
}
