import { report } from "../api.js";
import { chart, chartControls, colour, valuesOf } from "../chart.js";
import { h } from "../dom.js";
import { amount, byInterest, duration, number, resourceName } from "../figures.js";
import { badge, card, empty, heading, muted, notice, quotaMeter, table, workloadTable } from "../parts.js";
import { link } from "../route.js";
import { resourcesOf, totalOf } from "./overview.js";

const PERIODS = { 60: "minute", 3600: "hour", 86400: "day" };

// Until the user chooses, the page stays with the queue that was the busiest when it opened.
let shownFirst;

export const title = () => "Queues";

export async function load(chosen, status) {
  if (!status.queues) throw Object.assign(new Error(`${status.user} may not list ClusterQueues`), { status: 403 });
  const busiest = [...status.queues].sort((a, b) => b.pending + b.admitted - a.pending - a.admitted)[0];
  const queue = chosen.queue ?? (shownFirst ??= busiest?.name);
  const resource = chosen.resource ?? resourcesOf(status.queues)[0] ?? "cpu";
  const [trends, line] = await Promise.all([
    queue && report("trends", { queue, resource, seconds: chosen.seconds }),
    queue && status.workloads && report("workloads", { namespace: status.namespace, queue, state: "pending,inadmissible,reserved", limit: 8 }),
  ]);
  return { name: queue, resource, trends, line };
}

export function render({ name, resource, trends, line }, chosen, { queues }) {
  if (!queues?.length) return [heading("Queues"), empty("No ClusterQueues", "Apply one to the manager with kubectl.")];
  const columns = [
    ["ClusterQueue", (each) => h("a", { href: link("queues", { ...chosen, queue: each.name }) }, each.name), "name"],
    ["State", (each) => (each.active ? badge("Active") : badge(each.reason, "error"))],
    ["Cohort", (each) => each.cohort],
    ["Pending", (each) => number(each.pending), "number"],
    ["Admitted", (each) => number(each.admitted), "number"],
    [`${resourceName(resource)} against quota`, (each) => quotaMeter("", totalOf(each, resource), colour(queues.indexOf(each))), "wide"],
  ];
  const queue = queues.find((each) => each.name === name);
  return [
    heading("Queues", chartControls(chosen, resourcesOf(queues), resource)),
    h("section.card.short", {}, table(columns, queues, (each) => ({ class: each === queue && "chosen" }))),
    queue && details(queue, colour(queues.indexOf(queue)), resource, trends, line),
  ];
}

function details(queue, fill, resource, trends, line) {
  const timing = { until: trends.until, step: trends.stepSeconds };
  const usage = [
    { name: "used", colour: fill, style: "stacked", values: valuesOf(trends.usage, "used") },
    { name: "quota", colour: "var(--muted)", style: "dashed", values: valuesOf(trends.usage, "quota") },
  ];
  const waits = [["p50", "median", 1], ["p90", "90th percentile", 2], ["longest", "longest", 3]].map(([field, name, index]) => (
    { name, colour: colour(index), style: "dots", values: valuesOf(trends.waits, field) }
  ));
  const pending = [{ name: "pending", colour: fill, style: "stacked", values: valuesOf(trends.counts, "pending") }];
  const forWaits = { until: trends.until, step: trends.waitStepSeconds, format: duration, inSeconds: true, nothing: "No job started in this time" };
  const order = byInterest(queue.usage.map((entry) => entry.resource));
  const quotas = [...queue.usage].sort((a, b) => order.indexOf(a.resource) - order.indexOf(b.resource));
  return [
    h("h2.subject", {}, queue.name),
    !queue.active && notice("error", queue.message),
    h(
      "div.pair",
      {},
      card(`${resourceName(resource)} in use`, null, chart(usage, { ...timing, format: (value) => amount(resource, value) })),
      card("Wait until the first start", muted(`By ${PERIODS[trends.waitStepSeconds]}`), chart(waits, forWaits)),
      card("Pending workloads", null, chart(pending, timing)),
      card("Quota", muted("Striped is borrowed"), h("div.meters.long", {}, quotas.map((entry) => quotaMeter([resourceName(entry.resource), muted(` · ${entry.flavor}`)], entry, fill)))),
    ),
    line && card("Waiting", h("a", { href: link("workloads", { show: "waiting", queue: queue.name }) }, "All of them"), line.items.length ? workloadTable(line.items, ["Queue", "Worker", "Ran"]) : empty("Nothing is in line")),
  ];
}
