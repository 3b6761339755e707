import { jobLog, jobReport } from "../api.js";
import { h } from "../dom.js";
import { ago, byInterest, duration, fromNow, moment, plural, resourceName, span } from "../figures.js";
import { badge, brief, card, empty, muted, notice, select, sentence, table, toneOf } from "../parts.js";
import { choose, link } from "../route.js";

const LOG_LINES = 500;
const MOST_CONTAINERS = 50;

export const section = "workloads";
export const title = (chosen) => chosen.name;

export async function load(job) {
  const [explanation, history, log] = await Promise.all([jobReport(job, "explanation"), jobReport(job, "history"), loadLog(job)]);
  return { explanation, story: history.items[0], log };
}

async function loadLog(job) {
  let found = { containers: [] };
  try {
    found = await jobReport(job, "containers", { attempt: job.attempt });
    const ranked = [...found.containers].sort((a, b) => b.hasLog - a.hasLog || b.troubled - a.troubled || a.isInit - b.isInit);
    const container = ranked.find((each) => nameOf(each) === job.container) ?? ranked[0];
    const asked = { attempt: found.attempt?.number, pod: container?.pod, container: container?.name, tail: LOG_LINES };
    return { ...found, container, text: container?.hasLog ? await jobLog(job, asked) : null };
  } catch (error) {
    return { ...found, problem: error.message };
  }
}

const nameOf = (container) => `${container.pod}/${container.name}`;

export function render({ explanation, story, log }) {
  const { workload } = explanation;
  return [
    h("a.back", { href: link("workloads") }, "‹ Workloads"),
    h("div.heading", {}, h("h1", {}, workload.jobName ?? workload.name, badge(workload.state))),
    notice(toneOf(workload.state), sentence(brief(workload.message))),
    h("dl.facts.card", {}, facts(explanation).map(fact)),
    explanation.notes.map((note) => notice("quiet", sentence(note))),
    h("div.pair.uneven", {}, h("div.stack", {}, start(workload), waiting(explanation), pods(explanation), logs(log, story.attempts)), h("div.stack", {}, timeline(story), attempts(story))),
  ];
}

const fact = ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value));

function facts({ workload, line }) {
  const requests = byInterest(Object.keys(workload.requests)).map((name) => `${workload.requests[name]} ${resourceName(name)}`);
  return [
    ["Kind", workload.jobKind ?? "Workload"],
    ["Namespace", workload.namespace],
    ["Queue", [workload.localQueue, workload.clusterQueue].filter(Boolean).join(" → ")],
    ["Position", line && `${line.position} of ${line.of}`],
    ["Priority", String(workload.priority)],
    ["Worker", workload.worker],
    ["Requests", [plural(workload.pods, "pod"), ...requests].join(" · ")],
    ["Time limit", workload.timeLimitSeconds && duration(workload.timeLimitSeconds)],
    ["Submitted", ago(workload.submittedAt)],
    ["By", workload.submitter],
  ];
}

function start({ estimatedStart, estimateBasis, estimateMessage, estimatedAt, reservedStart, reservedWorker }) {
  if (!estimateBasis) return null;
  const when = (time) => `${moment(time)}, ${fromNow(time)}`;
  const isForecast = estimateBasis !== "ReservedStart";
  const times = [
    ["Estimated", isForecast && (estimatedStart ? when(estimatedStart) : "Unknown")],
    ["At the latest", reservedStart && when(reservedStart)],
    ["Reserved on", reservedWorker],
  ];
  const age = isForecast && estimatedAt && muted(`Estimated ${ago(estimatedAt)}`);
  return card("Start", age, h("dl.facts", {}, times.map(fact)), h("small.footnote", {}, estimateMessage));
}

function waiting({ quota, workers }) {
  const shortfall = (entry) => (entry.flavor ? `${entry.short} short` : "no quota for it");
  const quotaColumns = [
    ["Resource", (entry) => resourceName(entry.resource)],
    ["Flavor", (entry) => entry.flavor],
    ["Requested", (entry) => entry.requested, "number"],
    ["Free", (entry) => entry.free, "number"],
    ["At most", (entry) => entry.most, "number"],
    ["Verdict", (entry) => (entry.fits ? badge("fits", "good") : badge(shortfall(entry), "warning"))],
  ];
  const workerColumns = [
    ["Worker", (worker) => worker.name, "name"],
    ["Verdict", (worker) => (worker.fits ? badge("could", "good") : badge("cannot", "warning"))],
    ["Why", (worker) => sentence(worker.message), "wide"],
  ];
  return [
    quota.length > 0 && card("Quota", muted("Free includes what the queue could borrow"), table(quotaColumns, quota)),
    workers.length > 0 && card("Who could take it", null, table(workerColumns, workers)),
  ];
}

function pods({ containers, kept, events, hubExec: exec }) {
  const columns = [
    ["Pod", (each) => [each.pod, h("small", {}, [each.name, each.node].filter(Boolean).join(" · "))], "name"],
    ["State", (each) => badge(each.reason, each.troubled ? "error" : toneOf(each.reason))],
    ["Exit", (each) => each.exitCode, "number"],
    ["Restarts", (each) => (kept ? null : each.restarts), "number"],
    ["Message", (each) => each.message || null, "wide"],
  ];
  const eventColumns = [
    ["Time", (event) => moment(event.at)],
    ["Reason", (event) => badge(event.reason, event.type === "Warning" ? "error" : "quiet")],
    ["Message", (event) => [event.message, h("small", {}, event.object, event.count > 1 && ` · ${event.count} times`)], "wide"],
  ];
  const shown = [...containers].sort((a, b) => b.troubled - a.troubled).slice(0, MOST_CONTAINERS);
  const aside = kept ? "As they were when the job left the worker" : shown.length < containers.length && `${shown.length} of ${containers.length} containers`;
  const copy = h("button", { type: "button", onclick: () => navigator.clipboard.writeText(exec) }, "Copy");
  return [
    shown.length > 0 && card("Pods", muted(aside), table(columns, shown), exec && h("div.command", {}, h("code", {}, exec), copy)),
    events.length > 0 && card("Events on the worker", null, table(eventColumns, events)),
  ];
}

function logs({ attempt, containers, container, text, kept, problem }, all) {
  const attemptOptions = all.map((each) => [String(each.number), `Attempt ${each.number}`]);
  const containerOptions = containers.map((each) => [nameOf(each), nameOf(each)]);
  const controls = h(
    "div.controls",
    {},
    all.length > 1 && select("Attempt", String(attempt?.number), attemptOptions, (number) => choose({ attempt: number, container: null })),
    container && containers.length > 1 && select("Container", nameOf(container), containerOptions, (name) => choose({ container: name })),
  );
  if (typeof text === "string") {
    const remark = kept ? `Kept when the job left the worker. ${container.message}` : `Live from ${attempt.worker}`;
    const lines = text.replace(/\r\n?/g, "\n") || "The log is empty.";
    return card("Logs", controls, h("pre.log", { "data-follows": "end", tabindex: 0 }, lines), h("small.footnote", {}, `${remark} · at most ${LOG_LINES} lines`));
  }
  const absence = container?.message || (!attempt ? "It has not run yet." : attempt.endedAt && !container ? "Nothing was kept of this attempt." : "No container has started.");
  return card("Logs", controls, empty("No log", problem ?? absence));
}

function timeline({ transitions }) {
  const step = (each, index) => {
    const next = transitions[index + 1];
    const title = h("div", {}, h("strong", {}, each.state), muted(moment(each.at), next && ` · ${span(each.at, next.at)}`));
    return h("li", { class: toneOf(each.state) }, title, h("p", {}, brief(each.message)));
  };
  return card("Timeline", muted("Newest first"), h("ol.timeline", {}, transitions.map(step).reverse()));
}

function attempts({ attempts: all }) {
  const columns = [
    ["Attempt", (each) => each.number],
    ["Worker", (each) => each.worker],
    ["Ran", (each) => each.startedAt && span(each.startedAt, each.endedAt)],
    ["Outcome", (each) => each.outcome && badge(each.outcome)],
  ];
  return all.length > 0 && card("Attempts", null, table(columns, all));
}
