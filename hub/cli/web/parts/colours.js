// A queue keeps its colour, whichever others come and go. Its name chooses one, or the next that is free,
// and the browser remembers that.

const COLOURS = 8;
let assigned = new Map(JSON.parse(localStorage.getItem("colours") ?? "[]"));

export const colour = (index) => `var(--series-${index})`;
export const colourOf = (queue) => colour(assigned.get(queue) ?? preferred(queue));

const preferred = (name) => [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 65521, 0) % COLOURS;

export function assignColours(queues) {
  assigned = new Map(queues.filter((name) => assigned.has(name)).map((name) => [name, assigned.get(name)]));
  const taken = new Set(assigned.values());
  for (const name of queues.filter((each) => !assigned.has(each))) {
    const candidates = Array.from({ length: COLOURS }, (_, step) => (preferred(name) + step) % COLOURS);
    assigned.set(name, candidates.find((index) => !taken.has(index)) ?? candidates[0]);
    taken.add(assigned.get(name));
  }
  localStorage.setItem("colours", JSON.stringify([...assigned]));
}
