// Reading reports through `hub ui`, which passes each request on with the user's kubeconfig.

const SECONDS = 30;

export function takeKey() {
  const key = location.hash.match(/^#key=([\w-]+)/)?.[1];
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", "#/");
}

export function queryOf(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
}

async function read(path, query = {}) {
  const options = { headers: { "X-Hub-Key": localStorage.getItem("key") ?? "" }, signal: AbortSignal.timeout(SECONDS * 1000) };
  let response;
  try {
    response = await fetch(`/api/${path}?${queryOf(query)}`, options);
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `no answer came in ${SECONDS} seconds` : "`hub ui` is not running");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ message: response.statusText }));
  throw Object.assign(new Error(refusal.message), { status: response.status });
}

export const settings = async () => (await read("settings")).json();
export const report = async (name, query) => (await read(`reports/${name}`, query)).json();

const ofJob = ({ namespace, name, id }, part, query) => read(`jobs/${encodeURIComponent(name)}/${part}`, { namespace, id, ...query });
export const jobReport = async (job, part, query) => (await ofJob(job, part, query)).json();
export const jobLog = async (job, query) => (await ofJob(job, "log", query)).text();
