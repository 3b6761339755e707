// What was spent in the period: in all, by day, and by one or two groups.

import { orRefusal, report } from "../../api.js";
import { h } from "../../dom.js";
import { groupedBy, hoursName, number, resourceName } from "../../figures.js";
import { money, sumOfMoney } from "../../money.js";
import { card, dotted, empty, footnote, muted, notice, sentence, table, tile } from "../../parts/basics.js";
import { chartCard } from "../../parts/chart.js";
import { colour } from "../../parts/colours.js";
import { field, select } from "../../parts/controls.js";
import { meter } from "../../parts/meters.js";
import { choose } from "../../route.js";
import { GROUPS as USAGE_GROUPS } from "../usage.js";
import { hoursOf, nothingUsed, percent, priced, unpricedIn, unpricedNotice } from "./amounts.js";
import { periodName, today } from "./period.js";

const DAY = 86400;
const MOST_EMPTY_DAYS = 31;
const MOST_ROWS = 200;
const GROUPS = { ...USAGE_GROUPS, resource: "Resource", month: "Month" };

export const checks = { by: Object.keys(GROUPS), then: Object.keys(GROUPS) };

export async function load(asked, chosen, status) {
  const by = [...new Set([chosen.by ?? (status.namespace ? "user" : "namespace"), chosen.then].filter(Boolean))];
  const label = by.includes("label") && chosen.label;
  const usage = (query) => orRefusal(report("usage", { ...asked, cost: true, ...query }));
  // The report is always by resource.
  const named = by.filter((group) => group !== "resource");
  const daily = usage({ by: "day" });
  const [days, groups] = await Promise.all([daily, by.includes("label") && !label ? null : named.length ? usage({ by: named.join(), label }) : daily]);
  const words = named.map((group) => (group === "label" ? "label:KEY" : group));
  const command = `hub usage --cost --from ${asked.from} --to ${asked.to}${words.length ? ` --by ${words.join()}` : ""} ${asked.namespace ? `-n ${asked.namespace}` : "-A"} -o csv`;
  return { refusal: days.refusal, rows: days.items, total: days.total, by, groups, command };
}

export function render({ rows, total, by, groups, command }, { period, resource, chosen }) {
  if (!rows.length) return nothingUsed();
  const lost = hoursOf(rows, resource, "lostHours");
  const unpriced = hoursOf(rows, resource, "unpricedHours");
  const itsCost = sumOfMoney(rows.filter((row) => row.resource === resource), "cost");
  const list = !groups ? empty("Type the key of a label") : groups.refusal ? notice("error", sentence(groups.refusal)) : shares(groups, by, resource, command);
  return [
    h(
      "div.tiles.long",
      {},
      tile("Cost", priced(total.cost), ["Of all resources", periodName(period)]),
      tile(hoursName(resource), number(hoursOf(rows, resource)), [itsCost && `They cost ${money(itsCost)}`, unpriced > 0 && `${number(unpriced)} of them are unpriced`]),
      lost > 0 && tile("On lost workers", `${number(lost)} h`, `${hoursName(resource)} that are in no other figure`),
    ),
    unpricedNotice(rows, total),
    byDay(rows, total, period, resource),
    card("Bill", grouping(by, chosen), list),
  ];
}

// Without any price, the hours stand in.
function byDay(rows, total, period, resource) {
  const seconds = (day) => new Date(day) / 1000;
  const days = groupedBy(rows, (row) => seconds(row.day));
  const last = Math.max(...days.keys(), Math.min(seconds(period.to), seconds(today())));
  const first = Math.max(seconds(period.from), Math.min(...days.keys()) - MOST_EMPTY_DAYS * DAY);
  const isPriced = total.cost !== null;
  const asNumber = (cost) => cost && Number(cost);
  const value = (ofDay) => (!ofDay ? 0 : isPriced ? asNumber(sumOfMoney(ofDay, "cost")) : hoursOf(ofDay, resource));
  const format = isPriced ? (cost) => (cost === null ? "unpriced" : money(cost)) : number;
  const times = Array.from({ length: (last - first) / DAY + 1 }, (_, index) => first + index * DAY);
  const series = { name: isPriced ? "cost" : hoursName(resource), colour: colour(0), style: "bars", values: new Map(times.map((time) => [time, value(days.get(time))])) };
  return chartCard(`${isPriced ? "Cost" : hoursName(resource)} by day`, null, [series], { until: last, step: DAY, inDays: true, format, formatLevel: number });
}

function grouping(by, chosen) {
  const others = Object.entries(GROUPS).filter(([group]) => group !== by[0]).map(([group, title]) => [group, `and ${title}`]);
  return h(
    "div.filters",
    {},
    select("Group by", by[0], Object.entries(GROUPS), (value) => choose({ by: value })),
    select("Then by", by[1] ?? "", [["", "and nothing else"], ...others], (value) => choose({ then: value })),
    by.includes("label") && field("label", "Label", "A label's key", chosen),
  );
}

function shares({ items, total }, by, resource, command) {
  const keyOf = (row) => JSON.stringify(by.map((group) => row[group]));
  const line = ([key, rows]) => {
    const counted = by.includes("resource") ? rows[0].resource : resource;
    return { key, rows, cost: sumOfMoney(rows, "cost"), hours: hoursOf(rows, counted) };
  };
  const lines = [...groupedBy(items, keyOf)].map(line).sort((a, b) => b.cost - a.cost || b.hours - a.hours);
  const shown = lines.slice(0, MOST_ROWS);
  if (by[0] === "month") shown.sort((a, b) => b.rows[0].month.localeCompare(a.rows[0].month));
  const name = (group) => ({ rows: [row] }) => (group === "resource" ? resourceName(row.resource) : (row[group] ?? muted("none")));
  const isPriced = total.cost !== null;
  const share = (part, whole) => meter(null, percent(part, whole), { used: part, whole });
  const allHours = hoursOf(items, resource);
  const columns = [
    ...by.map((group, index) => [GROUPS[group], name(group), index ? "wraps" : "name"]),
    ["Cost", (each) => priced(each.cost), "number"],
    [by.includes("resource") ? "Hours" : hoursName(resource), (each) => number(each.hours), "number"],
    isPriced && items.some((row) => row.unpricedHours > 0) && ["Unpriced", (each) => (unpricedIn(each.rows).length ? dotted(...unpricedIn(each.rows)) : null), "wraps"],
    isPriced && ["Share of the cost", (each) => each.cost && share(Number(each.cost), Number(total.cost)), "wide"],
    !isPriced && !by.includes("resource") && ["Share of the hours", (each) => share(each.hours, allHours), "wide"],
  ];
  const rest = lines.length > MOST_ROWS && `These are the largest ${MOST_ROWS} of ${number(lines.length)}. `;
  return [
    table(columns.filter(Boolean), shown, (each) => each.key),
    footnote(rest, sentence(`Costs are what jobs requested, times how long they ran, at the prices of that time. \`${command}\` exports the bill, unrounded.`)),
  ];
}
