import { report } from "../api.js";
import { chart, chartControls, colour, valuesOf } from "../chart.js";
import { h } from "../dom.js";
import { amount, byInterest, number, plural, resourceName, span, sum } from "../figures.js";
import { badge, capacityMeters, card, empty, heading, muted, quotaMeter, sentence, usable, workerBadge, workloadTable } from "../parts.js";
import { link } from "../route.js";

const NAMED_QUEUES = 7;
const MOST_ROWS = 12;

export const title = () => "Overview";

export function resourcesOf(queues) {
  return byInterest((queues ?? []).flatMap((queue) => queue.usage.filter((u) => u.used || u.nominalQuota).map((u) => u.resource)));
}

export function totalOf(queue, resource) {
  const entries = queue.usage.filter((entry) => entry.resource === resource);
  const total = (field) => sum(entries, (entry) => entry[field]);
  return { resource, used: total("used"), nominalQuota: total("nominalQuota"), borrowed: total("borrowed") };
}

export async function load(chosen, status) {
  const resource = chosen.resource ?? resourcesOf(status.queues)[0] ?? "cpu";
  const [trends, latest] = await Promise.all([
    status.queues && report("trends", { resource, seconds: chosen.seconds }),
    status.workloads && report("workloads", { namespace: status.namespace, limit: 6 }),
  ]);
  return { resource, trends, latest };
}

export function render({ resource, trends, latest }, chosen, status) {
  const all = h("a", { href: link("workloads") }, "All workloads");
  return [
    heading(status.workers || !status.namespace ? "Fleet" : status.namespace, trends && chartControls(chosen, resourcesOf(status.queues), resource)),
    h("div.tiles", {}, tiles(status, resource)),
    status.trouble.length > 0 && card("Needs attention", null, h("ul.trouble", {}, status.trouble.map(troubleItem))),
    trends && h("div.pair.uneven", {}, charts(status.queues, trends, resource)),
    h("div.pair", {}, status.queues && queuesCard(status.queues, resource), status.workers && workersCard(status.workers, resource)),
    latest && card("Latest workloads", all, latest.items.length ? workloadTable(latest.items) : empty("No job has been queued yet", "Label a job with kueue.x-k8s.io/queue-name, and apply it.")),
    !latest && empty("You may not list jobs here", `Choose a namespace of yours under Workloads, or with \`hub ui -n NAME\`.`),
  ];
}

function tiles({ workers, workloads, namespace }, resource) {
  const tile = (label, figure, detail, href) => h("a.tile", { href }, h("span", {}, label), h("strong", {}, figure), h("small", {}, detail));
  const made = [];
  if (workers) {
    const connected = workers.filter((worker) => worker.active).length;
    const entries = workers.flatMap((worker) => worker.resources.filter((entry) => entry.resource === resource));
    const [used, whole] = [sum(entries, (entry) => entry.used), sum(entries, (entry) => usable(entry) ?? entry.used)];
    const share = whole ? `${Math.round((100 * used) / whole)}% of what the hub may use` : "No worker has any";
    made.push(
      tile("Workers connected", [connected, muted(` / ${workers.length}`)], plural(sum(workers, (worker) => worker.nodes), "node"), link("workers")),
      tile(`${resourceName(resource)} in use`, [amount(resource, used), muted(` / ${amount(resource, whole)}`)], share, link("queues")),
    );
  }
  if (workloads) {
    const groups = (...states) => workloads.filter((group) => states.includes(group.state));
    const count = (chosen) => number(sum(chosen, (group) => group.count));
    const waiting = groups("pending", "inadmissible", "suspended", "reserved");
    const oldest = waiting.map((group) => group.oldest).sort()[0];
    made.push(
      tile("Running", count(groups("admitted", "running", "stopping")), namespace ? `In ${namespace}` : "In all namespaces", link("workloads", { show: "running" })),
      tile("Waiting", count(waiting), oldest ? `The oldest for ${span(oldest)}` : "Nothing is in line", link("workloads", { show: "waiting" })),
    );
  }
  return made;
}

function troubleItem({ severity, subject, message }) {
  return h("li", {}, badge(subject, severity), h("span", {}, sentence(message)));
}

function charts(queues, trends, resource) {
  const names = queues.map((queue) => queue.name);
  const series = (rows, field) => {
    const totals = new Map(names.map((name) => [name, 0]));
    for (const row of rows) totals.set(row.clusterQueue, (totals.get(row.clusterQueue) ?? 0) + row[field]);
    const largest = names.filter((name) => totals.get(name)).sort((a, b) => totals.get(b) - totals.get(a)).slice(0, NAMED_QUEUES).sort();
    const one = (name, fill, wanted) => ({ name, colour: fill, style: "stacked", values: valuesOf(rows.filter(wanted), field) });
    const others = one("other queues", "var(--faint)", (row) => !largest.includes(row.clusterQueue));
    const named = largest.map((name) => one(name, colour(names.indexOf(name)), (row) => row.clusterQueue === name));
    if (!named.length) return [{ ...others, name: "all queues" }];
    return [...others.values.values()].some(Boolean) ? [...named, others] : named;
  };
  const inUse = new Set(trends.usage.filter((row) => row.used).map((row) => row.clusterQueue));
  const theirs = trends.usage.filter((row) => !inUse.size || inUse.has(row.clusterQueue));
  const quota = { name: "their quota", colour: "var(--muted)", style: "dashed", values: valuesOf(theirs, "quota") };
  const timing = { until: trends.until, step: trends.stepSeconds };
  return [
    card(`${resourceName(resource)} in use, by queue`, null, chart([...series(trends.usage, "used"), quota], { ...timing, format: (value) => amount(resource, value) })),
    card("Pending workloads", null, chart(series(trends.counts, "pending"), timing)),
  ];
}

function queuesCard(queues, resource) {
  const row = (queue, index) =>
    h(
      "a.row",
      { href: link("queues", { queue: queue.name }) },
      h("span.name", {}, queue.name, h("small", {}, queue.active ? `${queue.admitted} admitted · ${queue.pending} pending` : queue.reason)),
      quotaMeter("", totalOf(queue, resource), colour(index)),
    );
  const aside = muted(`${resourceName(resource)} against quota; striped is borrowed`);
  return card("Queues", aside, queues.length ? limited(queues.map(row), "queues") : empty("No ClusterQueues", "Apply one to the manager with kubectl."));
}

function workersCard(workers, resource) {
  const row = (worker) =>
    h(
      "a.row",
      { href: link("workers") },
      h("span.name", {}, worker.name, h("small", {}, [worker.nodes !== null && plural(worker.nodes, "node"), plural(worker.jobs, "job")].filter(Boolean).join(" · "))),
      (worker.active && capacityMeters(worker, (name) => name === resource)[0]) || h("span"),
      workerBadge(worker),
    );
  const aside = muted(`${resourceName(resource)} against what is usable`);
  return card("Workers", aside, workers.length ? limited(workers.map(row), "workers") : empty("No workers", "Add one with `hub cluster add NAME --context CTX`."));
}

function limited(rows, page) {
  return [rows.slice(0, MOST_ROWS), rows.length > MOST_ROWS && h("a.row", { href: link(page) }, `All ${rows.length} ${page}`)];
}
