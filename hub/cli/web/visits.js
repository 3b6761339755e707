// Each entry of the tab's history remembers how far it was scrolled, and from where it was reached.
// The browser cannot restore the position itself, since the page is still empty when it tries.

let visit;
let isRestored = false;

history.scrollRestoration = "manual";
const save = () => isRestored && sessionStorage.setItem(`scroll ${visit.id}`, scrollY);
for (const name of ["scroll", "click", "pagehide"]) addEventListener(name, save, { capture: true, passive: true });

// With `stays`, a new entry starts at the position of the last.
export function enter(from, stays) {
  isRestored = !history.state && stays;
  visit = history.state ?? { id: crypto.randomUUID(), from };
  history.replaceState(visit, "");
  save();
}

export function restoreScroll() {
  if (!isRestored) scrollTo(0, Number(sessionStorage.getItem(`scroll ${visit.id}`)));
  isRestored = true;
}

export const cameFrom = () => visit.from;
