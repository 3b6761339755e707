// Calling `hub ui`, which passes each request on with the user's kubeconfig.

const SECONDS = 30;

export function takeKey() {
  const key = location.hash.match(/^#key=([\w-]+)/)?.[1];
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", "#/");
}

// All tabs share it, so it changes under an open one when another `hub ui` takes over the port.
export const currentKey = () => localStorage.getItem("key") ?? "";

export function queryOf(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
}

async function call(path, options) {
  const headers = { "X-Hub-Key": currentKey(), "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers });
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `no answer came in ${SECONDS} seconds` : "`hub ui` is not running");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ message: response.statusText }));
  throw Object.assign(new Error(refusal.message), { status: response.status });
}

const read = (path, query = {}) => call(`${path}?${queryOf(query)}`, { signal: AbortSignal.timeout(SECONDS * 1000) });
const jobPath = (name, part) => `jobs/${encodeURIComponent(name)}/${part}`;

export const settings = async () => (await read("settings")).json();
export const report = async (name, query) => (await read(`reports/${name}`, query)).json();
export const jobReport = async ({ name, ...job }, part, query) => (await read(jobPath(name, part), { ...job, ...query })).json();
export const jobLog = async ({ name, ...job }, query) => (await read(jobPath(name, "log"), { ...job, ...query })).text();

// These two take as long as they take.
export const wholeLog = async ({ name, ...job }, query) => (await call(`${jobPath(name, "log")}?${queryOf({ ...job, ...query })}`)).blob();
export const act = async (action, target) => (await call(`actions/${action}`, { method: "POST", body: JSON.stringify(target) })).json();

// For a page whose controls are the way out of a refusal, and so must stay in view.
export function orRefusal(answer) {
  return answer.catch((error) => {
    if (![400, 403, 404].includes(error.status)) throw error;
    return { refusal: error.message };
  });
}
