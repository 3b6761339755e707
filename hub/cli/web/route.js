// The address holds all that the user has chosen, so that reloading, going back and sharing work.
// It only ever chooses what is shown: no address changes a job, or offers to.

import { queryOf } from "./api.js";

export function parsed(address) {
  const [path, query] = address.slice(2).split(/\?(.*)/s);
  const given = [...new URLSearchParams(query)].filter(([, value]) => value);
  return { page: path || "overview", chosen: Object.fromEntries(given) };
}

export const current = () => parsed(location.hash);

// Jobs can use a resource that has no quota, and so no chart on the other pages.
let carried;
export const carryOnly = (resources) => (carried = resources);

// The resource and the range go along from page to page.
export function link(page, chosen = {}) {
  const { resource, seconds } = current().chosen;
  const query = queryOf({ resource: (carried?.includes(resource) ?? true) && resource, seconds, ...chosen });
  return `#/${page}${query && "?"}${query}`;
}

// Writes into the address what the page has chosen by itself, so that a reload shows the same.
export function pin(changes) {
  const { page, chosen } = current();
  history.replaceState(history.state, "", link(page, { ...chosen, ...changes }));
}

export function choose(changes) {
  pin(changes);
  dispatchEvent(new Event("choice"));
}

export const workloadLink = ({ namespace, jobName, name, id, kind }) => link("workload", { namespace, name: jobName ?? name, id, kind: !id && kind });
export const submissionLink = ({ namespace, submission }) => link("submission", { namespace, name: submission });

// Each choice is checked by a list of its values, or by a test. One that fails is left out, with a complaint.
export function checked(chosen, checks = {}) {
  const passes = (check, value) => (Array.isArray(check) ? check.includes(value) : check(value));
  const wrong = Object.keys(checks).filter((name) => name in chosen && !passes(checks[name], chosen[name]));
  return {
    chosen: Object.fromEntries(Object.entries(chosen).filter(([name]) => !wrong.includes(name))),
    complaints: wrong.map((name) => ({ name, message: `The address asks for ${name} “${chosen[name]}”, which this page does not have, so it is left out.` })),
  };
}

export const upTo = (most) => (text) => /^[1-9]\d*$/.test(text) && Number(text) <= most;
