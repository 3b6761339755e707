"""The hub's scheduler alone, started from what one side showed. It tells why two sides came out differently."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

from hub.api import quantity
from hub.api.resources import Key
from hub.config import AdmissionFairSharing, Config
from hub.jobs.pods.pod_sets import PodSetSpec, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.records import AssignedPodSet, Charge, Eviction, Outcome, Reservation, State
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.decisions import Admission, Preemption, Withdrawal, records_after, to_apply
from hub.scheduling.quota.cohorts import CohortUsage, Forest
from hub.scheduling.scheduler import Scheduler
from hub.scheduling.simulator.scenario import policy_of
from tests.differential.sides import Observed
from tests.differential.worlds import FLAVORS
from tests.support.objects.values import phase, record

_START = datetime(2000, 1, 1, tzinfo=UTC)


class Decision(NamedTuple):
    """An admission, or a preemption for the workload of that name."""

    name: str
    assignments: tuple = ()
    victims: frozenset = frozenset()
    """Pairs of a name and a reason."""


def policy_for(world, config):
    return policy_of([*FLAVORS, *world.cohorts, *world.queues], Config.model_validate(config))


class Replay:
    def __init__(self, arrivals, policy, seen, preemptors=(), preempted=()):
        """`preemptors` have evicted others, and are still pending. `preempted` counts recent preemptions."""
        self.withdrawals = 0
        self._arrivals = arrivals
        self._cache = SchedulerCache(AdmissionFairSharing())
        self._scheduler = Scheduler(policy, self._cache)
        self._records = {}
        self._ids = map(str, count())
        self._now = max([_START, *(each.reserved_at for each in seen.values() if each.reserved_at)])
        for name, times in dict(preempted).items():
            self._cache._preempted[arrivals[name].queue][Key("ns", name)] = times
        for name, each in seen.items():
            workload = self._record(name, each)
            self._put(replace(workload, cause=Cause(Reason.PREEMPTING, "")) if name in preemptors else workload)

    @property
    def seen(self):
        return {name: _observed(workload) for name, workload in self._records.items()}

    def submit(self, arrival):
        self._put(self._record(arrival.name, Observed(arrival.name)))

    def finish(self, name):
        self._cache.replace(self._records.pop(name), None)

    def release(self, name):
        self._put(replace(self._records[name], phase=phase(), cause=QUEUED))

    def first_decision(self):
        """Also one that the same cycle would withdraw. None if the cycles come to nothing."""
        for decisions in self._cycles():
            for decision in decisions:
                if isinstance(decision, Admission):
                    return Decision(decision.key.name, _assignments(decision.assignments))
                if isinstance(decision, Preemption) and decision.victims:
                    victims = frozenset((victim.key.name, str(reason)) for victim, reason in decision.victims)
                    return Decision(decision.key.name, victims=victims)
        return None

    def settle(self):
        for decisions in self._cycles():
            self.withdrawals += sum(isinstance(decision, Withdrawal) for decision in decisions)
        return self.seen

    def standing(self, name, flavor, resource, amount):
        """Whether the workload's queue has this much free, and how far up the tree it would borrow."""
        node, slot = Forest(self._scheduler.policy).queues[self._arrivals[name].queue], (flavor, resource)
        usage, amount = CohortUsage.of(self._cache.usage_by_queue, node.root), quantity.amount(resource, amount)
        return amount <= usage.available(node, slot), usage.borrowing_level(node, {slot: amount})

    def _cycles(self):
        while self._cache.changes:
            self._now += timedelta(seconds=1)
            decisions = list(self._scheduler.cycle(str, self._now))
            yield decisions
            for decision in to_apply(decisions):
                for workload in records_after(decision, self._latest, self._ids.__next__, self._now):
                    self._put(workload)

    def _latest(self, key):
        return self._records[key.name]

    def _put(self, workload):
        self._cache.replace(self._records.get(workload.key.name), workload)
        self._records[workload.key.name] = workload

    def _record(self, name, seen):
        arrival, number = self._arrivals[name], list(self._arrivals).index(name)
        specs = (PodSetSpec.of(each.name, each.count, each.template, each.min_count) for each in arrival.pod_sets)
        pod_sets = [measure(spec, RequestRules()) for spec in specs]
        fields = {"cluster_queue": arrival.queue, "queued_at": _START + timedelta(seconds=number), "job_kind": None}
        workload = record(name, *pod_sets, priority=arrival.priority, arrival=number, **fields)
        if not seen.assignments:
            return workload
        assignments = tuple(
            _assigned(pod_set, *given) for pod_set, given in zip(pod_sets, seen.assignments, strict=True)
        )
        reservation = Reservation(name, arrival.queue, assignments, seen.reserved_at, admitted_at=seen.reserved_at)
        if not seen.preempted:
            return replace(workload, phase=phase(State.RUNNING, reservation))
        eviction = Eviction(Outcome.PREEMPTED, Cause(Reason(seen.preempted), ""), self._now)
        return replace(workload, phase=phase(State.STOPPING, reservation, eviction))


def _assigned(pod_set, pods, flavors):
    charges = (Charge(flavor, resource, pods * dict(pod_set.charges)[resource]) for resource, flavor in flavors)
    return AssignedPodSet(pod_set.name, pods, tuple(charges))


def _assignments(assigned):
    return tuple((each.count, tuple(sorted((c.resource, c.flavor) for c in each.charges))) for each in assigned)


def _observed(workload):
    if not (reservation := workload.reservation):
        return Observed(workload.key.name)
    reason = str(workload.eviction.cause.reason) if workload.state is State.STOPPING else None
    return Observed(workload.key.name, _assignments(reservation.assignments), reservation.reserved_at, reason)
