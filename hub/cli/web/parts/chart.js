// Time series as SVG. The plot stretches to any size; its labels are ordinary text beside it.

import { h, redraw } from "../dom.js";
import { dayOf, moment, number } from "../figures.js";
import { card, empty } from "./basics.js";

const TICKS = 5;
const ROUND_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

// The title of the chart whose values are shown, and their time.
let cursor;

export const chartCard = (title, aside, series, options) => card(title, aside, chart(title, series, options));

// A series has a name, a colour, a Map from time to value, and a style: stacked, dashed, dots or bars.
function chart(title, series, { until, step, format = number, formatLevel = format, inSeconds = false, inDays = false, nothing = "No samples yet" }) {
  const times = [...new Set(series.flatMap((each) => [...each.values.keys()]))].sort((a, b) => a - b);
  if (!times.length) return h("div.chart.bare", {}, empty(nothing));
  const margin = series.some((each) => each.style === "bars") ? step / 2 : 0;
  const since = Math.min(times[0], until - 6 * step) - margin;
  const end = Math.max(times.at(-1), until - step) + margin;
  const layers = stack(series, times);
  const [gap, lines] = scale(Math.max(...layers.flatMap((layer) => layer.points.map((point) => point.top))), inSeconds);
  const x = (time) => (100 * (time - since)) / (end - since);
  const y = (value) => 100 - (100 * value) / (gap * lines);
  const levels = Array.from({ length: lines + 1 }, (_, index) => gap * (lines - index));
  const everyFew = (_, index) => (times.length - 1 - index) % Math.ceil(times.length / TICKS) === 0;
  const ticks = inDays ? times.filter(everyFew) : Array.from({ length: TICKS }, (_, index) => since + ((end - since) * index) / (TICKS - 1));
  const plot = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    levels.map((level) => h("path.level", { d: `M0 ${y(level)}H100` })),
    layers.map((layer) => shapes(layer, x, y, step)),
  );
  const time = cursor?.title === title ? nearest(times, cursor.time) : times.at(-1);
  const when = inDays ? utcDay(time) : moment(time * 1000);
  const values = series.filter((each) => each.values.has(time)).map((each) => [each, format(each.values.get(time))]);
  const tip = h("div.tip", { class: x(time) > 50 && "leftwards", style: `--at: ${x(time)}%` }, h("small", {}, when), values.map(([each, value]) => h("div", {}, key(each), h("b", {}, value))));
  const spoken = `${when}: ${values.map(([each, value]) => `${each.name} ${value}`).join(", ")}`;
  const reading = { ...slider(title, times, time, (share) => since + share * (end - since)), "aria-valuetext": spoken };
  return h(
    "div.chart",
    {},
    h("div.levels", {}, levels.map((level) => h("span", {}, formatLevel(level)))),
    h("div.plot", reading, plot, cursor?.title === title && [h("div.rule", { style: `left: ${x(time)}%` }), tip]),
    h("div.ticks", {}, ticks.map((each) => h("span", { style: `--at: ${x(each)}%` }, inDays ? dayTick(each, end - since) : tick(each, end - since)))),
    h("div.legend", {}, series.map(key)),
  );
}

const nearest = (times, time) => times.reduce((best, each) => (Math.abs(each - time) < Math.abs(best - time) ? each : best));

// The pointer, a finger or the arrow keys choose the time whose values are shown.
function slider(title, times, time, timeAt) {
  const show = (next) => {
    if (next?.title === cursor?.title && next?.time === cursor?.time) return;
    cursor = next;
    // Removing an element blurs it, in the middle of a redraw.
    queueMicrotask(redraw);
  };
  const point = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    show({ title, time: nearest(times, timeAt((clientX - left) / width)) });
  };
  const onkeydown = (event) => {
    if (event.key === "Escape") show(null);
    if (!(event.key in STEPS) || event.altKey) return;
    event.preventDefault();
    show({ title, time: times[Math.max(0, Math.min(times.length - 1, times.indexOf(time) + STEPS[event.key]))] });
  };
  return {
    tabindex: 0,
    role: "slider",
    "aria-label": `${title}. The arrow keys choose a time`,
    "aria-valuemax": times.length - 1,
    "aria-valuenow": times.indexOf(time),
    onkeydown,
    onpointerdown: point,
    onpointermove: point,
    onpointerleave: ({ currentTarget }) => currentTarget === document.activeElement || show(null),
    onfocus: () => cursor?.title === title || show({ title, time: times.at(-1) }),
    onblur: () => cursor?.title === title && show(null),
  };
}

const key = (series) => h("span.key", { key: series.name }, h("i", { class: series.style, style: `--fill: ${series.colour}` }), series.name);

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
  const bar = ({ time, top }) => `M${x(time - 0.4 * step)} 100V${y(top)}H${x(time + 0.4 * step)}V100Z`;
  if (style === "bars") return path("bars", points.map(bar).join(""));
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

// With both the day and the year, they would run into each other on a phone.
function dayTick(time, seconds) {
  const beside = seconds > 366 * 86400 ? { year: "numeric" } : { day: "numeric" };
  return new Date(time * 1000).toLocaleDateString(undefined, { month: "short", ...beside, timeZone: "UTC" });
}

function utcDay(time) {
  const date = new Date(time * 1000);
  return dayOf(new Date(date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate()));
}
