// What can be done to a job in its present state.

import { h } from "../../dom.js";
import { moment } from "../../figures.js";
import { STATES } from "../../parts/jobs.js";
import { link } from "../../route.js";

const WAITING = STATES.waiting.split(",");
const STARTED = STATES.running.split(",");

export function actionsFor({ id, namespace, jobKind, jobName, state, reason, submittedAt, endedAt }) {
  if (!jobName) return [];
  const action = (name, label, consequence) => ({
    name,
    label,
    verb: `${label} the job`,
    question: `${label} ${jobName}?`,
    consequence: `This is the ${jobKind} in ${namespace} that was submitted at ${moment(submittedAt)}. ${consequence}`,
    target: { namespace, job: { kind: jobKind, name: jobName, id } },
  });
  const isHeld = reason === "OnHold";
  const newRun = h("a", { href: link("workload", { namespace, name: jobName, kind: jobKind }) }, "Open the new run");
  return [
    WAITING.includes(state) && !isHeld && action("hold", "Hold", "It will not start until you release it."),
    isHeld && action("release", "Release", "It gets back in line, in its old place."),
    !endedAt && action("cancel", "Cancel", `${STARTED.includes(state) ? "Its pods are stopped, and it" : "It"} is deleted. Its history stays.`),
    endedAt && { ...action("rerun", "Rerun", "A new job with the same name and manifest takes its place. Its history stays."), next: newRun },
  ];
}
