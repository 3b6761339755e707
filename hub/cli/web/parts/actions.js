// Changing jobs: the buttons, the confirmation, and the result. Only a press of a button leads here, never an address.

import { act } from "../api.js";
import { h, redraw } from "../dom.js";
import { plural } from "../figures.js";
import { button, notice, sentence } from "./basics.js";

const DONE = { cancel: "Cancelled", hold: "Held", release: "Released", rerun: "Queued again:" };

// The action is kept as it was when its button was pressed, so later updates cannot change what is confirmed.
let asked, outcome;
let performed = 0;

export function dropAction() {
  asked = outcome = null;
}

// An action has a name, a label for its button, a question, the consequence, a target, and perhaps a link for afterwards.
export function actionButtons(actions) {
  const ask = (action) => {
    if (outcome?.isUnderWay) return;
    asked = action;
    redraw();
  };
  return actions.filter(Boolean).map((action) => button(action.label, () => ask(action), { class: action.name === "cancel" && "danger", "aria-haspopup": "dialog" }));
}

export function confirmation() {
  if (!asked) return null;
  const action = asked;
  const close = (event) => event.target.closest("dialog").close();
  const confirm = (event) => {
    // The second click of a double click is no decision, wherever the first one landed.
    if (event.detail > 1) return;
    close(event);
    perform(action);
  };
  const onclose = () => {
    if (asked === action) asked = null;
    redraw();
  };
  return h(
    "dialog",
    { key: action.question, role: "alertdialog", "aria-labelledby": "question", "aria-describedby": "consequence", onclose, after: (node, isNew) => isNew && node.showModal() },
    h("h2", { id: "question" }, action.question),
    h("p", { id: "consequence" }, action.consequence),
    h(
      "div.controls",
      {},
      button("Go back", close, { autofocus: "" }),
      button(action.verb, confirm, { class: action.name === "cancel" ? "primary danger" : "primary" }),
    ),
  );
}

async function perform(action) {
  const own = (outcome = { action, number: ++performed, isUnderWay: true });
  asked = null;
  redraw();
  try {
    own.result = await act(action.name, action.target);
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

function told({ action, isUnderWay, result, error }) {
  if (isUnderWay) return notice("quiet", "Working on it…");
  if (error) {
    const isRefusal = error.status < 500;
    return notice("error", h("strong", {}, isRefusal ? "That was refused. " : "That did not finish, and may be done in part. "), sentence(error.message));
  }
  const summary = result.jobs ? `${DONE[action.name]} ${plural(result.jobs, "job")}.` : "Nothing was changed.";
  const tone = result.problems.length ? "error" : result.jobs ? "good" : "warning";
  return notice(tone, h("strong", {}, summary), result.jobs > 0 && action.next && [" ", action.next], [...result.problems, ...result.notes].map((each) => h("p", {}, sentence(each))));
}
