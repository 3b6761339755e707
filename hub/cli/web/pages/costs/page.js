// Three views of what is spent: the bill, the budgets, and the waste.

import { h } from "../../dom.js";
import { hoursName } from "../../figures.js";
import { card, empty, footnote, heading, muted, notice, sentence } from "../../parts/basics.js";
import { budgetTable } from "../../parts/budgets.js";
import { namespaceField, resourceChoice, tabs, valuesIn } from "../../parts/controls.js";
import { resourcesIn } from "./amounts.js";
import * as bill from "./bill.js";
import { periodChecks, periodChoice, periodOf } from "./period.js";
import * as waste from "./waste.js";

const VIEWS = [["", "Bill"], ["budgets", "Budgets"], ["waste", "Waste"]];

const viewOf = (chosen) => (chosen.view === "waste" ? waste : bill);

export const title = () => "Costs";
export const checks = () => ({ view: valuesIn(VIEWS), ...periodChecks, ...bill.checks, ...waste.checks });

export async function load(chosen, status) {
  if (!("budgets" in status)) throw new Error("the hub is older than this page, and keeps no costs");
  if (chosen.view === "budgets") return null;
  const period = periodOf(chosen);
  return { period, found: await viewOf(chosen).load({ namespace: chosen.namespace ?? status.namespace, from: period.from, to: period.to }, chosen, status) };
}

export function render(loaded, chosen, status) {
  const top = heading("Costs", tabs("View", "view", chosen.view, VIEWS));
  if (!loaded) return [top, budgets(status)];
  const { period, found } = loaded;
  // The resource only chooses whose hours are shown. A cost is always that of all.
  const used = resourcesIn(found.rows ?? []);
  const resource = used.includes(chosen.resource) ? chosen.resource : used[0];
  return [
    top,
    h("div.choices", {}, periodChoice(period), resourceChoice(used, resource, hoursName), h("div.filters", {}, namespaceField(chosen, status))),
    found.refusal ? notice("error", sentence(found.refusal)) : viewOf(chosen).render(found, { period, resource, chosen }),
  ];
}

function budgets(status) {
  if (!status.budgets) return card("Budgets", null, empty("You may not list queues here", "Choose a namespace of yours with `hub ui -n NAME`."));
  const how = "An admin sets one with `kubectl annotate clusterqueue NAME federation.hub/budget=nvidia.com/gpu=5000h/month`, or on a LocalQueue, or in money as cost=300/day.";
  if (!status.budgets.length) return card("Budgets", null, empty(status.queues ? "No queue has a budget" : "None of your queues has a budget", how));
  const pace = "The pace is the faster of what runs now and the mean of this period. Periods begin at midnight UTC.";
  return card("Budgets", muted("A mark is how much of the period has passed"), budgetTable(status.budgets), footnote(pace));
}
