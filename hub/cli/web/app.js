// The frame, and the loop that keeps the open page current. When an update fails, the last one stays in view.

import { currentKey, report, settings, takeKey } from "./api.js";
import { h, patch } from "./dom.js";
import { moment } from "./figures.js";
import { MENU, PAGES } from "./pages/index.js";
import { confirmation, dropAction } from "./parts/actions.js";
import { button, empty, notice, sentence } from "./parts/basics.js";
import { assignColours } from "./parts/colours.js";
import { queuesOf, resourcesOf } from "./parts/queues.js";
import { carryOnly, checked, choose, current, link, parsed } from "./route.js";
import { cameFrom, enter, restoreScroll } from "./visits.js";

const PAUSE_MS = 2000;
const FAILURES = { 400: "The address is not right", 403: "Not allowed", 404: "Not found", 409: "Not clear" };

let given, status, shown, failure, timer;
let turn = 0;

// A user's role may be bound in one namespace only.
async function readStatus({ namespace, home }) {
  try {
    return await report("status", { namespace, otherwise: home });
  } catch (error) {
    if (error.status !== 403 || namespace) throw error;
    return report("status", { namespace: home });
  }
}

async function load({ page, chosen: asked }, withStatus) {
  // Another key is another `hub ui`, which may have another manager, user or namespace.
  const key = currentKey();
  if (given?.key !== key) [given, status] = [{ ...(await settings()), key }, null];
  if (withStatus || !status) status = await readStatus(given);
  if (!("localQueues" in status)) throw new Error("the hub is older than this page; use the `hub ui` of its release");
  const module = PAGES.get(page);
  if (!module) throw Object.assign(new Error("there is no such page"), { status: 404 });
  assignColours(queuesOf(status).map((queue) => queue.name));
  carryOnly(resourcesOf(status));
  const { chosen, complaints } = checked(asked, module.checks?.(status));
  const data = await module.load(chosen, status);
  return { page, subject: subjectOf(asked), chosen, complaints, status, data, at: Date.now() };
}

const subjectOf = ({ name, namespace, id }) => name && [namespace, name, id].join("/");

async function update({ withStatus = true } = {}) {
  const [own, began] = [++turn, performance.now()];
  clearTimeout(timer);
  let loaded, error;
  try {
    loaded = await load(current(), withStatus);
  } catch (caught) {
    error = caught;
  }
  if (own !== turn) return;
  failure = error;
  shown = loaded ?? (error.status in FAILURES ? null : shown);
  // A slow answer is asked for less often, and a hidden tab asks for none.
  timer = setTimeout(() => document.hidden || update(), Math.max(PAUSE_MS, Math.min(5 * (performance.now() - began), 5 * PAUSE_MS)));
  draw();
  if (shown) restoreScroll();
}

function draw() {
  const { page, chosen } = current();
  const module = PAGES.get(page);
  const item = (name) => h("a", { key: name, href: link(name), "aria-current": name === (module?.section ?? page) && "page" }, PAGES.get(name).title());
  const menu = MENU.filter((name) => !status || (PAGES.get(name).isFor?.(status) ?? true));
  const pulse = h("span.pulse", { class: failure ? "error" : shown ? "good" : "quiet" }, failure ? "Not updating" : shown ? "Live" : "Loading");
  const brand = h("a.brand", { href: link("overview") }, h("img", { src: "logo.svg", alt: "" }), "federation-hub");
  document.title = [module?.title(chosen), "federation-hub"].filter(Boolean).join(" · ");
  patch(document.getElementById("app"), [
    h("header.top", {}, h("div", {}, brand, h("nav", {}, menu.map(item)), pulse)),
    h("div.banner", {}, shown && failure && notice("error", `This is as of ${moment(shown.at)}. `, sentence(failure.message))),
    h("main", { "aria-busy": String(!shown && !failure) }, module?.section && wayBack(module.section), body()),
    status && h("footer", {}, `${status.user} at ${given.server}`),
    confirmation(),
  ]);
}

function body() {
  if (!shown) return failure && h("section.card", { role: "alert" }, empty(FAILURES[failure.status] ?? "The hub cannot be read", failure.message));
  const complaint = ({ name, message }) => notice("warning", message, button("Dismiss", () => choose({ [name]: null })));
  try {
    return [shown.complaints.map(complaint), PAGES.get(shown.page).render(shown.data, shown.chosen, shown.status)];
  } catch (error) {
    // Or the screen before would stay in view, and pass for live.
    reportError(error);
    return h("section.card", { role: "alert" }, empty("This screen cannot be drawn", "The hub's answer is not what the page expects. Use the `hub ui` of the hub's release."));
  }
}

// Going back in the history, rather than to the address, brings the scroll position back too.
function wayBack(section) {
  const from = cameFrom() && parsed(cameFrom());
  if (!PAGES.has(from?.page)) return h("a.back", { href: link(section) }, `‹ ${PAGES.get(section).title()}`);
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.back();
  };
  return h("a.back", { href: cameFrom(), onclick }, `‹ ${PAGES.get(from.page).title(from.chosen)}`);
}

function navigate(event) {
  takeKey();
  dropAction();
  const { page, chosen } = current();
  const stays = shown?.page === page && shown.subject === subjectOf(chosen);
  enter(event && new URL(event.oldURL).hash, stays);
  if (!stays) shown = failure = null;
  draw();
  update({ withStatus: false });
}

addEventListener("hashchange", navigate);
addEventListener("choice", () => update({ withStatus: false }));
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", () => document.hidden || update());
navigate();
