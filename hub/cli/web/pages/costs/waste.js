// What was spent for nothing: by how attempts ended, by job, before the pods ran, and on idle GPUs.

import { orRefusal, report } from "../../api.js";
import { h } from "../../dom.js";
import { groupedBy, hoursName, number } from "../../figures.js";
import { money, sumOfMoney } from "../../money.js";
import { badge, card, empty, footnote, muted, table, tile } from "../../parts/basics.js";
import { isLimit, MOST, showMore, tabs, valuesIn } from "../../parts/controls.js";
import { jobTable } from "../../parts/jobs.js";
import { meter } from "../../parts/meters.js";
import { hoursOf, nothingUsed, percent, priced, unpricedNotice } from "./amounts.js";
import { idleCard, leastUsedCard } from "./idle.js";
import { periodName } from "./period.js";

const FIRST_JOBS = 10;
const SORTS = [["", "Most wasted"], ["cost", "Costliest"]];

export const checks = { sort: valuesIn(SORTS), limit: isLimit };

export async function load(asked, chosen) {
  const limit = Number(chosen.limit ?? FIRST_JOBS);
  const [found, idle] = await Promise.all([orRefusal(report("waste", { ...asked, sort: chosen.sort, limit: Math.min(limit + 1, MOST) })), orRefusal(report("idle", asked))]);
  return { ...found, rows: found.outcomes, idle, limit };
}

export function render({ rows, readiness, total, jobs, idle, limit }, { period, resource, chosen }) {
  if (!rows.length) return [nothingUsed(), idleCard(idle)];
  const hours = (field, among = rows) => hoursOf(among, resource, field);
  // Money where there is any, and else the hours.
  const figure = (label, cost, amount, remark) =>
    total.cost === null ? tile(label, `${number(amount)} h`, [hoursName(resource), remark]) : tile(label, money(cost ?? 0), [`${number(amount)} ${hoursName(resource)}`, remark]);
  const share = total.cost === null ? percent(hours("wastedHours"), hours("hours")) : percent(total.wastedCost, total.cost);
  const shown = jobs.slice(0, limit);
  const neverReady = hours("hours", readiness.filter((row) => row.readiness === "not_ready"));
  return [
    h(
      "div.tiles.long",
      {},
      figure(total.cost === null ? "Used" : "Cost", total.cost, hours("hours"), periodName(period)),
      figure("Wasted", total.wastedCost, hours("wastedHours"), `${share} of what was used`),
      figure("Held before the pods ran", total.heldCost, hours("heldHours"), neverReady > 0 && `${number(neverReady)} of them for pods that have never run`),
      hours("lostHours") > 0 && figure("On lost workers", total.lostCost, hours("lostHours"), "In no other figure"),
    ),
    unpricedNotice(rows, total),
    card("By outcome", muted("How each attempt ended"), outcomeTable(rows, total, resource)),
    idleCard(idle),
    card("By job", tabs("Order", "sort", chosen.sort, SORTS), shown.length ? jobCosts(shown) : empty(chosen.sort ? "No job of this time is in the history" : "No job in the history wasted anything")),
    showMore({ items: shown, more: jobs.length > limit || jobs.length === MOST }, { limit }, "Narrow the period or the namespace for the others."),
    leastUsedCard(idle),
  ];
}

function outcomeTable(rows, total, resource) {
  const isPriced = total.cost !== null;
  const size = (some, cost, hours) => (isPriced ? Number(sumOfMoney(some, cost)) : hoursOf(some, resource, hours));
  const whole = size(rows, "cost", "hours");
  const share = (some) => {
    const [all, wasted] = [size(some, "cost", "hours"), size(some, "wastedCost", "wastedHours")];
    return meter(null, percent(all, whole), { used: wasted, beside: all - wasted, whole, colour: "var(--series-7)" });
  };
  const columns = [
    ["Outcome", ([{ outcome }]) => badge(outcome), "name"],
    [hoursName(resource), (some) => number(hoursOf(some, resource)), "number"],
    ["Hours before pods ran", (some) => number(hoursOf(some, resource, "heldHours")), "number"],
    ["Cost", (some) => priced(sumOfMoney(some, "cost")), "number"],
    isPriced ? ["Wasted cost", (some) => priced(sumOfMoney(some, "wastedCost")), "number"] : ["Wasted hours", (some) => number(hoursOf(some, resource, "wastedHours")), "number"],
    [isPriced ? "Share of the cost" : "Share of the hours", share, "wide"],
  ];
  const outcomes = [...groupedBy(rows, (row) => row.outcome).values()].sort((a, b) => size(b, "cost", "hours") - size(a, "cost", "hours"));
  return [
    table(columns, outcomes, ([{ outcome }]) => outcome),
    footnote("Orange is wasted: all of an attempt that failed or was preempted, evicted, lost or refused, and what the others held before their pods ran."),
  ];
}

function jobCosts(jobs) {
  const [used, wasted, unit] = jobs.some((job) => job.gpuHours > 0) ? ["gpuHours", "wastedGpuHours", "GPU-hours"] : ["cpuHours", "wastedCpuHours", "CPU-hours"];
  const columns = [
    [unit, (job) => number(job[used]), "number"],
    ["Wasted hours", (job) => number(job[wasted]), "number"],
    ["Cost", (job) => [priced(job.cost), job.cost !== null && job.isPartlyUnpriced && h("small", {}, "partly unpriced")], "number"],
    ["Wasted cost", (job) => job.wastedCost && money(job.wastedCost), "number"],
    ["Cost before pods ran", (job) => job.heldCost && money(job.heldCost), "number"],
  ];
  return [
    jobTable(jobs.map((job) => ({ ...job, id: job.workloadId })), ["Job", "State", "Queue", ...columns]),
    footnote("These are the jobs that ran in this time, each with all that it has ever used."),
  ];
}
