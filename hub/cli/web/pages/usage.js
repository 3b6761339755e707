import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { byInterest, countsBytes, number, resourceName, sum } from "../figures.js";
import { card, empty, footnote, heading, muted, notice, sentence, table, tile } from "../parts/basics.js";
import { chartCard } from "../parts/chart.js";
import { colour } from "../parts/colours.js";
import { field, namespaceField, resourceChoice, select, tabs, valuesIn } from "../parts/controls.js";
import { meter } from "../parts/meters.js";
import { choose } from "../route.js";

const DAY = 86400;
const USUAL_DAYS = 30;
const MOST_ROWS = 200;
const PERIODS = [["7", "7 d"], ["", "30 d"], ["90", "90 d"], ["365", "1 y"]];
export const GROUPS = { namespace: "Namespace", user: "User", queue: "ClusterQueue", localqueue: "LocalQueue", flavor: "Flavor", worker: "Worker", kind: "Kind", label: "Label" };

export const title = () => "Usage";
export const checks = () => ({ days: valuesIn(PERIODS), by: Object.keys(GROUPS) });

export async function load(chosen, status) {
  const namespace = chosen.namespace ?? status.namespace;
  const by = chosen.by ?? (status.namespace ? "user" : "namespace");
  const today = Math.floor(Date.now() / 1000 / DAY) * DAY;
  const times = Array.from({ length: Number(chosen.days ?? USUAL_DAYS) }, (_, index) => today - index * DAY).reverse();
  const usage = (query) => orRefusal(report("usage", { namespace, from: dayOf(times[0]), ...query }));
  const label = by === "label" && chosen.label;
  const [days, groups] = await Promise.all([usage({ by: "day" }), by === "label" && !label ? null : usage({ by, label })]);
  return { by, times, days, groups };
}

const dayOf = (time) => new Date(time * 1000).toISOString().slice(0, 10);

export function render({ by, times, days, groups }, chosen, status) {
  const used = byInterest((days.items ?? []).map((item) => item.resource));
  const resource = chosen.resource ?? used[0];
  const filters = h("div.filters", {}, namespaceField(chosen, status));
  const top = heading("Usage", filters, resource && resourceChoice(byInterest([...used, resource]), resource), tabs("Period", "days", chosen.days, PERIODS));
  if (days.refusal) return [top, notice("error", sentence(days.refusal))];
  if (!used.includes(resource)) return [top, h("section.card", {}, empty(resource ? `No “${resource}” was used in this time` : "Nothing was used in this time"))];
  const unit = countsBytes(resource) ? "GiB-hours" : `${resourceName(resource)}-hours`;
  const ofResource = (found) => found.items.filter((item) => item.resource === resource);
  const byDay = new Map(ofResource(days).map((item) => [item.day, item.hours]));
  const [hours, lost] = ["hours", "lostHours"].map((name) => sum(ofResource(days), (item) => item[name]));
  const series = { name: unit, colour: colour(0), style: "bars", values: new Map(times.map((time) => [time, byDay.get(dayOf(time)) ?? 0])) };
  const grouping = h(
    "div.filters",
    {},
    select("Group by", by, Object.entries(GROUPS), (value) => choose({ by: value })),
    by === "label" && field("label", "Label", "A label's key", chosen),
  );
  return [
    top,
    h("div.tiles", {}, tile(unit, number(hours), `From ${days.from} to ${days.to}, in UTC`), tile("Lost hours", number(lost), "On workers that were lost, and not part of the total")),
    chartCard("By day", null, [series], { until: times.at(-1), step: DAY, inDays: true }),
    card("Shares", grouping, !groups ? empty("Type the key of a label") : groups.refusal ? notice("error", sentence(groups.refusal)) : shares(ofResource(groups), by, unit, hours)),
  ];
}

function shares(items, by, unit, total) {
  const largest = [...items].sort((a, b) => b.hours - a.hours).slice(0, MOST_ROWS);
  const columns = [
    [GROUPS[by], (item) => item[by] ?? muted("none"), "name"],
    [unit, (item) => number(item.hours), "number"],
    ["Lost", (item) => number(item.lostHours), "number"],
    ["Share", (item) => meter(null, `${Math.round((100 * item.hours) / (total || 1))}%`, { used: item.hours, whole: total }), "wide"],
  ];
  const rest = items.length > MOST_ROWS && `These are the largest ${MOST_ROWS} of ${number(items.length)}. `;
  return [table(columns, largest, (item) => item[by]), footnote(rest, sentence("Hours are what jobs requested, times how long they ran. `hub usage -o csv` exports them."))];
}
