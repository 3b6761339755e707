"""How likely a queued worker is to admit a workload, judged from its ClusterQueues.

This is only a guess, which orders the workers and excludes none. The hub may not read a worker's
cohorts or flavors, so it takes a cohort to be flat and knows a flavor by its name alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

from hub.api import conditions, quantity
from hub.api.model import Json
from hub.api.resources import Key
from hub.lifecycle.model.records import AssignedPodSet
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.scheduling.config.policy import Quota, Slot

_UNANSWERED_WHEN_BEHIND = 10


class AdmitLikelihood(IntEnum):
    ADMITS = 0
    QUEUES = 1
    UNLIKELY = 2


class Prospect(NamedTuple):
    likelihood: AdmitLikelihood
    load: float
    may_preempt: bool


@dataclass(frozen=True, slots=True)
class RemoteQueue:
    name: str
    cohort: str | None
    active: bool
    may_preempt: bool
    quotas: Mapping[Slot, Quota]
    used: Mapping[Slot, int]

    @classmethod
    def of(cls, manifest: Json) -> Self:
        """From either version."""
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        rules = spec.get("preemption") or {}
        flavors = (flavor for group in spec.get("resourceGroups") or () for flavor in group["flavors"])
        return cls(
            name=manifest["metadata"]["name"],
            cohort=spec.get("cohortName") or spec.get("cohort"),
            active=conditions.is_true(status.get("conditions") or (), "Active"),
            may_preempt=any(rules.get(r, "Never") != "Never" for r in ("withinClusterQueue", "reclaimWithinCohort")),
            quotas={
                (flavor["name"], entry["name"]): Quota.of(
                    entry["name"], entry["nominalQuota"], entry.get("borrowingLimit")
                )
                for flavor in flavors
                for entry in flavor["resources"]
            },
            used={
                (flavor["name"], entry["name"]): quantity.amount(entry["name"], entry.get("total", 0))
                for flavor in status.get("flavorsReservation") or ()
                for entry in flavor["resources"]
            },
        )

    def unused(self, slot: Slot) -> int:
        return self.quotas[slot].nominal - self.used.get(slot, 0) if slot in self.quotas else 0


@dataclass(frozen=True)
class QueueView:
    """What the hub sees of a queued worker."""

    entrances: Callable[[Key], str | None]
    """The ClusterQueue behind a LocalQueue."""
    queues: Iterable[RemoteQueue] | None
    """None if the hub may not look."""
    remote_workload: Callable[[Key], RemoteWorkload | None]
    takes_long_names: bool = True


class WorkerQueues:
    """`take` changes it, so a cycle works on one of its own."""

    def __init__(self, view: QueueView, sent: Collection[Workload]) -> None:
        self.remote_workload = view.remote_workload
        self.takes_long_names = view.takes_long_names
        self._entrances = view.entrances
        self._queues = None if view.queues is None else {queue.name: queue for queue in view.queues}
        # A queue's status lags behind, so what the hub has sent is counted here as well.
        self._held: dict[str | None, Counter[str]] = defaultdict(Counter)
        self._coming: dict[str | None, Counter[str]] = defaultdict(Counter)
        self._counted: set[Key] = set()
        for workload in sent:
            if workload.reservation is None:
                continue
            remote_workload, entrance = (
                self.remote_workload(workload.key),
                Key(workload.key.namespace, workload.demand.local_queue),
            )
            if remote_workload and remote_workload.has_quota:
                self._held[self._entrances(entrance)].update(_totals(workload.reservation.assignments))
            elif remote_workload is None or not remote_workload.waits_for:
                self.take(workload.key, entrance, workload.reservation.assignments)

    @property
    def is_behind(self) -> bool:
        """Whether its queue has yet to answer many of the copies that it was sent."""
        return len(self._counted) >= _UNANSWERED_WHEN_BEHIND

    def take(self, key: Key, entrance: Key, assignments: Sequence[AssignedPodSet]) -> None:
        self._coming[self._entrances(entrance)].update(_totals(assignments))
        self._counted.add(key)

    def prospect(
        self, key: Key, entrance: Key, assignments: Sequence[AssignedPodSet], flavors: Collection[str]
    ) -> Prospect:
        """`flavors` are those of the manager's ClusterQueue."""
        if self._queues is None:
            return Prospect(AdmitLikelihood.QUEUES, 1, True)
        queue = self._queues.get(self._entrances(entrance) or "")
        if queue is None or not queue.active:
            return Prospect(AdmitLikelihood.UNLIKELY, 1, queue is not None and queue.may_preempt)
        likelihood, load, totals = AdmitLikelihood.ADMITS, 0.0, _totals(assignments)
        for assignment in assignments:
            for charge in assignment.charges:
                resource = charge.resource
                slots = [slot for slot in queue.quotas if slot[1] == resource]
                used = sum(queue.used.get(slot, 0) for slot in slots)
                ahead = max(0, self._held[queue.name][resource] - used) + self._coming[queue.name][resource]
                ahead -= totals[resource] if key in self._counted else 0
                load = max(load, (used + ahead) / (sum(queue.quotas[slot].nominal for slot in slots) or 1))
                if assignment.pod_set_info.node_labels:
                    slots = [s for s in slots if s[0] == charge.flavor] or [s for s in slots if s[0] not in flavors]
                if not slots and resource != "pods":
                    likelihood = AdmitLikelihood.UNLIKELY
                elif slots and totals[resource] + ahead > max(self._free(queue, slot) for slot in slots):
                    likelihood = max(likelihood, AdmitLikelihood.QUEUES)
        return Prospect(likelihood, load, queue.may_preempt)

    def _free(self, queue: RemoteQueue, slot: Slot) -> int:
        if not (queue.cohort and self._queues):
            return queue.unused(slot)
        in_cohort = sum(other.unused(slot) for other in self._queues.values() if other.cohort == queue.cohort)
        limit = queue.quotas[slot].borrowing_limit
        return in_cohort if limit is None else min(in_cohort, queue.unused(slot) + limit)


def _totals(assignments: Sequence[AssignedPodSet]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for assignment in assignments:
        for charge in assignment.charges:
            totals[charge.resource] += charge.amount
    return totals
