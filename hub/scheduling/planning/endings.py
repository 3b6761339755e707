"""When the workloads that hold quota end at the latest, as one pass of the scheduler knows it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from hub.api.resources import Key
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.config.policy import Slot
from hub.scheduling.nodes.free_capacity import LINGERING
from hub.scheduling.planning.bookings import in_steps, run_from
from hub.scheduling.quota.cohorts import CohortUsage, QuotaNode
from hub.scheduling.quota.snapshot import STOP_TIMEOUT, Snapshot


@dataclass
class Departed:
    """The workloads that have ended by some moment."""

    keys: set[Key] = field(default_factory=set)
    charges: dict[str, Counter[Slot]] = field(default_factory=lambda: defaultdict(Counter))
    """By ClusterQueue."""
    by_worker: dict[str | None, list[Key]] = field(default_factory=lambda: defaultdict(list))

    def add(self, workload: AdmittedWorkload) -> None:
        self.keys.add(workload.key)
        self.by_worker[workload.worker].append(workload.key)
        charges = self.charges[workload.cluster_queue]
        for slot, amount in workload.charges.items():
            charges[slot] += amount

    def on(self, worker: str) -> list[Key]:
        """With those that have no worker yet, since room may be kept for them on any."""
        return [*self.by_worker[worker], *self.by_worker[None], LINGERING]


class Endings:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._decided: dict[Key, tuple[datetime, AdmittedWorkload]] = {}
        """The ends that follow from this pass's decisions, which the scheduler cache does not have yet."""
        self._preemptors: list[AdmittedWorkload] = []
        self._by_moment: dict[datetime, Departed] = {}

    def start(self, workload: AdmittedWorkload, end: datetime, *, awaits_victims: bool = False) -> None:
        self._decided[workload.key] = (end, workload)
        self._preemptors += [workload] if awaits_victims else []
        for moment, ended in self._by_moment.items():
            if end <= moment:
                ended.add(workload)

    def withdraw(self, key: Key) -> None:
        del self._decided[key]
        self._by_moment.clear()

    def evict(self, workload: AdmittedWorkload) -> None:
        self._decided[workload.key] = (self._snapshot.now, workload)
        self._by_moment.clear()

    def after_evicting(self, victims: Iterable[AdmittedWorkload]) -> "Endings":
        endings = Endings(self._snapshot)
        endings._decided, endings._preemptors = dict(self._decided), self._preemptors
        for victim in victims:
            endings.evict(victim)
        return endings

    def by(self, moment: datetime) -> Departed:
        if (ended := self._by_moment.get(moment)) is None:
            ended = self._by_moment[moment] = Departed()
            for _, workload in self._ending_by(moment):
                ended.add(workload)
        return ended

    def moments(self, before: datetime) -> set[datetime]:
        """Those after now at which something ends."""
        return {end for end, _ in self._ending_by(before) if self._snapshot.now < end < before}

    def usage_at(self, moment: datetime, root: QuotaNode) -> CohortUsage:
        """Of one cohort tree, if nothing more were admitted than the preemptors that wait."""
        usage, queues = self._snapshot.held.copy(root), self._snapshot.forest.queues
        for preemptor in self._preemptors:
            usage.add(queues[preemptor.cluster_queue], preemptor.charges)
        for name, charges in self.by(moment).charges.items():
            if name in queues and queues[name].root is root:
                usage.add(queues[name], charges, -1)
        return usage

    def _ending_by(self, moment: datetime) -> Iterator[tuple[datetime, AdmittedWorkload]]:
        """One that is long overdue, or that the hub cannot end, is not counted on at all."""
        now = self._snapshot.now
        overdue = now - STOP_TIMEOUT
        for earliest, workload in self._snapshot.scheduler_cache.admitted.ending_by(moment):
            has_begun = workload.admitted_at or workload.stopping_since
            end = earliest if has_begun else run_from(in_steps(workload.reserved_at, now), workload.sort_key).end
            if overdue < end <= moment and workload.reachable and workload.key not in self._decided:
                yield end, workload
        yield from (each for each in self._decided.values() if each[0] <= moment)
