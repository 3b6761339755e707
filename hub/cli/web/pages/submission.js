import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { ago, number, plural } from "../figures.js";
import { actionButtons, actionResult } from "../parts/actions.js";
import { empty, facts, heading, listCard, notice, sentence } from "../parts/basics.js";
import { field, isLimit, limitOf, showMore, tabs } from "../parts/controls.js";
import { jobTable, STATE_TABS, STATES } from "../parts/jobs.js";
import { merged, progress, submissionBadge, unended } from "../parts/progress.js";

export const section = "submissions";
export const title = (chosen) => chosen.name ?? "Submission";
export const checks = () => ({ show: Object.keys(STATES), limit: isLimit });

export async function load(chosen) {
  const { namespace, name: submission, search, show } = chosen;
  if (!namespace || !submission) throw Object.assign(new Error("it lacks the submission's namespace or name"), { status: 400 });
  const [{ items }, jobs] = await Promise.all([
    report("submissions", { namespace, submission }),
    orRefusal(report("workloads", { namespace, submission, search, state: STATES[show], limit: limitOf(chosen) })),
  ]);
  if (!items.length) throw Object.assign(new Error(`the hub knows no submission “${submission}” in the namespace “${namespace}”`), { status: 404 });
  return { submission: merged(items)[0], jobs };
}

export function render({ submission, jobs }, chosen) {
  const known = [
    ["Namespace", submission.namespace],
    ["Kind", submission.jobKind],
    ["Jobs", number(submission.total)],
    ["Cap", submission.maxRunning === null ? "None" : `${number(submission.maxRunning)} at a time`],
    ["Reruns", submission.reruns > 0 && number(submission.reruns)],
    ["Submitted", ago(submission.submittedAt)],
    ["By", submission.submitter],
  ];
  return [
    heading([submission.submission, submissionBadge(submission)], actionButtons(actionsFor(submission))),
    actionResult(),
    submission.message && notice("quiet", sentence(submission.message)),
    h("section.card.summary", { "aria-label": "Progress" }, h("dl.facts", {}, facts(known)), progress(submission)),
    h("div.filters", {}, field("search", "Search", "Search by name", chosen), tabs("State", "show", chosen.show, STATE_TABS)),
    listCard(jobs, results, empty("No job matches")),
    showMore(jobs, chosen, sentence(`Search for the others, or list them with \`hub jobs -s ${submission.submission}\`.`)),
  ];
}

function results(jobs) {
  const names = [...new Set(jobs.flatMap((job) => Object.keys(job.parameters ?? {})))];
  const parameters = names.map((name) => [name, (job) => job.parameters?.[name], "parameter"]);
  return jobTable(jobs, ["Name", "State", "Exit", ...parameters, "Worker", "Ran", "Why"]);
}

function actionsFor(each) {
  const { namespace, submission } = each;
  const named = `${submission} in ${namespace}`;
  const target = { namespace, submission };
  const open = unended(each);
  return [
    open > 0 && {
      name: "hold", label: "Hold", verb: "Hold them", target,
      question: `Hold the jobs of ${named}?`,
      consequence: `None of its ${plural(open, "unfinished job")} starts until you release them. Those that have started run on.`,
    },
    open > 0 && {
      name: "release", label: "Release", verb: "Release them", target,
      question: `Release the jobs of ${named}?`,
      consequence: `Those of its ${plural(open, "unfinished job")} that are on hold get back in line, in their old places.`,
    },
    each.failed > 0 && {
      name: "rerun", label: "Rerun failed", verb: "Rerun them", target,
      question: `Rerun the failed jobs of ${named}?`,
      consequence: `Each job that has failed, ${number(each.failed)} so far, is queued again with the same name and parameters.`,
    },
    open > 0 && {
      name: "cancel", label: "Cancel", verb: "Cancel them", target,
      question: `Cancel the jobs of ${named}?`,
      consequence: `This cancels its ${plural(open, "unfinished job")}, and stops those that run. Finished ones keep their results.`,
    },
  ];
}
