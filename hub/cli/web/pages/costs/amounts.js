// Costs and hours from a report's rows, which are by resource. Money adds up across resources, and hours do not.

import { h } from "../../dom.js";
import { byInterest, hoursName, number, sum } from "../../figures.js";
import { money } from "../../money.js";
import { dotted, empty, muted, notice, sentence } from "../../parts/basics.js";

export const nothingUsed = () => h("section.card", {}, empty("Nothing was used in this time", "Choose another period, or another namespace."));
export const priced = (cost) => (cost === null ? muted("unpriced") : money(cost));
export const hoursOf = (rows, resource, field = "hours") => sum(rows.filter((row) => row.resource === resource), (row) => row[field]);
export const resourcesIn = (rows) => byInterest(rows.map((row) => row.resource));

export function percent(part, whole) {
  const share = (100 * part) / (Number(whole) || 1);
  return share > 0 && share < 0.5 ? "< 1%" : `${Math.round(share)}%`;
}

export function unpricedIn(rows) {
  const unpriced = resourcesIn(rows.filter((row) => row.unpricedHours > 0));
  return unpriced.map((resource) => h("span.whole", { key: resource }, `${number(hoursOf(rows, resource, "unpricedHours"))} ${hoursName(resource)}`));
}

export function unpricedNotice(rows, { cost }) {
  const how = sentence("An admin sets prices with `kubectl annotate resourceflavor NAME federation.hub/prices=nvidia.com/gpu=2.5,cpu=0.03`. They count from then on.");
  if (cost === null) return notice("quiet", h("strong", {}, "Nothing in this time had a price, so there are only hours. "), how);
  const unpriced = unpricedIn(rows);
  return unpriced.length > 0 && notice("quiet", h("strong", {}, "Some hours had no price, and are in no cost: "), dotted(...unpriced));
}
