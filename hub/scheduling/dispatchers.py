"""Finding the worker for a workload that has quota: by room on a plain one, or by nominating queued ones.

The dispatcher in the configuration says which workers may have the workload by now. The first of
them to admit it wins, and a plain worker with room wins at once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from hub.api import keys
from hub.lifecycle.model.causes import PLACEMENT_FAILED, SEARCHING, Cause
from hub.lifecycle.model.records import Nomination, Outcome, Search, Stop, Workload
from hub.lifecycle.objects.remote_workload import Copy
from hub.lifecycle.transitions import placement_failures, state_machine
from hub.lifecycle.transitions.observation import Objection
from hub.scheduling.cache.pending_queue import lane_of
from hub.scheduling.config.policy import Policy
from hub.scheduling.placement import nominees
from hub.scheduling.placement.nominees import MOST_NOMINATIONS
from hub.scheduling.placement.worker_filter import Placement, Survey
from hub.scheduling.placement.worker_queues import Outlook, WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, Site

WIDEN_AFTER = timedelta(seconds=2)
# While every queue is behind, further copies would only put them further behind.
WIDEN_WHEN_BEHIND_AFTER = timedelta(minutes=2)
INCREMENT_AFTER = timedelta(minutes=5)


@dataclass(frozen=True)
class Dispatch:
    """One pass over the workloads that search."""

    policy: Policy
    fleet: Fleet
    refusals: Mapping[str, Objection]
    """By nomination: what a worker said when it refused the copy."""
    new_id: Callable[[], str]
    now: datetime

    def advance(self, workload: Workload, requested: Sequence[str]) -> Workload:
        """`requested` is what an outside dispatcher has nominated."""
        assert workload.reservation
        queue = self.policy.cluster_queues.get(workload.reservation.cluster_queue)
        if queue is None or queue.multikueue is None:
            cause = Cause(PLACEMENT_FAILED, "Its ClusterQueue no longer has a MultiKueue check")
            return state_machine.evict(workload, Stop(Outcome.REFUSED, cause), self.now)
        workers = [w for w in queue.multikueue.workers if self.policy.nominates or w in requested]
        lane, pods = lane_of(workload, may_preempt=False), (workload.demand.pod_sets, workload.reservation.assignments)
        survey = Survey(self.fleet, queue, workload.key, lane, *pods, workers)
        revised = self._without_failures(workload, survey, workers)
        if revised.setbacks != workload.setbacks:
            return self.advance(revised, requested)
        workload = revised
        assert workload.search
        copies = {n.worker: copy for n in workload.nominations if (copy := self._copy(workload, n))}
        if admitted := [n for n in workload.nominations if n.worker in copies and copies[n.worker].is_admitted]:
            winner = min(admitted, key=lambda n: copies[n.worker].admitted_at or self.now)
            return self._admit(workload, winner.worker, winner.id)
        if aim := workload.search.aim:
            return self._take_aim(workload, aim, survey) or self.advance(_aiming(workload, None), requested)
        plain, queued, limit, widens_at = self._pool(workload.search, survey, workers)
        likely = [copy.has_quota for copy in copies.values()] + [p.rank.outlook is Outlook.ADMITS for p in queued]
        if plain and (plain.rank.outlook is Outlook.ADMITS or not any(likely)):
            plain.take()
            is_ready = plain.confirms()
            return self._admit(workload, plain.worker, self.new_id()) if is_ready else _aiming(workload, plain.worker)
        has_passed_checks = any(check is not queue.multikueue for check in queue.checks)
        if self.policy.nominates and not (queued or workload.nominations or widens_at or has_passed_checks):
            return state_machine.unreserve(workload, survey.refusal())
        present = {p.worker: copy for p in queued if (copy := self._present(workload, p.worker))}
        search = nominees.revised(workload.search, queued, limit, present, self.new_id, self.now)
        search = replace(search, review_at=min(filter(None, (search.review_at, widens_at)), default=None))
        return replace(workload, search=search, cause=_cause(search, copies, survey, bool(workers)))

    def _take_aim(self, workload: Workload, aim: str, survey: Survey) -> Workload | None:
        """None if it had better give that worker up."""
        site = survey.kept(aim)
        if site and site.confirms(workload.key):
            return self._admit(workload, aim, self.new_id())
        if site is None or (site.is_slow and any(not other.rank.last_resort for other in survey.plain())):
            return None
        return workload

    def _pool(
        self, search: Search, survey: Survey, workers: Sequence[str]
    ) -> tuple[Placement | None, list[Placement], int, datetime | None]:
        """The plain worker that gets it, if any; else the queued ones, how many may have it, and until when."""
        queued, waited = survey.queued(), max(timedelta(), self.now - search.since)
        if self.policy.dispatcher == keys.INCREMENTAL:
            rounds, able = 1 + waited // INCREMENT_AFTER, [*survey.plain(), *queued]
            in_order = sorted(able, key=lambda placement: workers.index(placement.worker))
            allowed = {placement.worker for placement in in_order[: rounds * self.policy.step_size]}
            allowed |= {nomination.worker for nomination in search.nominations}
            pool = [placement for placement in able if placement.worker in allowed]
            plain = next((placement for placement in pool if not placement.queued), None)
            widens_at = search.since + rounds * INCREMENT_AFTER if pool != able else None
            return plain, [placement for placement in pool if placement.queued], MOST_NOMINATIONS, widens_at
        plain = next(survey.plain(), None)
        if self.policy.dispatcher != keys.BY_FREE_QUOTA:
            return plain, queued, MOST_NOMINATIONS, None
        interval = WIDEN_WHEN_BEHIND_AFTER if plain is None and survey.all_are_behind() else WIDEN_AFTER
        rounds = waited // interval
        limit = min(2 ** min(rounds, 8), MOST_NOMINATIONS)
        passed_over = plain and not rounds and (search.nominations or (queued and queued[0].rank < plain.rank))
        widens = passed_over or limit < min(len(queued), MOST_NOMINATIONS)
        widens_at = search.since + (rounds + 1) * interval if widens else None
        return None if passed_over else plain, queued, limit, widens_at

    def _without_failures(self, workload: Workload, survey: Survey, workers: Sequence[str]) -> Workload:
        """A worker that cannot be seen keeps its nomination, and with it the copy's place in its queue."""
        assert workload.search
        standing, troubles = [], workload.setbacks
        for nomination in workload.nominations:
            worker = nomination.worker
            objection = self.refusals.get(nomination.id)
            if trouble := objection.message if objection else _trouble(self._copy(workload, nomination), workload):
                most = None if objection and objection.passing else self.policy.most_failures
                troubles = placement_failures.after(troubles, worker, trouble, self.now, most)
            elif worker in workers and (isinstance(self.fleet(worker), str) or survey.may_nominate(worker)):
                standing.append(nomination)
        return replace(workload, setbacks=troubles, search=replace(workload.search, nominations=tuple(standing)))

    def _present(self, workload: Workload, worker: str) -> Copy | None:
        site = self.fleet(worker)
        queues = site.capacity if isinstance(site, Site) else None
        return queues.copy(workload.key) if isinstance(queues, WorkerQueues) else None

    def _copy(self, workload: Workload, nomination: Nomination) -> Copy | None:
        copy = self._present(workload, nomination.worker)
        return copy if copy and copy.attempt == nomination.id else None

    def _admit(self, workload: Workload, worker: str, attempt: str) -> Workload:
        assert workload.reservation
        return state_machine.admit(workload, replace(workload.reservation, admitted_at=self.now), worker, attempt)


def _aiming(workload: Workload, worker: str | None) -> Workload:
    assert workload.search
    return replace(workload, search=replace(workload.search, aim=worker))


def _trouble(copy: Copy | None, workload: Workload) -> str | None:
    if copy is None:
        return None
    if copy.ending:
        return f"its queue gave the Workload up as {copy.ending.reason}: {copy.ending.message}"
    if not copy.active:
        return "its queue deactivated the Workload" + (f": {copy.eviction.message}" if copy.eviction else "")
    moved = copy.local_queue != workload.demand.local_queue
    return "something there moved the Workload to another queue" if moved else None


def _cause(search: Search, copies: Mapping[str, Copy], survey: Survey, has_workers: bool) -> Cause:
    if not has_workers:
        return Cause(SEARCHING.reason, "It has quota, and waits for its dispatcher to nominate one of its workers")
    said = {
        n.worker: copies[n.worker].waits_for if n.worker in copies else survey.why_not(n.worker)
        for n in search.nominations
    }
    reasons = survey.reasons({worker: why or "nominated" for worker, why in said.items()})
    return Cause(SEARCHING.reason, f"{SEARCHING.message}. {reasons}") if reasons else SEARCHING
