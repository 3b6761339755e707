// What can be done to a job in its present state.

import { h } from "../../dom.js";
import { moment } from "../../figures.js";
import { link } from "../../route.js";

const WAITING = ["pending", "inadmissible", "suspended", "reserved"];
const STARTED = ["admitted", "running", "stopping"];

export function offers({ id, namespace, jobKind, jobName, state, reason, submittedAt, endedAt }) {
  if (!jobName) return [];
  const offer = (action, label, consequence) => ({
    action,
    label,
    verb: `${label} the job`,
    question: `${label} ${jobName}?`,
    consequence: `This is the ${jobKind} in ${namespace} that was submitted at ${moment(submittedAt)}. ${consequence}`,
    target: { namespace, job: { kind: jobKind, name: jobName, id } },
  });
  const isHeld = reason === "OnHold";
  const newRun = h("a", { href: link("workload", { namespace, name: jobName, kind: jobKind }) }, "Open the new run");
  return [
    WAITING.includes(state) && !isHeld && offer("hold", "Hold", "It will not start until you release it."),
    isHeld && offer("release", "Release", "It gets back in line, in its old place."),
    !endedAt && offer("cancel", "Cancel", `${STARTED.includes(state) ? "Its pods are stopped, and it" : "It"} is deleted. Its history stays.`),
    endedAt && { ...offer("rerun", "Rerun", "A new job with the same name and manifest takes its place. Its history stays."), next: newRun },
  ];
}
