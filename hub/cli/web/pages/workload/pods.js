// The pods of the attempt that is shown, and their Events.

import { h } from "../../dom.js";
import { moment } from "../../figures.js";
import { badge, button, card, muted, table, toneOf } from "../../parts/basics.js";

const MOST_CONTAINERS = 50;

export const containerName = (container) => `${container.pod}/${container.name}`;

// The log's report also has the pods of a job that waits again. The explanation's are for one who may not read logs.
export function podsCard(explanation, log) {
  const { containers, kept } = log.attempt ? log : explanation;
  const columns = [
    ["Pod", (each) => [each.pod, h("small", {}, [each.name, each.node].filter(Boolean).join(" · "))], "name"],
    ["State", (each) => badge(each.reason, each.troubled ? "error" : toneOf(each.reason)), "state"],
    ["Exit", (each) => each.exitCode, "number"],
    ["Restarts", (each) => (kept ? null : each.restarts), "number"],
    ["Message", (each) => each.message || null, "wide"],
  ];
  const shown = [...containers].sort((a, b) => b.troubled - a.troubled).slice(0, MOST_CONTAINERS);
  const aside = kept ? "As they were when the job left the worker" : shown.length < containers.length && `${shown.length} of ${containers.length} containers`;
  const exec = explanation.hubExec;
  const shell = exec && h("div.command", {}, h("code", {}, exec), button("Copy", () => navigator.clipboard.writeText(exec)));
  return shown.length > 0 && card("Pods", muted(aside), table(columns, shown, containerName), shell);
}

export function eventsCard({ events, attempt }, shownAttempt) {
  const columns = [
    ["Time", (event) => moment(event.at), "name"],
    ["Reason", (event) => badge(event.reason, event.type === "Warning" ? "error" : "quiet"), "state"],
    ["Message", (event) => [event.message, h("small", {}, event.object, event.count > 1 && ` · ${event.count} times`)], "wide"],
  ];
  const keyOf = (event) => `${event.object} ${event.reason} ${event.message}`;
  return events.length > 0 && attempt.id === shownAttempt.id && card("Events on the worker", null, table(columns, events, keyOf));
}
