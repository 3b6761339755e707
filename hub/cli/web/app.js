// The frame, and the loop that keeps the open page current. When an update fails, the last one stays in view.

import { report, settings, takeKey } from "./api.js";
import { h, patch } from "./dom.js";
import { moment } from "./figures.js";
import * as overview from "./pages/overview.js";
import * as queues from "./pages/queues.js";
import * as workers from "./pages/workers.js";
import * as workload from "./pages/workload.js";
import * as workloads from "./pages/workloads.js";
import { empty, notice, sentence } from "./parts.js";
import { current, link } from "./route.js";

const PAGES = new Map(Object.entries({ overview, queues, workloads, workload, workers }));
const MENU = ["overview", "queues", "workloads", "workers"];
const PAUSE_MS = 2000;
const FAILURES = { 403: "Not allowed", 404: "Not found" };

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

async function update({ withStatus = true } = {}) {
  const [own, began, { page, chosen }] = [++turn, performance.now(), current()];
  clearTimeout(timer);
  let loaded, error;
  try {
    given ??= await settings();
    if (withStatus || !status) status = await readStatus(given);
    if (!PAGES.has(page)) throw Object.assign(new Error("there is no such page"), { status: 404 });
    loaded = { page, chosen, status, data: await PAGES.get(page).load(chosen, status), at: Date.now() };
  } catch (caught) {
    error = caught;
  }
  if (own !== turn) return;
  failure = error;
  shown = loaded ?? (error.status in FAILURES ? null : shown);
  // A slow answer is asked for less often, and a hidden tab asks for none.
  timer = setTimeout(() => document.hidden || update(), Math.max(PAUSE_MS, Math.min(5 * (performance.now() - began), 5 * PAUSE_MS)));
  draw();
}

function draw() {
  const { page, chosen } = current();
  const module = PAGES.get(page);
  const item = (name) => h("a", { href: link(name), "aria-current": name === (module?.section ?? page) && "page" }, PAGES.get(name).title());
  const who = status && h("span.who", { title: given.server }, status.user);
  const pulse = h("span.pulse", { class: failure ? "error" : shown ? "good" : "quiet" }, failure ? "Not updating" : shown ? "Live" : "Loading");
  const brand = h("a.brand", { href: link("overview") }, h("img", { src: "logo.svg", alt: "" }), "federation-hub");
  document.title = [module?.title(chosen), "federation-hub"].filter(Boolean).join(" · ");
  patch(document.getElementById("app"), [
    h("header.top", {}, h("div", {}, brand, h("nav", {}, MENU.map(item)), who, pulse)),
    h("div.banner", {}, shown && failure && notice("error", `This is as of ${moment(shown.at)}. `, sentence(failure.message))),
    h("main", { "aria-busy": String(!shown && !failure) }, body()),
  ]);
}

function body() {
  if (shown) return PAGES.get(shown.page).render(shown.data, shown.chosen, shown.status);
  return failure && h("section.card", { role: "alert" }, empty(FAILURES[failure.status] ?? "The hub cannot be read", failure.message));
}

function navigate() {
  takeKey();
  const { page, chosen } = current();
  if (shown?.page !== page || shown.chosen.id !== chosen.id) {
    shown = failure = null;
    scrollTo(0, 0);
    draw();
  }
  update({ withStatus: false });
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || update());
navigate();
