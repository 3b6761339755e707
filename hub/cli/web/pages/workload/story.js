// What has happened to a job: its attempts, why each had to stop, and its changes of state.

import { h } from "../../dom.js";
import { duration, moment, span } from "../../figures.js";
import { badge, brief, button, card, dotted, muted, sentence, toneOf } from "../../parts/basics.js";
import { choose, workloadLink } from "../../route.js";

const stopped = (message) => [sentence(brief(message)), !message.endsWith(".") && "."];

export function interruptionOf({ at, attempt, outcome, worker, ranSeconds, message, preemptor }, standsAlone = false) {
  const ran = ranSeconds ? `, after ${duration(Math.floor(ranSeconds))} on ${worker}` : "";
  const when = standsAlone ? h("strong", {}, `Attempt ${attempt} was ${outcome} at ${moment(at)}${ran}. `) : `Stopped at ${moment(at)}. `;
  const rival = preemptor && h("a", { href: workloadLink(preemptor) }, `${preemptor.namespace}/${preemptor.name}`);
  return [when, stopped(message), rival && [" It made room for ", rival, "."]];
}

export function attemptsCard({ attempts }, shown) {
  const item = (each) => {
    const isShown = each.id === shown?.id;
    const name = `Attempt ${each.number}`;
    const show = () => choose({ attempt: each.number, container: null });
    const exits = each.exitCodes?.length > 0 && `exit ${each.exitCodes.join(", ")}`;
    return h(
      "li",
      { key: each.id, class: isShown && attempts.length > 1 && "chosen" },
      h("div", {}, attempts.length > 1 ? button(name, show, { class: "link", "aria-pressed": String(isShown) }) : h("strong", {}, name), each.outcome && badge(each.outcome)),
      h("small", {}, dotted(each.worker, each.startedAt && `ran ${span(each.startedAt, each.endedAt)}`, exits)),
      each.interruption && h("p", {}, interruptionOf(each.interruption)),
    );
  };
  return attempts.length > 0 && card("Attempts", null, h("ol.attempts", {}, attempts.map(item).reverse()));
}

// With an earlier attempt, the steps that are not its own are dimmed.
export function timelineCard({ timeline }, earlier) {
  const isApart = ({ at }) => earlier && (new Date(at) < new Date(earlier.assignedAt) || new Date(at) > new Date(earlier.endedAt));
  const step = (each, index) => {
    // Folded entries may have taken turns with others, so the time until the next says nothing of them.
    const next = each.count === 1 && timeline[index + 1];
    const lasted = next && new Date(next.at) - new Date(each.at) >= 1000 && span(each.at, next.at);
    const title = h("div", {}, h("strong", {}, each.state), muted(dotted(moment(each.at), lasted)));
    const repeats = each.count > 1 && h("small", {}, `${each.count} like entries, the last at ${moment(each.lastAt)}`);
    return h("li", { key: each.at, class: `${toneOf(each.state)}${isApart(each) ? " apart" : ""}` }, title, h("p", {}, sentence(brief(each.message))), repeats);
  };
  return timeline.length > 0 && card("Timeline", muted("Newest first"), h("ol.timeline", { tabindex: 0 }, timeline.map(step).reverse()));
}
