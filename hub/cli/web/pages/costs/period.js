// The days that costs and waste are shown for: a month, or any range. They are UTC's, as the hub counts them.

import { h } from "../../dom.js";
import { select } from "../../parts/controls.js";
import { choose } from "../../route.js";

const MONTHS = 13;
const [EARLIEST, LATEST] = ["2000-01-01", "2099-12-31"];
const OTHER = "other";

const dayOf = (date) => date.toISOString().slice(0, 10);
const isDay = (text) => text >= EARLIEST && text <= LATEST && !isNaN(new Date(text)) && dayOf(new Date(text)) === text;
const firstOf = (month, later = 0) => new Date(Date.UTC(month.slice(0, 4), month.slice(5) - 1 + later));

export const today = () => dayOf(new Date());
export const periodChecks = { month: (text) => isDay(`${text}-01`), from: isDay, to: isDay };

// A range has no month.
export function periodOf({ month = today().slice(0, 7), from, to }) {
  if (from || to) return { from: from ?? `${to.slice(0, 7)}-01`, to: to ?? today() };
  return { month, from: `${month}-01`, to: dayOf(new Date(firstOf(month, 1) - 1)) };
}

const monthName = (month) => firstOf(month).toLocaleDateString(undefined, { year: "numeric", month: "long", timeZone: "UTC" });
export const periodName = ({ month, from, to }) => `${month ? `In ${monthName(month)}` : `From ${from} to ${to}`}, in UTC`;

export function periodChoice(period) {
  const recent = Array.from({ length: MONTHS }, (_, back) => dayOf(firstOf(today().slice(0, 7), -back)).slice(0, 7));
  const months = [...new Set([...recent, period.month ?? recent[0]])].map((month) => [month, monthName(month)]);
  const onChoice = (month) => choose(month === OTHER ? { month: null, from: period.from, to: period.to } : { month, from: null, to: null });
  // A year that is being typed passes through 0002, 0020 and 0202.
  const day = (name, label) => {
    const onchange = ({ target }) => isDay(target.value) && choose({ [name]: target.value });
    return h("input", { key: name, type: "date", "aria-label": label, min: EARLIEST, max: LATEST, value: period[name], onchange });
  };
  return [select("Period", period.month ?? OTHER, [...months, [OTHER, "Other days"]], onChoice), !period.month && [day("from", "First day"), day("to", "Last day")]];
}
