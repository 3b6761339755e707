"""Estimated starts, from running the real scheduler forward on a copy of the present, with no arrivals.

Each workload runs for as long as `run_times` expects, and one of unknown length for ever. A workload's estimate is
when it is first admitted. It rests on the weakest knowledge about any job that has ended by then in its cohort tree
or on its queue's workers.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.causes import QUEUED, Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey, bucket_of, sort_key_of
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import cluster_of
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.decisions import Admission, Refusal
from hub.scheduling.estimates.estimate import Basis, Caveat, Estimate, Estimates
from hub.scheduling.estimates.fleet_copy import FleetCopy
from hub.scheduling.estimates.present import Present
from hub.scheduling.estimates.run_times import History, RunTime
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.scheduler import Scheduler
from hub.scheduling.simulator.progress import LivelockError
from hub.scheduling.simulator.simulation import Simulation

_HORIZON = timedelta(days=365)

_Shared = QuotaNode | str
"""What workloads compete for: the root of a cohort tree, or a worker."""


class Forecast:
    """Take all steps of `prepare`, and then as many of `run` as there is time for. Each step is short."""

    def __init__(self, present: Present, history: History, sharing: AdmissionFairSharing) -> None:
        self._present = present
        self._history = history
        self._sharing = sharing
        self._fleet = FleetCopy()
        scheduler_cache = SchedulerCache(sharing)
        scheduler_cache.recent_use.by_queue = dict(present.recent_use)
        self._simulation = Simulation(present.policy, scheduler_cache, self._fleet.in_use, present.now)
        self._open = {workload.key: workload for workload in present.waiting}
        self._found: dict[Key, Estimate] = {}
        self._run_times: dict[Key, RunTime | None] = {}
        self._freed_by_history: set[_Shared] = set()
        self._held_for_ever: set[_Shared] = set()
        self._with_backlog = {root for name, gates in present.gates.items() if gates for root in self._root_of(name)}
        queues = {workload.cluster_queue or "" for workload in present.waiting}
        self._needs = {name: {*self._root_of(name), *present.policy.cluster_queues[name].workers} for name in queues}

    @property
    def estimates(self) -> Estimates:
        unreached = {self._queue_of(workload).name for workload in self._open.values()}
        return Estimates(self._found, unreached | self._present.truncated)

    def prepare(self, fleet: Fleet) -> Iterator[None]:
        present = self._present
        yield from self._fleet.fill(fleet, present)
        for workload in (*present.holders, *map(_without_backoff, present.waiting)):
            self._run_times[workload.key] = run_time = self._history.run_time(workload, present.now)
            self._simulation.add(workload, run_time.whole if run_time else None)
            if workload.reservation and run_time is None:
                self._held_for_ever.update(self._held_by(workload))
            yield

    def run(self) -> Iterator[None]:
        yield from self._rule_out()
        with suppress(LivelockError):  # The estimates up to that moment stand, and the others count as not reached.
            yield from self._run_forward()

    def _run_forward(self) -> Iterator[None]:
        is_beyond_horizon = False
        for change in self._simulation.steps() if self._open else ():
            if is_beyond_horizon := self._simulation.now > self._present.now + _HORIZON:
                break
            if change and change.old:
                self._follow(change.old, change.new)
            if not self._open:
                break
            yield
        for workload in list(self._open.values()):
            is_endless = not self._held_for_ever.isdisjoint(self._needs[self._queue_of(workload).name])
            otherwise = Basis.BEYOND_A_YEAR if is_beyond_horizon else Basis.OTHER_WORK
            self._settle(workload, Estimate(Basis.NO_TIME_LIMIT if is_endless else otherwise))

    def _rule_out(self) -> Iterator[None]:
        """Settles those that will get no time, so that the run need not go on to the last job's end for them."""
        policy = replace(self._simulation.policy, reservations=(), maintenance={})
        empty = SchedulerCache(self._sharing)
        scheduler = Scheduler(policy, empty)
        verdicts: dict[EquivalenceClass, Basis | None] = {}
        blocked: set[tuple[str, Key | None]] = set()
        for workload in sorted(self._present.waiting, key=sort_key_of):
            queue = self._queue_of(workload)
            alone = moves.reserve_start(moves.wait(_without_backoff(workload), State.PENDING, QUEUED), None)
            own_class, local_queue = bucket_of(alone, may_preempt=True)
            if own_class not in verdicts:
                verdicts[own_class] = self._why_never(alone, scheduler, empty)
            line = (queue.name, local_queue if queue.by_recent_use else None)
            if basis := verdicts[own_class]:
                self._settle(workload, Estimate(basis))
                if queue.strict and basis is Basis.NEVER_FITS:
                    blocked.add(line)
            elif line in blocked:
                self._settle(workload, Estimate(Basis.BLOCKED))
            elif self._is_behind_backlog(queue, local_queue, sort_key_of(workload)):
                self._settle(workload, Estimate(Basis.BACKLOG_AHEAD))
            yield

    def _why_never(self, workload: Workload, scheduler: Scheduler, empty: SchedulerCache) -> Basis | None:
        empty.replace(None, workload)
        decisions = list(scheduler.cycle(self._fleet.when_empty.snapshot(empty.worker_usage), self._present.now))
        empty.replace(workload, None)
        if any(isinstance(decision, Admission) for decision in decisions):
            return None
        # A worker's queue can give what the hub cannot, such as a topology.
        has_quota = any(isinstance(each, Refusal) and each.cause.reason is Reason.NO_WORKER for each in decisions)
        may_ask = not self._fleet.queued.isdisjoint(self._queue_of(workload).workers)
        return Basis.WORKER_QUEUE if has_quota and may_ask else Basis.NEVER_FITS

    def _is_behind_backlog(self, queue: ClusterQueue, local_queue: Key, sort_key: SortKey) -> bool:
        return any(
            gate.sort_key < sort_key or (queue.by_recent_use and gate.local_queue != local_queue)
            for gate in self._present.gates.get(queue.name, ())
        )

    def _follow(self, old: Workload, new: Workload) -> None:
        run_time, own = self._run_times[new.key], self._found.get(new.key)
        if new.admitted_at and not old.admitted_at:
            if new.key in self._open:
                self._settle(new, self._estimate(new))
            if run_time is None:
                self._held_for_ever.update(self._held_by(new))
        elif new.ended_at and any(each and each.basis is Basis.HISTORY for each in (run_time, own)):
            self._freed_by_history.update(self._held_by(old))

    def _estimate(self, admitted: Workload) -> Estimate:
        if cluster_of(admitted) in self._fleet.queued:
            return Estimate(Basis.WORKER_QUEUE)
        assert admitted.reservation
        queue = self._queue_of(admitted)
        needs, has_to_wait = self._needs[queue.name], self._simulation.now > self._present.now
        applying = {
            Caveat.ENDLESS_JOBS: has_to_wait and needs & self._held_for_ever,
            Caveat.ARRIVALS: has_to_wait and queue.backfills,
            Caveat.BACKLOG: needs & self._with_backlog,
            Caveat.CHECKS: queue.other_checks(admitted.reservation.assignments),
        }
        basis = Basis.HISTORY if needs & self._freed_by_history else Basis.TIME_LIMITS
        return Estimate(basis, self._simulation.now, tuple(caveat for caveat in applying if applying[caveat]))

    def _settle(self, workload: Workload, estimate: Estimate) -> None:
        del self._open[workload.key]
        self._found[workload.key] = estimate

    def _queue_of(self, workload: Workload) -> ClusterQueue:
        return self._present.policy.cluster_queues[workload.cluster_queue or ""]

    def _held_by(self, workload: Workload) -> Sequence[_Shared]:
        return [*self._root_of(workload.cluster_queue or ""), *filter(None, [cluster_of(workload)])]

    def _root_of(self, queue: str) -> Sequence[QuotaNode]:
        """Empty for a ClusterQueue that is gone."""
        node = self._present.forest.queues.get(queue)
        return [node.root] if node else []


def _without_backoff(workload: Workload) -> Workload:
    """A worker that it skips for a while would be skipped for ever in the simulation."""
    if not workload.failed_placements:
        return workload
    return replace(workload, failed_placements=tuple(replace(each, until=None) for each in workload.failed_placements))
