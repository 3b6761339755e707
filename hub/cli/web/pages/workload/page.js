// One job. Once it is found, everything is asked for by its id, so a later job of the same name never takes its place.

import { jobReport } from "../../api.js";
import { h } from "../../dom.js";
import { ago, duration, number, plural, span } from "../../figures.js";
import { actionButtons, actionResult } from "../../parts/actions.js";
import { badge, brief, button, dotted, facts, heading, notice, sentence, toneOf } from "../../parts/basics.js";
import { drainDeadline, nameOf, priorityOf, requestsOf } from "../../parts/jobs.js";
import { choose, current, pin, submissionLink, upTo } from "../../route.js";
import { actionsFor } from "./actions.js";
import { loadLog, logCard } from "./log.js";
import { eventsCard, podsCard } from "./pods.js";
import { attemptsCard, interruptionOf, timelineCard } from "./story.js";
import { startCard, waitingCards } from "./waiting.js";

export const section = "workloads";
export const title = (chosen) => chosen.name ?? "Workload";
export const checks = () => ({ attempt: upTo(2 ** 31 - 1) });

export async function load(chosen) {
  const { namespace, name, kind } = chosen;
  if (!namespace || !name) throw Object.assign(new Error("it lacks the job's namespace or name"), { status: 400 });
  const remarks = [];
  const story = await storyOf({ namespace, name, kind }, chosen.id, remarks);
  const job = { namespace, name, id: story.workload.id };
  const now = current();
  if (now.page === "workload" && !now.chosen.id && !chosen.id && now.chosen.namespace === namespace && now.chosen.name === name) pin({ id: job.id });
  const attempt = story.attempts.findLast((each) => String(each.number) === chosen.attempt);
  if (chosen.attempt && !attempt) remarks.push(`It has no attempt ${chosen.attempt}, so this is the latest.`);
  const [explanation, log] = await Promise.all([jobReport(job, "explanation", { attempt: attempt?.number }), loadLog(job, attempt?.number, chosen.container)]);
  return { explanation, story, log, remarks, earlier: attempt !== story.attempts.at(-1) && attempt };
}

async function storyOf(job, id, remarks) {
  try {
    return (await jobReport({ ...job, id }, "history")).items[0];
  } catch (error) {
    if (!id || ![400, 404].includes(error.status)) throw error;
  }
  remarks.push("The id in the address is cut off, or of a job that the hub no longer knows. This is the latest job of that name.");
  return storyOf(job, null, remarks);
}

export function render({ explanation, story, log, remarks, earlier }) {
  const { interruption, warnings } = explanation;
  const workload = explanation.workload.reason === "RefusedInBacklog" ? { ...explanation.workload, state: "refused" } : explanation.workload;
  const attempt = earlier || log.attempt || explanation.attempt;
  const left = [!earlier && [startCard(workload), waitingCards(explanation)], podsCard(explanation, log), logCard(log, story.attempts), eventsCard(explanation, attempt)];
  return [
    heading([nameOf(workload), badge(workload.state)], actionButtons(actionsFor(workload))),
    actionResult(),
    remarks.map((remark) => notice("warning", remark)),
    !warnings.some((warning) => warning.includes(workload.message)) && notice(toneOf(workload.state), sentence(brief(workload.message))),
    workload.drainBy && notice("warning", h("strong", {}, `It must end by ${drainDeadline(workload)}. `), sentence(workload.drainMessage)),
    interruption && notice("warning", interruptionOf(interruption, true), interruption.count > 1 && ` It has had to stop ${interruption.count} times.`),
    warnings.map((warning) => notice("warning", sentence(warning))),
    h("dl.facts.card", {}, facts(known(explanation, earlier))),
    [...(explanation.advice ?? []), ...explanation.notes].map((note) => notice("quiet", sentence(note))),
    earlier && notice("busy", `The cards show attempt ${earlier.number}, on ${earlier.worker}.`, button("Show the latest", () => choose({ attempt: null, container: null }))),
    h("div.pair.uneven", {}, h("div.stack", {}, left), h("div.stack", {}, attemptsCard(story, attempt), timelineCard(story, earlier))),
  ];
}

function known({ workload, line, gpuUse }, earlier) {
  const pods = workload.pods < workload.requestedPods ? `${workload.pods} of ${plural(workload.requestedPods, "pod")}` : plural(workload.pods, "pod");
  return [
    ["Kind", workload.jobKind ?? "Workload"],
    ["Namespace", workload.namespace],
    ["Submission", workload.submission && h("a", { href: submissionLink(workload) }, workload.submission)],
    ["Queue", [workload.localQueue, workload.clusterQueue].filter(Boolean).join(" → ")],
    ["Position", line && `${line.position} of ${line.of}`],
    ["In line for", workload.waitingSince && span(workload.waitingSince)],
    ["Priority", priorityOf(workload)],
    ["Worker", (earlier || workload).worker],
    ["Requests", dotted(pods, ...requestsOf(workload))],
    ["GPU use", gpuUse && [`${number(gpuUse.meanUtilization)}% on average`, gpuUse.idleSince && h("small.alarm", {}, `idle for ${span(gpuUse.idleSince)}`)]],
    ["Time limit", workload.timeLimitSeconds && duration(workload.timeLimitSeconds)],
    ["Submitted", ago(workload.submittedAt)],
    ["By", workload.submitter],
  ];
}
