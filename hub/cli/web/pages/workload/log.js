// The end of one container's log. It follows new lines while its reader is at the bottom, and otherwise holds still.

import { jobLog, jobReport, wholeLog } from "../../api.js";
import { h, isSelected, redraw } from "../../dom.js";
import { plural } from "../../figures.js";
import { button, card, dotted, empty, footnote, notice, save, sentence } from "../../parts/basics.js";
import { select } from "../../parts/controls.js";
import { linesOf } from "../../parts/terminal.js";
import { choose } from "../../route.js";
import { containerName } from "./pods.js";

const LINES = 500;
const MOST_LINES = 8000;
const NEAR_PIXELS = 8;

// The log that is open: which it is, the text in view, and how its reader has left it.
let view;
let lastLoaded;

const isRunning = (container) => container.reason === "Running";
const countLines = (text) => text.replace(/\n$/, "").split("\n").length;

// One that runs; then the one that is open already; then the one that best tells how the job ended.
function followed({ containers, workload }) {
  const isOpen = (each) => view?.job.id === workload.id && view.query.pod === each.pod && view.query.container === each.name;
  const tells = (each) => each.troubled !== (workload.state === "succeeded");
  const tests = [(each) => each.hasLog, isRunning, (each) => !each.isInit || each.troubled, isOpen, tells];
  return [...containers].sort((a, b) => tests.map((test) => test(b) - test(a)).find(Boolean) ?? 0)[0];
}

export async function loadLog(job, attempt, wanted) {
  const asked = JSON.stringify([job.id, attempt, wanted]);
  let found = { containers: [] };
  try {
    found = await jobReport(job, "containers", { attempt });
    const chosen = found.containers.find((each) => containerName(each) === wanted);
    const container = chosen ?? followed(found);
    const query = { attempt: found.attempt?.number, pod: container?.pod, container: container?.name };
    const text = container?.hasLog ? await jobLog(job, { ...query, tail: LINES }) : null;
    lastLoaded = { ...found, asked, job, query, container, text, isChosen: Boolean(chosen), missing: container && !chosen && wanted };
    return lastLoaded;
  } catch (error) {
    // One failed call does not take the text away from its reader.
    return { ...(lastLoaded?.asked === asked ? lastLoaded : found), problem: error.message };
  }
}

export function logCard(log, attempts) {
  const { attempt, containers, container, isChosen, missing, text, problem } = log;
  const attemptOptions = attempts.map((each) => [String(each.number), `Attempt ${each.number}`]);
  const containerOptions = [["", "Whichever runs"], ...containers.map((each) => [containerName(each), containerName(each)])];
  const controls = h(
    "div.controls",
    {},
    attempts.length > 1 && select("Attempt", String(attempt?.number), attemptOptions, (number) => choose({ attempt: number, container: null })),
    container && containers.length > 1 && select("Container", isChosen ? containerName(container) : "", containerOptions, (name) => choose({ container: name })),
    typeof text === "string" && button("Download", () => reading(download)),
  );
  if (typeof text === "string") return card("Logs", controls, missing && notice("warning", `This attempt has no container ${missing}.`), logView(log));
  const absence = container?.message || (!attempt ? "It has not run yet." : attempt.endedAt && !container ? "Nothing was kept of this attempt." : "No container has started.");
  return card("Logs", controls, empty("No log", problem ?? absence));
}

function logView({ job, query, attempt, container, kept, text, problem }) {
  const key = JSON.stringify([job.id, query]);
  const box = document.querySelector("pre.log");
  if (view?.key !== key || !box) view = { key, job, query, isAtEnd: true };
  const isStill = view.text !== undefined && (!view.isAtEnd || isSelected(box));
  if (!isStill && view.text !== text) show(text, countLines(text) >= LINES);
  const extent = view.hasEarlier ? `the last ${plural(view.lines.length, "line")}` : plural(view.lines.length, "line");
  return [
    [problem, view.problem].map((each) => each && notice("error", sentence(each))),
    h(
      "div.terminal",
      {},
      h("pre.log", { key, tabindex: 0, role: "group", "aria-label": "The log", onscroll, after: keepPlace }, view.lines.length ? view.lines : "The log is empty."),
      isStill && button("Paused. Go to the end", resume, { class: "resume" }),
    ),
    h(
      "div.under",
      {},
      footnote(dotted(problem ? "Not updating" : sourceOf(container, kept, attempt.worker), containerName(container), extent, kept && container.message)),
      view.hasEarlier && countLines(view.text) < MOST_LINES / 2 && button("Earlier lines", () => reading(addEarlier), { class: "link" }),
    ),
  ];
}

function sourceOf(container, kept, worker) {
  if (kept) return "Kept when the job left the worker";
  if (isRunning(container)) return `Live from ${worker}`;
  return `${container.exitCode === null ? container.reason : `Ended with status ${container.exitCode}`} on ${worker}`;
}

function show(text, hasEarlier) {
  const run = ({ text: part, colour, isBold }) => (colour || isBold ? h("span", { class: isBold && "bold", style: colour && `color: ${colour}` }, part) : part);
  Object.assign(view, { text, hasEarlier, lines: linesOf(text).map((runs) => h("span.line", {}, runs.map(run), "\n")) });
}

function onscroll({ target: box }) {
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_PIXELS;
  if (isAtEnd === view.isAtEnd) return;
  view.isAtEnd = isAtEnd;
  redraw();
}

function keepPlace(box) {
  if (view.fromEnd) box.scrollTop = box.scrollHeight - view.fromEnd;
  else if (view.isAtEnd && view.placed !== view.text) box.scrollTop = box.scrollHeight;
  Object.assign(view, { fromEnd: null, placed: view.text });
}

function resume() {
  getSelection().removeAllRanges();
  Object.assign(view, { isAtEnd: true, placed: null });
  document.querySelector("pre.log").focus();
  redraw();
}

async function reading(work) {
  const own = view;
  own.problem = await work(own).catch((error) => error.message);
  redraw();
}

async function download({ job, query }) {
  save(await wholeLog(job, query), `${query.pod}-${query.container}.log`);
}

// The log may have grown meanwhile, so the text in view is looked for, and only what precedes it is added.
async function addEarlier(own) {
  const tail = 4 * countLines(own.text);
  const longer = await jobLog(own.job, { ...own.query, tail });
  if (own !== view) return;
  const start = longer.lastIndexOf(own.text);
  const box = document.querySelector("pre.log");
  // A reader who is at the end is taken to where the new lines join. Any other keeps their place.
  Object.assign(view, { isAtEnd: false, fromEnd: box.scrollHeight - (view.isAtEnd ? -box.clientHeight / 2 : box.scrollTop) });
  show(start < 0 ? longer : longer.slice(0, start) + own.text, countLines(longer) >= tail);
}
