// The address holds all that the user has chosen, so that reloading, going back and sharing work.

import { queryOf } from "./api.js";

export function current() {
  const [path, query] = location.hash.slice(2).split("?");
  return { page: path || "overview", chosen: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(page, chosen = {}) {
  const query = queryOf(chosen);
  return `#/${page}${query && "?"}${query}`;
}

export function choose(changes) {
  const { page, chosen } = current();
  location.replace(link(page, { ...chosen, ...changes }));
}

export function workloadLink({ namespace, jobName, name, id }) {
  return link("workload", { namespace, name: jobName ?? name, id });
}
