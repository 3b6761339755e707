"""The scheduling cycle. It is pure: the same scheduler cache, fleet and time give the same decisions.

The simple algorithm: take the head of each ClusterQueue, order them, and admit each that still
fits; repeat until no head is left. Two shortcuts make the cost follow what changed. A cohort tree
in which nothing has changed is not visited. And a refusal stands for every workload of that equivalence class,
until the tree's usage, a worker's room or a deadline gives cause to try again.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.scheduling.admission_order import Cursor, FifoCursor
from hub.scheduling.cache.scheduler_cache import Changes, SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.scheduling.decisions import Decision, StartReservation
from hub.scheduling.placement.claims import Claims
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.planner import Planner
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.snapshot import Snapshot
from hub.scheduling.scheduling_pass import AssignmentError, SchedulingPass
from hub.scheduling.tree_memory import Trees

__all__ = ["AssignmentError", "Scheduler"]

_AWAITING_PODS = Cause(Reason.AWAITING_PODS_READY, "waiting for all admitted workloads to be in PodsReady condition")


class Scheduler:
    """For one policy. A new scheduler tries everything."""

    def __init__(self, policy: Policy, scheduler_cache: SchedulerCache) -> None:
        self.policy = policy
        self._scheduler_cache = scheduler_cache
        self._forest = Forest(policy)
        self._trees = Trees(self._forest)
        self._next_sample: datetime | None = None
        self._planner = Planner()
        self.claims = Claims()

    def successor(self, policy: Policy, untouched: Iterable[str]) -> "Scheduler":
        """For a new policy. `untouched` are the ClusterQueues in whose whole cohort tree nothing differs."""
        following = Scheduler(policy, self._scheduler_cache)
        following.claims, following._planner = self.claims, self._planner
        following._trees.take_over(self._trees, untouched)
        return following

    @property
    def wakes_at(self) -> datetime | None:
        sample = self._next_sample if self.policy.shared_by_use else None
        return min(filter(None, (sample, *self._trees.deadlines.values())), default=None)

    def reason_for(self, key: Key) -> Cause | None:
        """Why a pending workload was last passed over."""
        equivalence_class = self._scheduler_cache.spots[key][0].equivalence_class
        if self.policy.one_at_a_time and self._scheduler_cache.unready:
            return _AWAITING_PODS
        memory = self._trees.memory[self._forest.queues[equivalence_class.cluster_queue].root]
        return memory.reason_for(key, equivalence_class)

    def calendar(self, fleet: Fleet, now: datetime) -> Calendar:
        """For a pass that places workloads which have their quota."""
        return Calendar(Snapshot(self.policy, self._forest, self._scheduler_cache, (), now), fleet)

    def keep_room_for_preemptors(self, fleet: Fleet) -> None:
        """At the start of each pass that places workloads. One that has quota keeps its room through its checks."""
        spots, admitted = self._scheduler_cache.spots, self._scheduler_cache.admitted

        def is_wanted(key: Key) -> bool:
            if key in spots:
                return True
            holder = next((of_queue[key] for of_queue in admitted.values() if key in of_queue), None)
            return holder is not None and not (holder.admitted_at or holder.stopping_since)

        self._scheduler_cache.changes.room |= self.claims.keep_only(is_wanted)
        self.claims.hold_in(fleet)

    def cycle(self, fleet: Fleet, now: datetime) -> Iterator[Decision]:
        """Decisions in order. The caller may pause or stop at any one, and `to_apply` says what follows."""
        self._wake(now)
        if self.policy.one_at_a_time and self._scheduler_cache.unready:
            return
        calendar, cursors = self._open(fleet, now)
        yield from (StartReservation(key, None) for key in calendar.lapsed)
        self.keep_room_for_preemptors(fleet)
        # A claim lapses if its workload gets no turn, or it could keep out the very head that is in its way.
        lapsing = {key for key in self.claims if key in self._scheduler_cache.spots} if self._trees.awake else set()
        this_pass = SchedulingPass(calendar, self._trees, self.claims, self._planner)
        yield from this_pass.run(cursors)
        if this_pass.is_complete:
            lapsing -= this_pass.had_turn
            self._trees.awake.clear()
            self._scheduler_cache.changes.room |= self.claims.keep_only(lambda key: key not in lapsing)

    def _wake(self, now: datetime) -> None:
        scheduler_cache = self._scheduler_cache
        for root in self._trees.roots_of(scheduler_cache.changes.endings):
            for node in root.queues:
                scheduler_cache.reset_preemption_count(node.name)
        changes, scheduler_cache.changes = scheduler_cache.changes, Changes()
        if self._next_sample is None or self._next_sample <= now:
            self._next_sample = scheduler_cache.recent_use.sample(
                self.policy.shared_by_use, scheduler_cache.usage_by_queue, now
            )
            changes.queues.update(name for name, queue in self.policy.cluster_queues.items() if queue.by_recent_use)
        self._trees.wake(changes, now)

    def _open(self, fleet: Fleet, now: datetime) -> tuple[Calendar, list[Cursor]]:
        scheduler_cache = self._scheduler_cache
        roots = sorted(self._trees.awake, key=lambda root: (root.name, root.is_queue))
        for root in roots:
            self._trees.memory[root].blocks.clear()
            self._trees.memory[root].keep_only([scheduler_cache.pending.buckets(node.name) for node in root.queues])
        waiting = [node for root in roots for node in root.queues if scheduler_cache.pending.buckets(node.name)]
        snapshot = Snapshot(
            self.policy, self._forest, scheduler_cache, dict.fromkeys(node.root for node in waiting), now
        )
        calendar, queues = Calendar(snapshot, fleet), (self.policy.cluster_queues[node.name] for node in waiting)
        self._planner.begin_pass(now)
        return calendar, [
            self._planner.cursor(queue, calendar) if queue.backfills else FifoCursor(queue, scheduler_cache, now)
            for queue in queues
        ]
