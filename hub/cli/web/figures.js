// Times and amounts as people read them.

const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
const RESOURCE_NAMES = new Map([["nvidia.com/gpu", "GPU"], ["cpu", "CPU"], ["memory", "Memory"]]);

export function duration(seconds) {
  if (seconds > 0 && seconds < 10) return `${+seconds.toFixed(1)}s`;
  const whole = Math.max(0, Math.round(seconds));
  const index = UNITS.findIndex(([, size]) => whole >= size);
  if (index < 0 || index === UNITS.length - 1) return `${whole}s`;
  const [[unit, size], [smaller, part]] = UNITS.slice(index);
  const rest = Math.floor((whole % size) / part);
  return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${smaller}` : ""}`;
}

export const span = (start, end) => duration(Math.floor(((end ? new Date(end) : Date.now()) - new Date(start)) / 1000));
export const ago = (time) => (Date.now() - new Date(time) >= 1000 ? `${span(time)} ago` : "just now");
export const fromNow = (time) => (new Date(time) - Date.now() >= 1000 ? `in ${span(Date.now(), time)}` : "any moment");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

export function groupedBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    if (!groups.has(keyOf(row))) groups.set(keyOf(row), []);
    groups.get(keyOf(row)).push(row);
  }
  return groups;
}

export function moment(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${dayOf(date)} `;
  return isNaN(date) ? time : day + date.toLocaleTimeString(undefined, { hourCycle: "h23" });
}

export function dayOf(date) {
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString(undefined, { year, month: "short", day: "numeric" });
}

export function number(value) {
  if (value > 0 && value < 0.001) return value.toLocaleString(undefined, { maximumSignificantDigits: 1 });
  return value.toLocaleString(undefined, value < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: value >= 100 ? 0 : 1 });
}

export const countsBytes = (resource) => /^(memory$|ephemeral-storage$|hugepages-)/.test(resource);

// Bytes are always GiB, as the reports give them, so that any two amounts can be compared at a glance.
export const amount = (resource, value) => number(value) + (countsBytes(resource) ? " GiB" : "");

// From one of Kubernetes' quantities, such as 500m or 294812Mi.
export function quantity(resource, text) {
  const [, digits, prefix, binary] = String(text).match(/^(\d+(?:\.\d+)?)([mkKMGTPE]?)(i?)$/) ?? [];
  if (!digits) return text;
  const power = prefix === "m" ? -1 : prefix ? "KMGTPE".indexOf(prefix.toUpperCase()) + 1 : 0;
  return amount(resource, (digits * (binary ? 1024 : 1000) ** power) / (countsBytes(resource) ? 2 ** 30 : 1));
}

export const request = (resource, text) => `${quantity(resource, text)} ${resource === "memory" ? "memory" : resourceName(resource)}`;

// For places where text cannot wrap. Names that are alike differ at the end.
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most / 4)}…${text.slice(1 - (3 * most) / 4)}` : text);

const isDevice = (resource) => resource.includes("/");

export const resourceName = (resource) => RESOURCE_NAMES.get(resource) ?? resource;
export const hoursName = (resource) => (countsBytes(resource) ? `GiB-hours of ${resource}` : `${resourceName(resource)}-hours`);

// Devices, then cpu and memory, then the rest.
export function byInterest(resources) {
  const rank = (name) => (isDevice(name) ? 0 : ["cpu", "memory"].includes(name) ? 1 : 2);
  return [...new Set(resources)].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
}

export const isMain = (resource) => isDevice(resource) || ["cpu", "memory"].includes(resource);
