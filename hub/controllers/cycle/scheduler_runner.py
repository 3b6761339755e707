"""Runs the scheduler and the dispatchers for the cycle, and stages what they decide and their reasons."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from hub import clock, ids, metrics
from hub.api.resources import Key
from hub.controllers.cycle.advancer import Advancer
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.reports import AttemptReports
from hub.controllers.cycle.staging import Staging
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.runtime.controller import Context, Controller
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.pacing import Pace
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.scheduling.config.policy import Policy
from hub.scheduling.decisions import Admission, Change, Decision, Refusal, Withdrawal, records_after, to_apply
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.reporting.explanations import Explanations
from hub.scheduling.scheduler import AssignmentError, Scheduler

_EXPLAIN_SECONDS = 1


class SchedulerRunner(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staging = context.use(Staging)
        self._observer = context.use(Observer)
        self._advancer = context.use(Advancer)
        self._worker_snapshots = context.use(WorkerSnapshots)
        self._reports = context.use(AttemptReports)
        self._scheduler_cache = context.workload_cache.scheduler_cache
        self._policy = Policy({}, {})
        self._scheduler = Scheduler(self._policy, self._scheduler_cache)
        self._explanations = Explanations(self._scheduler_cache, self._staging.latest)
        self._explained_at = 0.0
        self._was_blocked = False

    def follow(self, policy: Policy, untouched: Iterable[str]) -> None:
        """`untouched` are the ClusterQueues for which it is the same as the last."""
        self._policy, self._scheduler = policy, self._scheduler.successor(policy, untouched)

    def wakes_at(self, now: datetime) -> datetime | None:
        """When it has something to do although nothing has changed."""
        explains_at = now + timedelta(seconds=_EXPLAIN_SECONDS) if self._explanations.has_work else None
        return min(filter(None, (explains_at, self._scheduler.wakes_at)), default=None)

    async def dispatch(self, keys: Iterable[Key], now: datetime) -> None:
        """Looks for a worker for those of them that are searching."""
        if not (due := sorted(filter(None, map(self._staging.searching.get, keys)), key=sort_key_of)):
            return
        fleet, pace = self._worker_snapshots.fleet(), Pace()
        calendar = self._scheduler.calendar(fleet, now)
        dispatch = Dispatch(self._policy, fleet, self._reports.rejections, ids.new_id, now, calendar)
        self._scheduler.keep_room_for_preemptors(fleet)
        for workload in due:
            try:
                self._scheduler.claims.release(workload.key, fleet)
                following = dispatch.advance(workload, self._observer.requested(workload))
                if following != workload:
                    self._advancer.stage_decided(following, now)
                if following.state is not State.RESERVED:
                    self._dirty_set.workload_changed(workload.key)
            except Exception as error:
                self._advancer.set_aside(workload.key, error)
            await pace.keep()
        self._worker_snapshots.start_lookups(fleet)

    async def decide(self, decided_at: datetime, most: int) -> list[Change]:
        """One pass of the scheduler. After about `most` decisions it leaves the rest to the next cycle."""
        decisions = await self._decisions(decided_at, most)
        now, pace = clock.now(), Pace()
        # A growth is gone if this very pass has preempted its job.
        for decision in (each for each in decisions if self._staging.latest(each.key)):
            try:
                for workload in records_after(decision, self._existing, ids.new_id, decided_at):
                    self._advancer.stage_decided(workload, now)
            except Exception as error:
                self._advancer.set_aside(decision.key, error)
            await pace.keep()
        return decisions

    def outdate_explanations(self) -> None:
        """Before a pass, which takes the scheduler cache's note of what has changed."""
        changes = self._scheduler_cache.changes
        self._explanations.outdate(changes.queues | changes.holdings)
        if (blocked := self._policy.one_at_a_time and self._scheduler_cache.unready > 0) != self._was_blocked:
            self._was_blocked = blocked
            self._explanations.outdate(self._policy.cluster_queues)

    def explain(self, arrivals: Collection[Key]) -> None:
        """Newcomers get their reasons at once, and the others in turn."""
        keys = [
            key
            for key in arrivals
            if (workload := self._staging.latest(key)) and workload.cause.reason is Reason.QUEUED
        ]
        if clock.monotonic() >= self._explained_at + _EXPLAIN_SECONDS:
            keys += self._explanations.next_pass()
            self._explained_at = clock.monotonic()
        now = clock.now()
        for workload in self._explanations.rewritten(keys, self._scheduler):
            self._staging.stage(workload, now)

    async def _decisions(self, now: datetime, most: int) -> list[Change]:
        taken: list[Decision] = []
        refusing: set[str] = set()
        began, pace, fleet = clock.monotonic(), Pace(), self._worker_snapshots.fleet()
        try:
            for decision in self._scheduler.cycle(fleet, now):
                if isinstance(decision, Refusal):
                    refusing.add(decision.equivalence_class.cluster_queue)
                else:
                    taken.append(decision)
                # A withdrawal is never the last, since it is made for the decision that follows.
                if len(taken) >= most and not isinstance(decision, Withdrawal):
                    self._dirty_set.wake()
                    break
                await pace.keep()  # Nothing but the cycle changes the scheduler cache meanwhile.
        except AssignmentError as failure:
            self._advancer.set_aside(failure.key, failure.error)
            self._scheduler = Scheduler(self._policy, self._scheduler_cache)
            self._dirty_set.wake()
        self._worker_snapshots.start_lookups(fleet)
        self._explanations.outdate(refusing)
        decisions = to_apply(taken)
        if decisions or refusing:
            admitted = any(isinstance(decision, Admission) for decision in decisions)
            labels = ("success" if admitted else "inadmissible", *metrics.ROLE.values())
            metrics.ADMISSION_ATTEMPTS.labels(*labels).inc()
            metrics.ADMISSION_ATTEMPT_DURATION.labels(*labels).observe(clock.monotonic() - began)
        return decisions

    def _existing(self, key: Key) -> Workload:
        workload = self._staging.latest(key)
        assert workload
        return workload
