import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { amount, duration, number, plural, resourceName, span } from "../figures.js";
import { badge, card, empty, footnote, heading, muted, notice, sentence, table } from "../parts/basics.js";
import { budgetsOfClusterQueue, budgetTable } from "../parts/budgets.js";
import { chartCard } from "../parts/chart.js";
import { colour, colourOf } from "../parts/colours.js";
import { rangeChoice, resourceChoice } from "../parts/controls.js";
import { jobTable } from "../parts/jobs.js";
import { flavorMeters, quotaMeters } from "../parts/meters.js";
import { chartChecks, queuesOf, resourceOf, resourcesOf, trendsOf } from "../parts/queues.js";
import { valuesOf } from "../parts/series.js";
import { current, link, pin } from "../route.js";

const PERIODS = { 60: "minute", 3600: "hour", 86400: "day" };
const HEAD = 10;

export const title = () => "Queues";
export const checks = chartChecks;

export async function load(chosen, status) {
  const [queues, resource] = [queuesOf(status), resourceOf(chosen, status)];
  const busiest = [...queues].sort((a, b) => b.pending + b.admitted - a.pending - a.admitted)[0];
  const name = chosen.queue ?? busiest?.name;
  if (current().page === "queues" && !current().chosen.queue) pin({ queue: name });
  const queue = queues.find((each) => each.name === name);
  const [trends, line] = await Promise.all([
    trendsOf(status, { queue: queue?.name, resource, seconds: chosen.seconds }),
    queue && status.workloads && orRefusal(report("line", { namespace: status.namespace, queue: name, limit: HEAD })),
  ]);
  return { name, queue, resource, trends, line };
}

export function render({ name, queue, resource, trends, line }, chosen, status) {
  const queues = queuesOf(status);
  const none = status.queues ? empty("No ClusterQueues", "Apply one to the manager with kubectl.") : empty("No queues to show", "You may not list ClusterQueues, and see no LocalQueue.");
  return [
    heading("Queues", resourceChoice(resourcesOf(status), resource), trends && rangeChoice(chosen)),
    name && !queue && notice("warning", `There is no ClusterQueue “${name}” that you can see. It may have been deleted.`),
    h("section.card.short", { "aria-label": "Queues" }, queues.length ? queueTable(queues, queue, resource, trends) : none),
    queue && details(queue, resource, trends, line, budgetsOfClusterQueue(queue.name, status)),
    status.teams?.length > 1 && teamsCard(status.teams),
  ];
}

const longest = ["Oldest in line", (each) => each.waitingSince && span(each.waitingSince), "number"];
const counts = [["Pending", (each) => number(each.pending), "number"], ["Admitted", (each) => number(each.admitted), "number"]];

function queueTable(queues, chosen, resource, trends) {
  const wait = (field) => (queue) => {
    const summary = trends.waitSummary.find((each) => each.clusterQueue === queue.name);
    return summary?.started ? duration(summary[field]) : null;
  };
  const columns = [
    ["ClusterQueue", (each) => [h("a", { href: link("queues", { queue: each.name }) }, each.name), each.cohort && h("small", {}, `in ${each.cohort}`)], "name"],
    ["State", (each) => (each.active ? badge("Active") : badge(each.reason, "error")), "state"],
    ...counts,
    longest,
    ["Median wait", wait("p50"), "number"],
    ["90% within", wait("p90"), "number"],
    [`${resourceName(resource)} against quota`, (each) => flavorMeters(each.usage, resource, colourOf(each.name)), "wide"],
  ];
  const period = footnote(`The median and the 90% are of jobs that started in the last ${duration(trends.waitSummarySeconds)}.`);
  return [table(columns, queues, (each) => each.name, (each) => each.name === chosen?.name), period];
}

function teamsCard(teams) {
  const name = (team) => h("a", { href: link("workloads", { show: "waiting", namespace: team.namespace, queue: team.clusterQueue }) }, team.namespace);
  const columns = [["Namespace", name, "name"], ["Queue", (team) => team.clusterQueue, "wraps"], ...counts, longest];
  return card("Teams", muted("The longest wait first"), h("div.short", {}, table(columns, teams, (team) => `${team.namespace}/${team.clusterQueue}`)));
}

function details(queue, resource, trends, line, budgets) {
  const quota = card("Quota", muted("Striped is borrowed"), quotaMeters(queue.usage, colourOf(queue.name)));
  return [
    h("h2.subject", {}, queue.name),
    !queue.active && notice("error", sentence(queue.message)),
    budgets.length > 0 && card("Budgets", null, h("div.short", {}, budgetTable(budgets))),
    line && lineCard(queue, line),
    h("div.pair", {}, charts(colourOf(queue.name), resource, trends), quota),
  ];
}

function charts(fill, resource, trends) {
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
  return [
    chartCard(`${resourceName(resource)} in use`, null, usage, { ...timing, format: (value) => amount(resource, value) }),
    chartCard("Wait until the first start", muted(`By ${PERIODS[trends.waitStepSeconds]}`), waits, forWaits),
    chartCard("Pending workloads", null, pending, timing),
  ];
}

function lineCard(queue, { items, total, visible, refusal }) {
  if (refusal) return card("Next in line", null, notice("warning", sentence(refusal)));
  const all = h("a", { href: link("workloads", { show: "waiting", queue: queue.name }) }, "All that wait");
  const share = visible < total ? `the ${number(visible)} that you can see, of ${plural(total, "job")}` : plural(total, "job");
  return card(
    "Next in line",
    all,
    items.length ? jobTable(items, ["Job", "State", "Position", "Priority", "In line for", "Why"]) : empty(total ? "None of yours is in line" : "Nothing is in line"),
    items.length > 0 && items.length < total && footnote(`The first ${items.length} of ${share} in line.`),
  );
}
