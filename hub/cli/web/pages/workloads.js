import { orRefusal, report } from "../api.js";
import { h } from "../dom.js";
import { button, empty, heading, listCard } from "../parts/basics.js";
import { field, isLimit, limitOf, namespaceField, showMore, tabs } from "../parts/controls.js";
import { jobTable, STATE_TABS, STATES } from "../parts/jobs.js";
import { choose } from "../route.js";

export const title = () => "Workloads";
export const checks = () => ({ show: Object.keys(STATES), limit: isLimit });

export function load(chosen, status) {
  const { search, show, queue, namespace = status.namespace } = chosen;
  return orRefusal(report("workloads", { search, state: STATES[show], queue, namespace, limit: limitOf(chosen) }));
}

export function render(found, chosen, status) {
  const isNarrowed = chosen.search || chosen.show || chosen.queue || chosen.namespace;
  const nothing = isNarrowed
    ? empty("No workload matches", "A search looks at names, namespaces, submitters and ClusterQueues.")
    : empty("No job has been queued yet", "Start one with `hub run`, or label a job with kueue.x-k8s.io/queue-name and apply it.");
  return [
    heading("Workloads", tabs("State", "show", chosen.show, STATE_TABS)),
    h(
      "div.filters",
      {},
      field("search", "Search", "Name, namespace, user or queue", chosen),
      namespaceField(chosen, status),
      chosen.queue && button(`In ${chosen.queue} ×`, () => choose({ queue: null }), { "aria-label": `Show other queues than ${chosen.queue} too` }),
    ),
    listCard(found, jobTable, nothing),
    showMore(found, chosen, "Search for the others."),
  ];
}
