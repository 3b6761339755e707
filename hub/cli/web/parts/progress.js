// How far a submission has come.

import { h } from "../dom.js";
import { groupedBy, number, sum } from "../figures.js";
import { badge } from "./basics.js";

// Each part is a word, a tone, and the report's counts that it stands for. Together they make up the total.
const PARTS = [
  ["succeeded", "good", ["succeeded"]],
  ["failed", "error", ["failed"]],
  ["refused", "error", ["refused"]],
  ["cancelled", "quiet", ["cancelled", "deleted"]],
  ["no longer known", "quiet", ["forgotten"]],
  ["on the manager", "busy", ["active"]],
  ["suspended", "warning", ["suspended"]],
  ["held after a restore", "warning", ["held"]],
  ["in the backlog", "ahead", ["waiting"]],
];
const COUNTS = ["total", "reruns", ...PARTS.flatMap(([, , counts]) => counts)];

export const unended = (each) => each.waiting + each.suspended + each.held + each.refused + each.active;

// The report has a row for each kind of job in a submission.
export function merged(rows) {
  return [...groupedBy(rows, keyOf).values()].map((group) => ({
    ...group[0],
    ...Object.fromEntries(COUNTS.map((count) => [count, sum(group, (row) => row[count])])),
    jobKind: [...new Set(group.map((row) => row.jobKind))].join(", "),
    message: group.find((row) => row.message)?.message,
  }));
}

export const keyOf = ({ namespace, submission }) => `${namespace}/${submission}`;

export function submissionBadge(each) {
  if (each.active + each.waiting) return badge("under way", "busy");
  if (each.suspended + each.held) return badge("suspended");
  if (each.failed + each.refused) return badge(each.failed ? "failed" : "refused");
  return badge(each.succeeded === each.total ? "succeeded" : each.cancelled + each.deleted ? "cancelled" : "ended");
}

export function progress(submission) {
  const parts = PARTS.map(([word, tone, counts]) => ({ word, tone, jobs: sum(counts, (count) => submission[count]) })).filter((part) => part.jobs);
  return h(
    "div.progress",
    {},
    h("div.strip", {}, parts.map(({ word, tone, jobs }) => h("i", { key: word, class: tone, style: `flex-grow: ${jobs}` }))),
    h("div.legend", {}, parts.map(({ word, tone, jobs }) => h("span.key", { key: word, class: tone }, h("i"), h("b", {}, number(jobs)), ` ${word}`))),
  );
}
