// Time series as SVG. The plot stretches to any size; its labels are ordinary text beside it.

import { h } from "./dom.js";
import { dayOf, moment, number, resourceName } from "./figures.js";
import { choose } from "./route.js";
import { empty, select, tabs } from "./parts.js";

const RANGES = [["", "1 h"], ["21600", "6 h"], ["86400", "24 h"], ["604800", "7 d"], ["2592000", "30 d"]];
const COLOURS = 8;
const TICKS = 5;
const ROUND_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

export const colour = (index) => `var(--series-${index % COLOURS})`;

export function chartControls(chosen, resources, resource) {
  const options = resources.map((name) => [name, resourceName(name)]);
  const resourceChoice = options.length > 1 && select("Resource", resource, options, (name) => choose({ resource: name }));
  return [resourceChoice, tabs("seconds", chosen.seconds ?? "", RANGES)];
}

// A series has a name, a colour, a Map from time to value, and a style: stacked, line, dashed or dots.
export function chart(series, { until, step, format = number, inSeconds = false, nothing = "No samples yet" }) {
  const times = [...new Set(series.flatMap((each) => [...each.values.keys()]))].sort((a, b) => a - b);
  if (!times.length) return h("div.chart.bare", {}, empty(nothing));
  const since = Math.min(times[0], until - 6 * step);
  const end = Math.max(times.at(-1), until - step);
  const layers = stack(series, times);
  const [gap, lines] = scale(Math.max(...layers.flatMap((layer) => layer.points.map((point) => point.top))), inSeconds);
  const x = (time) => (100 * (time - since)) / (end - since);
  const y = (value) => 100 - (100 * value) / (gap * lines);
  const levels = Array.from({ length: lines + 1 }, (_, index) => gap * (lines - index));
  const ticks = Array.from({ length: TICKS }, (_, index) => since + ((end - since) * index) / (TICKS - 1));
  const plot = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": series.map((each) => each.name).join(", ") },
    levels.map((level) => h("path.level", { d: `M0 ${y(level)}H100` })),
    layers.map((layer) => shapes(layer, x, y, step)),
  );
  const columns = times.map((time, index) => {
    const left = index ? x((times[index - 1] + time) / 2) : 0;
    const right = index < times.length - 1 ? x((time + times[index + 1]) / 2) : 100;
    const rows = series.filter((each) => each.values.has(time)).map((each) => h("div", {}, key(each), h("b", {}, format(each.values.get(time)))));
    const tip = h("div.tip", { class: x(time) > 55 && "leftwards" }, h("small", {}, moment(time * 1000)), rows);
    const rule = h("div.rule", { style: `left: ${(100 * (x(time) - left)) / (right - left)}%` }, tip);
    return h("div.column", { style: `left: ${left}%; width: ${right - left}%` }, rule);
  });
  return h(
    "div.chart",
    {},
    h("div.levels", {}, levels.map((level) => h("span", {}, format(level)))),
    h("div.plot", {}, plot, columns),
    h("div.ticks", {}, ticks.map((time) => h("span", {}, tick(time, end - since)))),
    h("div.legend", {}, series.map(key)),
  );
}

export function valuesOf(rows, field) {
  const values = new Map();
  for (const row of rows) values.set(row.time, (values.get(row.time) ?? 0) + row[field]);
  return values;
}

const key = (series) => h("span.key", {}, h("i", { class: series.style, style: `--fill: ${series.colour}` }), series.name);

function stack(series, times) {
  const heights = new Map();
  return series.map((each) => {
    const isStacked = each.style === "stacked";
    const points = times.filter((time) => isStacked || each.values.has(time)).map((time) => {
      const base = isStacked ? (heights.get(time) ?? 0) : 0;
      const top = base + (each.values.get(time) ?? 0);
      if (isStacked) heights.set(time, top);
      return { time, base, top };
    });
    return { ...each, points };
  });
}

function scale(highest, inSeconds) {
  const wanted = (highest || 4) / 4;
  const power = 10 ** Math.floor(Math.log10(wanted));
  const round = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => gap >= wanted);
  const gap = inSeconds ? (ROUND_SECONDS.find((each) => each >= wanted) ?? 86400 * Math.ceil(wanted / 86400)) : round;
  return [gap, Math.max(1, Math.ceil((highest || gap) / gap))];
}

// A gap in the samples, as when no hub ran, stays a gap.
function shapes({ points, style, colour: fill }, x, y, step) {
  const runs = [];
  points.forEach((point, index) => {
    if (!index || point.time - points[index - 1].time > 3 * step) runs.push([]);
    runs.at(-1).push(point);
  });
  const through = (run, height) => run.map((point) => `${x(point.time)} ${y(point[height])}`).join("L");
  const path = (kind, d) => h("path", { class: kind, d, style: `--fill: ${fill}` });
  const area = runs.map((run) => `M${through(run, "top")}L${through([...run].reverse(), "base")}Z`).join("");
  return [
    style === "stacked" && path("area", area),
    path(`stroke ${style}`, runs.map((run) => `M${through(run, "top")}h0`).join("")),
    style === "dots" && path("stroke marks", points.map((point) => `M${through([point], "top")}h0`).join("")),
  ];
}

function tick(time, seconds) {
  const date = new Date(time * 1000);
  const precision = { hourCycle: "h23", hour: "2-digit", minute: "2-digit", second: seconds < 600 ? "2-digit" : undefined };
  return seconds > 3 * 86400 ? dayOf(date) : date.toLocaleTimeString(undefined, precision);
}
