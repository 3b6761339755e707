// Jobs that hold GPUs and do not use them, by the readings of the workers' Prometheus.

import { h } from "../../dom.js";
import { duration, number, plural, span } from "../../figures.js";
import { badge, card, empty, footnote, muted, notice, sentence } from "../../parts/basics.js";
import { jobTable } from "../../parts/jobs.js";
import { priced } from "./amounts.js";

const IDLE = [["Idle GPU-hours", (job) => number(job.idleGpuHours), "number"], ["Idle cost", (job) => priced(job.idleCost), "number"]];
const GPUS = ["GPUs", (job) => number(job.gpus), "number"];
const NOW = ["Job", "Worker", GPUS, ["Use", (job) => `${number(job.utilization)}%`, "number"], ["Idle for", (job) => span(job.idleSince), "number"], ...IDLE];
const EARLIER = ["Job", ["State", (job) => badge(job.outcome ?? "running"), "state"], "Worker", GPUS, ["Mean use", (job) => `${number(job.meanUtilization)}%`, "number"], ...IDLE];

export function idleCard({ refusal, sampled, thresholdPercent, afterSeconds, count, items }) {
  if (refusal) return card("Idle GPUs", null, notice("warning", sentence(refusal)));
  if (!sampled) {
    const how = "It needs a Prometheus with DCGM's metrics. An admin names one with `kubectl annotate multikueuecluster NAME federation.hub/prometheus=URL`.";
    return card("Idle GPUs", null, empty("No worker's GPU use is sampled", how));
  }
  const rule = muted(`Running jobs whose GPUs have all been under ${number(thresholdPercent)}% for ${duration(afterSeconds)}`);
  const rest = items.length < count && footnote(`These are the largest ${items.length} of ${plural(count, "job")}.`);
  return card("Idle GPUs", rule, items.length ? [h("div.short", {}, jobTable(items, NOW)), rest] : empty("No running job is known to be idle"));
}

export function leastUsedCard({ leastUsed = [] }) {
  return leastUsed.length > 0 && card("Least used GPUs", muted("The attempts of this time with the most idle hours"), jobTable(leastUsed, EARLIER));
}
