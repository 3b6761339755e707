// Budgets: what is spent of each, when it runs out at this pace, and when it renews.

import { h } from "../dom.js";
import { fromNow, hoursName, moment, number } from "../figures.js";
import { money } from "../money.js";
import { link } from "../route.js";
import { badge, dotted, muted, table } from "./basics.js";
import { meter } from "./meters.js";

const STATES = { spent: ["spent", "error"], nearly_spent: ["nearly spent", "warning"], within: ["within", "good"] };
const ACTIONS = { Hold: "new jobs wait", Warn: "it only warns", LowerPriority: "jobs get a lower priority", Stop: "running jobs are stopped, and new ones wait" };
const FILLS = { spent: "var(--error)", nearly_spent: "var(--series-2)" };

const keyOf = ({ namespace, queue, measure, period }) => [namespace, queue, measure, period].join(" ");
const stateBadge = (budget) => badge(...STATES[budget.state]);
const subjectOf = ({ measure, period }) => `${measure === "cost" ? "Cost" : hoursName(measure)} per ${period}`;

// Its own, and those of the LocalQueues that lead to it.
export const budgetsOfClusterQueue = (name, status) => (status.budgets ?? []).filter((budget) => budget.clusterQueue === name);

// All that count the jobs of a LocalQueue.
export function budgetsOfLocalQueue({ namespace, name, clusterQueue }, status) {
  return budgetsOfClusterQueue(clusterQueue, status).filter((budget) => !budget.namespace || (budget.namespace === namespace && budget.queue === name));
}

// The mark is how much of the period has passed.
function spentMeter(budget, label) {
  const format = budget.measure === "cost" ? money : number;
  const [start, end] = [new Date(budget.periodStart), new Date(budget.renewsAt)];
  const mark = (budget.budget * Math.max(0, Date.now() - start)) / (end - start);
  return meter(label, [format(budget.spent), muted(` / ${format(budget.budget)}`)], { used: budget.spent, whole: budget.budget, mark, colour: FILLS[budget.state] });
}

const when = (time) => h("span", {}, fromNow(time), h("small", {}, moment(time)));
const consequence = ({ state, action }) => `${state === "spent" ? "Until it renews" : "Once it is spent"}, ${ACTIONS[action]}`;

export function budgetTable(budgets) {
  const name = ({ namespace, queue, clusterQueue }) => [
    h("a", { href: link("queues", { queue: clusterQueue }) }, queue),
    h("small", {}, namespace ? `LocalQueue in ${namespace}` : "ClusterQueue"),
  ];
  const columns = [
    ["Queue", name, "name"],
    ["State", stateBadge, "state"],
    ["Budget", subjectOf, "wraps"],
    ["Spent", (budget) => h("div.budget", {}, spentMeter(budget), h("small", {}, consequence(budget))), "wide"],
    ["Runs out", (budget) => (budget.state === "spent" ? null : budget.runsOutAt ? when(budget.runsOutAt) : muted("not at this pace"))],
    ["Renews", (budget) => when(budget.renewsAt)],
  ];
  const urgency = (budget) => Object.keys(STATES).indexOf(budget.state);
  return table(columns, [...budgets].sort((a, b) => urgency(a) - urgency(b)), keyOf);
}

// For the card of a LocalQueue.
export function budgetMeters(budgets) {
  const one = (budget) => {
    const outlook = budget.state === "spent" ? consequence(budget) : budget.runsOutAt && `Runs out ${fromNow(budget.runsOutAt)} at this pace`;
    const remarks = dotted(budget.state !== "within" && stateBadge(budget), outlook, `Renews ${fromNow(budget.renewsAt)}`, !budget.namespace && `For all of ${budget.queue}`);
    return h("div.budget", { key: keyOf(budget) }, spentMeter(budget, subjectOf(budget)), h("small", {}, remarks));
  };
  return budgets.length > 0 && [h("h3", {}, "Budgets"), h("div.meters.long", {}, budgets.map(one))];
}
