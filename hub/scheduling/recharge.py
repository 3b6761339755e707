"""Charges a running workload for what its pods really request, and evicts one that has only begun and does not fit."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import PodReport
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.surcharges import Added

_JUST_STARTED = timedelta(minutes=1)


class Recharge(NamedTuple):
    workload: Workload
    """The next record."""
    worker: str
    added: Mapping[str, Added]
    """By pod set: what to expect on that worker from now on."""


def recharge(
    workload: Workload,
    pods: PodReport,
    rules: RequestRules,
    policy: Policy,
    forest: Forest,
    scheduler_cache: SchedulerCache,
    now: datetime,
) -> Recharge | None:
    """None if its pods request what it is charged for."""
    old, attempt, pod_sets = workload.reservation, workload.live_attempt, workload.demand.pod_sets
    if not (old and attempt and attempt.started_at):
        return None
    added, queue = surcharges.added_to(pod_sets, pods.live), policy.cluster_queues.get(old.cluster_queue)
    if queue is None or all(added.get(each.pod_set, each.added) == each.added for each in old.assignments):
        return None
    new = surcharges.recharged(old, pod_sets, added, queue, rules)
    following = moves.with_reservation(workload, new)
    # A job that has work to lose goes on, and its queue admits nothing more until it is within its quota.
    has_work_to_lose = workload.timing.readiness_changed_at and now > attempt.started_at + _JUST_STARTED
    missing = None if has_work_to_lose else surcharges.overdraft(old, new, policy, forest, scheduler_cache, now)
    if missing is not None:
        additions = surcharges.described(added)
        message = f"Worker {attempt.worker} adds {additions} to its pods, for which the queue lacks {missing}"
        eviction = Eviction(Outcome.REFUSED, Cause(Reason.PLACEMENT_FAILED, message), passing=True)
        following = moves.evict(following, eviction, now)
    return Recharge(following, attempt.worker, added)
