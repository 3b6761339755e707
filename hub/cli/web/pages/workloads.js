import { report } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, notice, sentence, tabs, workloadTable } from "../parts.js";
import { choose } from "../route.js";

const PAGE = 50;
const MOST = 1000;
const TYPING_MS = 200;
const STATES = {
  waiting: "pending,inadmissible,suspended,reserved",
  running: "admitted,running,stopping",
  succeeded: "succeeded",
  failed: "failed",
};
const TABS = [["", "All"], ["waiting", "Waiting"], ["running", "Running"], ["succeeded", "Succeeded"], ["failed", "Failed"]];

let typing;

export const title = () => "Workloads";

// A refusal leaves the controls in place, since they are the way out of it.
export async function load({ search, show, queue, namespace, limit }, status) {
  try {
    return await report("workloads", { search, state: STATES[show], queue, namespace: namespace ?? status.namespace, limit: limit ?? PAGE });
  } catch (error) {
    if (![400, 403].includes(error.status)) throw error;
    return { refusal: error.message };
  }
}

export function render({ items, more, refusal }, chosen, status) {
  const field = (name, label, placeholder) => {
    const oninput = () => {
      clearTimeout(typing);
      // Read now, since a redraw resets a field that has lost the focus.
      const values = typed();
      typing = setTimeout(() => choose({ ...values, limit: null }), TYPING_MS);
    };
    return h("input", { type: "search", name, "aria-label": label, placeholder, value: chosen[name], spellcheck: "false", oninput });
  };
  const limit = Number(chosen.limit ?? PAGE);
  const isNarrowed = chosen.search || chosen.show || chosen.queue || chosen.namespace;
  const nothing = isNarrowed
    ? empty("No workload matches", "A search looks at names, namespaces, submitters and ClusterQueues.")
    : empty("No job has been queued yet", "Label a job with kueue.x-k8s.io/queue-name, and apply it.");
  return [
    heading("Workloads", tabs("show", chosen.show ?? "", TABS)),
    h(
      "div.filters",
      {},
      field("search", "Search", "Search by name, namespace, user or queue"),
      field("namespace", "Namespace", status.namespace ?? "All namespaces"),
      chosen.queue && h("button", { type: "button", onclick: () => choose({ queue: null }) }, `In ${chosen.queue} ×`),
    ),
    refusal ? notice("error", sentence(refusal)) : h("section.card", {}, items.length ? workloadTable(items) : nothing),
    more && limit < MOST && h("button.more", { type: "button", onclick: () => choose({ limit: Math.min(MOST, 4 * limit) }) }, "Show more"),
    more && limit >= MOST && notice("quiet", `These are the newest ${MOST}. Search for the others.`),
  ];
}

function typed() {
  return Object.fromEntries([...document.querySelectorAll(".filters input")].map((input) => [input.name, input.value.trim()]));
}
