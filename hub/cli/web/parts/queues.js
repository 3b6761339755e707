// The queues that the viewer may see, and the resource by which they are shown.

import { report } from "../api.js";
import { byInterest } from "../figures.js";
import { isRange } from "./controls.js";

// One who may not list ClusterQueues still sees those that their namespace's LocalQueues lead to.
export function queuesOf({ queues, localQueues }) {
  const behind = (local) => [local.clusterQueue, { ...local, name: local.clusterQueue, pending: local.queuePending ?? 0, admitted: local.queueAdmitted ?? 0 }];
  return queues ?? [...new Map((localQueues ?? []).map(behind)).values()];
}

export function resourcesOf(status) {
  const entries = queuesOf(status).flatMap((queue) => queue.usage);
  return byInterest(entries.filter((entry) => entry.used || entry.nominalQuota).map((entry) => entry.resource));
}

export function trendsOf(status, query) {
  return queuesOf(status).length ? report("trends", { namespace: !status.queues && status.namespace, ...query }) : null;
}

export const resourceOf = (chosen, status) => chosen.resource ?? resourcesOf(status)[0] ?? "cpu";
export const chartChecks = (status) => ({ resource: resourcesOf(status), seconds: isRange });
