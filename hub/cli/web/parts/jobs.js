// Lists of jobs, wherever they are: in the backlog, on the manager or in history.

import { h } from "../dom.js";
import { ago, byInterest, fromNow, moment, number, request, span } from "../figures.js";
import { workloadLink } from "../route.js";
import { badge, brief, dotted, muted, sentence, table } from "./basics.js";

const BASES = { ReservedStart: "at the latest", TimeLimits: "by time limits", History: "by like jobs" };

export const STATES = {
  waiting: "pending,inadmissible,suspended,reserved",
  running: "admitted,running,stopping",
  succeeded: "succeeded",
  failed: "failed",
  refused: "refused",
  cancelled: "deleted",
};
export const STATE_TABS = [["", "All"], ...Object.keys(STATES).map((name) => [name, name[0].toUpperCase() + name.slice(1)])];

export const nameOf = (job) => job.jobName ?? job.name;
export const requestsOf = ({ requests }) => byInterest(Object.keys(requests)).map((resource) => request(resource, requests[resource]));
export const priorityOf = ({ priority, loweredFrom = null }) => [String(priority), loweredFrom !== null && h("small", {}, `lowered from ${loweredFrom} by a spent budget`)];
export const drainDeadline = ({ drainBy }) => `${moment(drainBy)}, ${fromNow(drainBy)}`;

function start({ estimatedStart, estimateBasis }) {
  if (!estimateBasis) return null;
  return estimatedStart ? h("span", {}, fromNow(estimatedStart), h("small", {}, BASES[estimateBasis])) : muted("unknown");
}

function why(job) {
  if (job.drainBy) return h("span.alarm", {}, `Its worker is being drained. It must end by ${drainDeadline(job)}`);
  return !job.message || ["Started", "Succeeded"].includes(job.reason) ? null : h("span.why", {}, sentence(brief(job.message)));
}

function exit({ exitCode, exitReason }) {
  if (exitCode === null || exitCode === undefined) return null;
  return h("span", { class: exitCode !== 0 && "failure" }, exitCode, exitCode !== 0 && exitReason !== "Error" && exitReason && h("small", {}, exitReason));
}

const jobLink = (job) => h("a", { href: workloadLink(job) }, nameOf(job));

const COLUMNS = {
  Job: [(job) => [jobLink(job), h("small", {}, dotted(job.namespace, job.jobKind ?? "Workload", job.submitter))], "name"],
  Name: [jobLink, "name"],
  State: [(job) => badge(job.state), "state"],
  Position: [(job) => number(job.position), "number"],
  Exit: [exit],
  Queue: [(job) => job.clusterQueue ?? job.localQueue, "wraps"],
  Priority: [priorityOf, "number"],
  Worker: [(job) => job.worker, "wraps"],
  Requests: [(job) => requestsOf(job)[0]],
  Submitted: [(job) => ago(job.submittedAt)],
  "In line for": [(job) => job.waitingSince && span(job.waitingSince)],
  Starts: [start],
  Ran: [(job) => (job.worker && job.startedAt ? span(job.startedAt, job.endedAt) : null)],
  Why: [why, "wide"],
};
const USUAL = ["Job", "State", "Exit", "Queue", "Worker", "Requests", "Submitted", "Starts", "Ran", "Why"];

// Each column is one of the titles above, or a whole column.
export function jobTable(items, columns = USUAL) {
  const isEmpty = (title) => title === "Starts" && !items.some((job) => job.estimatedStart || (job.estimateBasis && !job.inBacklog));
  const whole = columns.filter((each) => !isEmpty(each)).map((each) => (Array.isArray(each) ? each : [each, ...COLUMNS[each]]));
  return table(whole, items, (job) => job.id);
}
