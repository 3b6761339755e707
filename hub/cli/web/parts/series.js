// From the rows of a report to the series of a chart.

import { colourOf } from "./colours.js";

const NAMED_QUEUES = 7;

export function valuesOf(rows, field) {
  const values = new Map();
  for (const row of rows) values.set(row.time, (values.get(row.time) ?? 0) + row[field]);
  return values;
}

// The largest queues by name, and the others as one.
export function stackedByQueue(rows, field) {
  const totals = new Map();
  for (const row of rows) totals.set(row.clusterQueue, (totals.get(row.clusterQueue) ?? 0) + row[field]);
  const largest = [...totals.keys()].filter((name) => totals.get(name)).sort((a, b) => totals.get(b) - totals.get(a)).slice(0, NAMED_QUEUES).sort();
  const one = (name, colour, wanted) => ({ name, colour, style: "stacked", values: valuesOf(rows.filter(wanted), field) });
  const others = one("other queues", "var(--faint)", (row) => !largest.includes(row.clusterQueue));
  const named = largest.map((name) => one(name, colourOf(name), (row) => row.clusterQueue === name));
  if (!named.length) return [{ ...others, name: "all queues" }];
  return [...others.values.values()].some(Boolean) ? [...named, others] : named;
}
