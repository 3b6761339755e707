// Times and amounts as people read them.

const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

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
export const ago = (time) => `${span(time)} ago`;
export const fromNow = (time) => (new Date(time) - Date.now() >= 1000 ? `in ${span(Date.now(), time)}` : "any moment");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

export function moment(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${dayOf(date)} `;
  return isNaN(date) ? time : day + date.toLocaleTimeString(undefined, { hourCycle: "h23" });
}

export const dayOf = (date) => date.toLocaleDateString(undefined, { month: "short", day: "numeric" });

export function number(value) {
  return value.toLocaleString(undefined, { maximumFractionDigits: value >= 100 ? 0 : value >= 1 ? 1 : 2 });
}

// Reports give bytes as GiB.
export function amount(resource, value) {
  if (!/^(memory$|ephemeral-storage$|hugepages-)/.test(resource)) return number(value);
  return value >= 1024 ? `${number(value / 1024)} TiB` : `${number(value)} GiB`;
}

export const isDevice = (resource) => resource.includes("/");

export function resourceName(resource) {
  return { "nvidia.com/gpu": "GPU", cpu: "CPU", memory: "Memory" }[resource] ?? resource;
}

// Devices, then cpu and memory, then the rest.
export function byInterest(resources) {
  const rank = (name) => (isDevice(name) ? 0 : ["cpu", "memory"].includes(name) ? 1 : 2);
  return [...new Set(resources)].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
}

export const isMain = (resource) => isDevice(resource) || ["cpu", "memory"].includes(resource);
