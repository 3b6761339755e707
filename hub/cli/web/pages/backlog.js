import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, listCard } from "../parts/basics.js";
import { isLimit, limitOf, namespaceField, showMore, tabs, valuesIn } from "../parts/controls.js";
import { jobTable } from "../parts/jobs.js";
import { submissionLink } from "../route.js";

const TABS = [["", "All"], ["waiting", "Waiting"], ["suspended", "Suspended"], ["refused", "Refused"], ["held", "Restored"]];
const SUBMISSION = ["Submission", (job) => h("a", { href: submissionLink(job) }, job.submission), "wraps"];

const withCause = (job) => ({ ...job, message: job.message || "Waiting for its turn" });

export const title = () => "Backlog";
export const checks = () => ({ show: valuesIn(TABS), limit: isLimit });
export const load = (chosen, status) => orRefusal(report("backlog", { namespace: chosen.namespace ?? status.namespace, state: chosen.show, limit: limitOf(chosen) }));

export function render(found, chosen, status) {
  const nothing = empty(chosen.show || chosen.namespace ? "No job matches" : "The backlog is empty", "Jobs from `hub submit` wait here until their turn nears.");
  return [
    heading("Backlog", h("div.filters", {}, namespaceField(chosen, status)), tabs("State", "show", chosen.show, TABS)),
    h("p.muted", {}, "Submitted jobs that are not on the manager yet, in the order of their turns."),
    listCard(found, (jobs) => jobTable(jobs.map(withCause), ["Job", "State", SUBMISSION, "Queue", "Priority", "Submitted", "Why"]), nothing),
    showMore(found, chosen, "Search for the others under Workloads."),
  ];
}
