import { report } from "../api.js";
import { h } from "../dom.js";
import { amount, number, plural, resourceName, span, sum } from "../figures.js";
import { badge, card, dotted, empty, footnote, heading, muted, notice, sentence, tile } from "../parts/basics.js";
import { budgetMeters, budgetsOfLocalQueue } from "../parts/budgets.js";
import { chartCard } from "../parts/chart.js";
import { colourOf } from "../parts/colours.js";
import { rangeChoice, resourceChoice } from "../parts/controls.js";
import { jobTable, STATES } from "../parts/jobs.js";
import { capacityMeters, flavorMeters, quotaMeters, workerBadge } from "../parts/meters.js";
import { chartChecks, resourceOf, resourcesOf, trendsOf } from "../parts/queues.js";
import { stackedByQueue, valuesOf } from "../parts/series.js";
import { link, workloadLink } from "../route.js";

const MOST_ROWS = 12;
const FIRST_TROUBLES = 5;

export const title = () => "Overview";
export const checks = chartChecks;

export async function load(chosen, status) {
  const resource = resourceOf(chosen, status);
  const [trends, latest] = await Promise.all([
    trendsOf(status, { resource, seconds: chosen.seconds }),
    status.workloads && report("workloads", { namespace: status.namespace, limit: 6 }),
  ]);
  return { resource, trends, latest };
}

export function render({ resource, trends, latest }, chosen, status) {
  const all = h("a", { href: link("workloads") }, "All workloads");
  const nothing = empty("No job has been queued yet", "Start one with `hub run`, or label a job with kueue.x-k8s.io/queue-name and apply it.");
  return [
    heading(status.workers || !status.namespace ? "Fleet" : status.namespace, trends && [resourceChoice(resourcesOf(status), resource), rangeChoice(chosen)]),
    h("div.tiles", {}, status.workers && fleetTiles(status, resource), status.workloads && jobTiles(status)),
    status.trouble.length > 0 && card("Needs attention", null, troubleList(status.trouble)),
    (!status.queues || status.namespace) && h("div.cards", {}, status.localQueues?.map((queue) => ownQueue(queue, status))),
    trends && h("div.pair.uneven", {}, charts(trends, resource)),
    h("div.pair", {}, status.queues && queuesCard(status.queues, resource), status.workers && workersCard(status.workers, resource)),
    latest && card("Latest workloads", all, latest.items.length ? jobTable(latest.items) : nothing),
    !latest && empty("You may not list jobs here", "Choose a namespace of yours under Workloads, or with `hub ui -n NAME`."),
  ];
}

function fleetTiles({ workers, capacity }, resource) {
  const connected = workers.filter((worker) => worker.active).length;
  const { used = 0, usable = 0, usedOnUnusable = 0 } = capacity.find((entry) => entry.resource === resource) ?? {};
  const share = usable ? `${Math.round((100 * used) / usable)}% of what the hub may use` : "No worker that takes jobs has any";
  const elsewhere = usedOnUnusable > 0 && `${amount(resource, usedOnUnusable)} more on closed or cut workers`;
  return [
    tile("Workers connected", [connected, muted(` / ${workers.length}`)], plural(sum(workers, (worker) => worker.nodes), "node"), link("workers")),
    tile(`${resourceName(resource)} in use`, [amount(resource, used), muted(` / ${amount(resource, usable)}`)], [share, elsewhere], link("queues")),
  ];
}

function jobTiles({ workloads, namespace }) {
  const groups = (show) => workloads.filter((group) => STATES[show].split(",").includes(group.state));
  const count = (chosen) => sum(chosen, (group) => group.count);
  const since = workloads.map((group) => group.waitingSince).filter(Boolean).sort((a, b) => new Date(a) - new Date(b))[0];
  const suspended = count(workloads.filter((group) => group.state === "suspended"));
  const line = [since ? `The oldest in line for ${span(since)}` : "Nothing is in line", suspended > 0 && `${number(suspended)} suspended`];
  return [
    tile("Running", number(count(groups("running"))), namespace ? `In ${namespace}` : "In all namespaces", link("workloads", { show: "running" })),
    tile("Waiting", number(count(groups("waiting"))), line, link("workloads", { show: "waiting" })),
  ];
}

function troubleList(entries) {
  const list = (some) => h("ul", {}, some.map(troubleItem));
  const rest = entries.slice(FIRST_TROUBLES);
  return h("div.trouble", {}, list(entries.slice(0, FIRST_TROUBLES)), rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), list(rest)));
}

function troubleItem({ severity, subject, message, job }) {
  const label = badge(subject, severity);
  return h("li", { key: subject }, job ? h("a", { href: workloadLink(job) }, label) : label, h("span", {}, sentence(message)));
}

function ownQueue(queue, status) {
  const others = queue.queuePending - queue.pending;
  const counts = dotted(`${number(queue.admitted)} admitted`, `${number(queue.pending)} pending`, others > 0 && `${number(others)} more from others`);
  const classes = queue.priorityClasses.map(({ name, value }) => `${name} (${value})`).join(", ");
  return card(
    `Queue ${queue.name}`,
    h("a", { href: link("queues", { queue: queue.clusterQueue }) }, counts),
    !queue.active && notice("error", sentence(queue.message)),
    quotaMeters(queue.usage, colourOf(queue.clusterQueue)),
    budgetMeters(budgetsOfLocalQueue(queue, status)),
    footnote(`The quota is that of the ClusterQueue ${queue.clusterQueue}. `, classes ? `Priority classes: ${classes}.` : "It has no priority classes."),
  );
}

function charts(trends, resource) {
  const inUse = new Set(trends.usage.filter((row) => row.used).map((row) => row.clusterQueue));
  const theirs = trends.usage.filter((row) => !inUse.size || inUse.has(row.clusterQueue));
  const quota = { name: inUse.size > 1 ? "their quota" : "quota", colour: "var(--muted)", style: "dashed", values: valuesOf(theirs, "quota") };
  const timing = { until: trends.until, step: trends.stepSeconds };
  return [
    chartCard(`${resourceName(resource)} in use, by queue`, null, [...stackedByQueue(trends.usage, "used"), quota], { ...timing, format: (value) => amount(resource, value) }),
    chartCard("Pending workloads", null, stackedByQueue(trends.counts, "pending"), timing),
  ];
}

function queuesCard(queues, resource) {
  const row = (queue) =>
    h(
      "a.row",
      { key: queue.name, href: link("queues", { queue: queue.name }) },
      h("span.name", {}, queue.name, h("small", {}, queue.active ? `${number(queue.admitted)} admitted · ${number(queue.pending)} pending` : queue.reason)),
      flavorMeters(queue.usage, resource, colourOf(queue.name)),
    );
  const aside = muted(`${resourceName(resource)} against quota; striped is borrowed`);
  return card("Queues", aside, queues.length ? limited(queues.map(row), "queues") : empty("No ClusterQueues", "Apply one to the manager with kubectl."));
}

function workersCard(workers, resource) {
  const row = (worker) =>
    h(
      "a.row",
      { key: worker.name, href: link("workers") },
      h("span.name", {}, worker.name, h("small", {}, dotted(worker.nodes !== null && plural(worker.nodes, "node"), plural(worker.jobs, "job")))),
      (worker.active && capacityMeters(worker, (name) => name === resource)[0]) || h("span"),
      workerBadge(worker),
    );
  const aside = muted(`${resourceName(resource)} against what is usable`);
  return card("Workers", aside, workers.length ? limited(workers.map(row), "workers") : empty("No workers", "Add one with `hub cluster add NAME --context CTX`."));
}

function limited(rows, page) {
  return [rows.slice(0, MOST_ROWS), rows.length > MOST_ROWS && h("a.row", { href: link(page) }, `All ${rows.length} ${page}`)];
}
