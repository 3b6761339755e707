"""Finding the worker for a workload that has quota: by room on a plain one, or by nominating queued ones.

The dispatcher in the configuration says which workers may have the workload by now. The first of
them to admit it wins, and a plain worker with room wins at once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from hub.api import keys
from hub.lifecycle.model.causes import SEARCHING, Cause, Reason
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Eviction, Nomination, Outcome, Search
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.transitions import moves, placement_failures
from hub.lifecycle.transitions.observation import Rejection
from hub.scheduling.cache.pending_queue import bucket_of, sort_key_of
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.nodes.node_plan import without_node_plan
from hub.scheduling.placement import nominees, refusals
from hub.scheduling.placement.nominees import MOST_NOMINATIONS
from hub.scheduling.placement.worker_filter import Placement, WorkerFilter
from hub.scheduling.placement.worker_queues import AdmitLikelihood, WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot
from hub.scheduling.planning.calendar import Calendar

WIDEN_AFTER = timedelta(seconds=2)
# While every queue is behind, further copies would only put them further behind.
WIDEN_WHEN_BEHIND_AFTER = timedelta(minutes=2)
INCREMENT_AFTER = timedelta(minutes=5)


@dataclass(frozen=True)
class Dispatch:
    """One pass over the workloads that search."""

    policy: Policy
    fleet: Fleet
    refusals: Mapping[str, Rejection]
    """By nomination: what a worker said when it refused the copy."""
    new_id: Callable[[], str]
    now: datetime
    calendar: Calendar | None = None

    def advance(self, workload: Workload, requested: Sequence[str]) -> Workload:
        """`requested` is what an outside dispatcher has nominated."""
        assert workload.reservation
        queue = self.policy.cluster_queues.get(workload.reservation.cluster_queue)
        if queue and not (queue.multikueue or workload.reservation.check):
            return self._on_manager(workload, queue)
        if queue is None or queue.multikueue is None:
            cause = Cause(Reason.PLACEMENT_FAILED, "Its ClusterQueue no longer has a MultiKueue check")
            return moves.evict(workload, Eviction(Outcome.REFUSED, cause), self.now)
        listed = queue.multikueue.workers
        workers = listed if self.policy.nominates else [worker for worker in listed if worker in requested]
        worker_filter = self._worker_filter(workload, queue, workers)
        revised = self._without_failures(workload, worker_filter, workers)
        if revised.failed_placements != workload.failed_placements:
            return self.advance(revised, requested)
        workload = revised
        assert workload.search
        copies = {
            n.worker: remote_workload
            for n in workload.nominations
            if (remote_workload := self._remote_workload(workload, n))
        }
        if admitted := [n for n in workload.nominations if n.worker in copies and copies[n.worker].is_admitted]:
            winner = min(admitted, key=lambda n: copies[n.worker].admitted_at or self.now)
            return self._admit(_without_plan(workload), winner.worker, winner.id)
        if tentative_worker := workload.search.tentative_worker:
            return self._try_tentative_worker(workload, tentative_worker, worker_filter) or self.advance(
                _with_tentative_worker(_without_plan(workload), None), requested
            )
        plain, queued, limit, widens_at = self._pool(workload.search, worker_filter, workers)
        likely = [remote_workload.has_quota for remote_workload in copies.values()] + [
            p.rank.likelihood is AdmitLikelihood.ADMITS for p in queued
        ]
        if plain and (plain.rank.likelihood is AdmitLikelihood.ADMITS or not any(likely)):
            placed = _with_assignments(workload, plain.take())
            is_ready = plain.confirms()
            return (
                self._admit(placed, plain.worker, self.new_id())
                if is_ready
                else _with_tentative_worker(placed, plain.worker)
            )
        has_passed_checks = any(check is not queue.multikueue for check in queue.checks)
        if self.policy.nominates and not (queued or workload.nominations or widens_at or has_passed_checks):
            return moves.unreserve(workload, refusals.refusal([worker_filter]))
        present = {p.worker: remote_workload for p in queued if (remote_workload := self._present(workload, p.worker))}
        search = nominees.revised(workload.search, queued, limit, present, self.new_id, self.now)
        search = replace(search, review_at=min(filter(None, (search.review_at, widens_at)), default=None))
        cause = _cause(search, copies, worker_filter, bool(workers))
        return replace(moves.with_search(workload, search), cause=cause)

    def _worker_filter(self, workload: Workload, queue: ClusterQueue, workers: Sequence[str]) -> WorkerFilter:
        """It takes booked nodes if it has no others, since to wait for them would keep its quota idle."""
        assert workload.reservation
        job = (workload.key, bucket_of(workload, may_preempt=False), workload.demand.pod_sets)
        *choosier, last = self.calendar.fleets_for(queue, sort_key_of(workload)) if self.calendar else [self.fleet]
        for fleet in choosier:
            if (found := WorkerFilter(fleet, queue, *job, workload.reservation.assignments, workers)).best():
                return found
        return WorkerFilter(last, queue, *job, workload.reservation.assignments, workers)

    def _on_manager(self, workload: Workload, queue: ClusterQueue) -> Workload:
        """Its pods get their topology domains only after its admission checks, which may bring the nodes."""
        worker_filter = self._worker_filter(workload, queue, (MANAGER,))
        if (placement := worker_filter.best()) is None:
            message = f"It has quota, and waits for room. {refusals.refusal([worker_filter]).message}"
            return replace(workload, cause=Cause(Reason.AWAITING_WORKER, message))
        placed = _with_assignments(workload, placement.take())
        return self._admit(placed, MANAGER if workload.job_kind else None, self.new_id())

    def _try_tentative_worker(
        self, workload: Workload, tentative_worker: str, worker_filter: WorkerFilter
    ) -> Workload | None:
        """None if it had better give that worker up."""
        worker_snapshot = worker_filter.kept(tentative_worker)
        if worker_snapshot and worker_snapshot.confirms(workload.key):
            return self._admit(workload, tentative_worker, self.new_id())
        if worker_snapshot is None or (
            worker_snapshot.is_slow and any(not other.rank.last_resort for other in worker_filter.plain())
        ):
            return None
        return workload

    def _pool(
        self, search: Search, worker_filter: WorkerFilter, workers: Sequence[str]
    ) -> tuple[Placement | None, list[Placement], int, datetime | None]:
        """The plain worker that gets it, if any; else the queued ones, how many may have it, and until when."""
        queued, waited = worker_filter.queued(), max(timedelta(), self.now - search.since)
        if self.policy.dispatcher == keys.INCREMENTAL:
            rounds, able = 1 + waited // INCREMENT_AFTER, [*worker_filter.plain(), *queued]
            names = {placement.worker for placement in able}
            allowed = set([worker for worker in workers if worker in names][: rounds * self.policy.step_size])
            allowed |= {nomination.worker for nomination in search.nominations}
            pool = [placement for placement in able if placement.worker in allowed]
            plain = next((placement for placement in pool if not placement.queued), None)
            widens_at = search.since + rounds * INCREMENT_AFTER if pool != able else None
            return plain, [placement for placement in pool if placement.queued], MOST_NOMINATIONS, widens_at
        plain = next(worker_filter.plain(), None)
        if self.policy.dispatcher != keys.BY_FREE_QUOTA:
            return plain, queued, MOST_NOMINATIONS, None
        interval = WIDEN_WHEN_BEHIND_AFTER if plain is None and worker_filter.all_are_behind() else WIDEN_AFTER
        rounds = waited // interval
        limit = min(2 ** min(rounds, 8), MOST_NOMINATIONS)
        passed_over = plain and not rounds and (search.nominations or (queued and queued[0].rank < plain.rank))
        widens = passed_over or limit < min(len(queued), MOST_NOMINATIONS)
        widens_at = search.since + (rounds + 1) * interval if widens else None
        return None if passed_over else plain, queued, limit, widens_at

    def _without_failures(self, workload: Workload, worker_filter: WorkerFilter, workers: Sequence[str]) -> Workload:
        """A worker that cannot be seen keeps its nomination, and with it the copy's place in its queue."""
        assert workload.search
        standing, troubles = [], workload.failed_placements
        for nomination in workload.nominations:
            worker = nomination.worker
            rejection = self.refusals.get(nomination.id)
            if (
                trouble := rejection.message
                if rejection
                else _trouble(self._remote_workload(workload, nomination), workload)
            ):
                most = None if rejection and rejection.passing else self.policy.most_failures
                troubles = placement_failures.after(troubles, worker, trouble, self.now, most)
            elif worker in workers and (isinstance(self.fleet(worker), Unusable) or worker_filter.may_nominate(worker)):
                standing.append(nomination)
        search = replace(workload.search, nominations=tuple(standing))
        return replace(moves.with_search(workload, search), failed_placements=troubles)

    def _present(self, workload: Workload, worker: str) -> RemoteWorkload | None:
        worker_snapshot = self.fleet(worker)
        queues = worker_snapshot.capacity if isinstance(worker_snapshot, WorkerSnapshot) else None
        return queues.remote_workload(workload.key) if isinstance(queues, WorkerQueues) else None

    def _remote_workload(self, workload: Workload, nomination: Nomination) -> RemoteWorkload | None:
        remote_workload = self._present(workload, nomination.worker)
        return remote_workload if remote_workload and remote_workload.attempt == nomination.id else None

    def _admit(self, workload: Workload, worker: str | None, attempt: str) -> Workload:
        assert workload.reservation
        return moves.admit(workload, replace(workload.reservation, admitted_at=self.now), worker, attempt)


def _with_assignments(workload: Workload, assignments: tuple[AssignedPodSet, ...]) -> Workload:
    assert workload.reservation
    return moves.with_reservation(workload, replace(workload.reservation, assignments=assignments))


def _without_plan(workload: Workload) -> Workload:
    """Its plan was for the nodes of its tentative worker."""
    assert workload.reservation
    return _with_assignments(workload, without_node_plan(workload.reservation.assignments))


def _with_tentative_worker(workload: Workload, worker: str | None) -> Workload:
    assert workload.search
    return moves.with_search(workload, replace(workload.search, tentative_worker=worker))


def _trouble(remote_workload: RemoteWorkload | None, workload: Workload) -> str | None:
    if remote_workload is None:
        return None
    if remote_workload.ending:
        return f"its queue gave the Workload up as {remote_workload.ending.reason}: {remote_workload.ending.message}"
    if not remote_workload.active:
        return "its queue deactivated the Workload" + (
            f": {remote_workload.eviction.message}" if remote_workload.eviction else ""
        )
    moved = remote_workload.local_queue != workload.demand.local_queue
    return "something there moved the Workload to another queue" if moved else None


def _cause(
    search: Search, copies: Mapping[str, RemoteWorkload], worker_filter: WorkerFilter, has_workers: bool
) -> Cause:
    if not has_workers:
        return Cause(
            Reason.AWAITING_WORKER, "It has quota, and waits for its dispatcher to nominate one of its workers"
        )
    said = {
        n.worker: copies[n.worker].waits_for if n.worker in copies else refusals.why_not(n.worker, [worker_filter])
        for n in search.nominations
    }
    reasons = refusals.reasons([worker_filter], {worker: why or "nominated" for worker, why in said.items()})
    return Cause(Reason.AWAITING_WORKER, f"{SEARCHING.message}. {reasons}") if reasons else SEARCHING
