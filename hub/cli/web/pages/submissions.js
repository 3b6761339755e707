import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { ago, number } from "../figures.js";
import { dotted, empty, heading, listCard, sentence, table } from "../parts/basics.js";
import { isLimit, limitOf, namespaceField, showMore } from "../parts/controls.js";
import { keyOf, merged, progress, submissionBadge } from "../parts/progress.js";
import { submissionLink } from "../route.js";

const COLUMNS = [
  ["Submission", (each) => [h("a", { href: submissionLink(each) }, each.submission), h("small", {}, dotted(each.namespace, each.jobKind, each.submitter))], "name"],
  ["State", submissionBadge, "state"],
  ["Jobs", (each) => number(each.total), "number"],
  ["Cap", (each) => (each.maxRunning === null ? null : `${number(each.maxRunning)} at a time`)],
  ["Submitted", (each) => ago(each.submittedAt)],
  ["Progress", (each) => [progress(each), each.message && h("small", {}, sentence(each.message))], "wide"],
];

export const title = () => "Submissions";
export const checks = () => ({ limit: isLimit });
export const load = (chosen, status) => orRefusal(report("submissions", { namespace: chosen.namespace ?? status.namespace, limit: limitOf(chosen) }));

export function render(found, chosen, status) {
  const nothing = empty("No submissions", "Queue many jobs at once with `hub submit -f FILE --params FILE.csv`.");
  return [
    heading("Submissions", h("div.filters", {}, namespaceField(chosen, status))),
    listCard(found, (rows) => table(COLUMNS, merged(rows), keyOf), nothing),
    showMore(found, chosen, "Choose a namespace for the others."),
  ];
}
