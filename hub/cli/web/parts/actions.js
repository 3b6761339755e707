// Changing jobs: the buttons, the confirmation, and the result. Only a press of a button leads here, never an address.

import { act } from "../api.js";
import { h, redraw } from "../dom.js";
import { plural } from "../figures.js";
import { button, notice, sentence } from "./basics.js";

const DONE = { cancel: "Cancelled", hold: "Held", release: "Released", rerun: "Queued again:" };

// The offer is kept as it was when its button was pressed, so later updates cannot change what is confirmed.
let asked, outcome;
let performed = 0;

export function dropAction() {
  asked = outcome = null;
}

// An offer has an action, a label for its button, a question, the consequence, a target, and perhaps a link for afterwards.
export function actionButtons(offers) {
  const ask = (offer) => {
    if (outcome?.isUnderWay) return;
    asked = offer;
    redraw();
  };
  return offers.filter(Boolean).map((offer) => button(offer.label, () => ask(offer), { class: offer.action === "cancel" && "danger", "aria-haspopup": "dialog" }));
}

export function confirmation() {
  if (!asked) return null;
  const offer = asked;
  const close = (event) => event.target.closest("dialog").close();
  const confirm = (event) => {
    // The second click of a double click is no decision, wherever the first one landed.
    if (event.detail > 1) return;
    close(event);
    perform(offer);
  };
  const onclose = () => {
    if (asked === offer) asked = null;
    redraw();
  };
  return h(
    "dialog",
    { key: offer.question, role: "alertdialog", "aria-labelledby": "question", "aria-describedby": "consequence", onclose, after: (node, isNew) => isNew && node.showModal() },
    h("h2", { id: "question" }, offer.question),
    h("p", { id: "consequence" }, offer.consequence),
    h(
      "div.controls",
      {},
      button("Go back", close, { autofocus: "" }),
      button(offer.verb, confirm, { class: offer.action === "cancel" ? "primary danger" : "primary" }),
    ),
  );
}

async function perform(offer) {
  const own = (outcome = { offer, number: ++performed, isUnderWay: true });
  asked = null;
  redraw();
  try {
    own.result = await act(offer.action, offer.target);
  } catch (error) {
    own.error = error;
  }
  own.isUnderWay = false;
  redraw();
  dispatchEvent(new Event("choice"));
}

// It takes the focus, since the button that had it may be gone once the job has changed.
export function actionResult() {
  return h("div.result", { role: "status" }, outcome && h("div", { key: outcome.number, tabindex: -1, after: (node, isNew) => isNew && node.focus() }, told(outcome)));
}

function told({ offer, isUnderWay, result, error }) {
  if (isUnderWay) return notice("quiet", "Working on it…");
  if (error) {
    const isRefusal = error.status < 500;
    return notice("error", h("strong", {}, isRefusal ? "That was refused. " : "That did not finish, and may be done in part. "), sentence(error.message));
  }
  const summary = result.jobs ? `${DONE[offer.action]} ${plural(result.jobs, "job")}.` : "Nothing was changed.";
  const tone = result.problems.length ? "error" : result.jobs ? "good" : "warning";
  return notice(tone, h("strong", {}, summary), result.jobs > 0 && offer.next && [" ", offer.next], [...result.problems, ...result.notes].map((each) => h("p", {}, sentence(each))));
}
