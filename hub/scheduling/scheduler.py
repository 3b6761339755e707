"""The scheduling cycle. It is pure: the same scheduler cache, fleet and time give the same decisions.

The simple algorithm: take the head of each ClusterQueue, order them, and admit each that still
fits; repeat until no head is left. Two shortcuts make the cost follow what changed. A cohort tree
in which nothing has changed is not visited. And a refusal stands for every workload of that equivalence class,
until the tree's usage, a worker's room or a deadline gives cause to try again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from hub.api import keys
from hub.api.preemption_messages import AWAITS_VICTIMS
from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.admission_order import Contender, Cursor, FifoCursor, by_fair_share
from hub.scheduling.assignment import Assignment, NoFit
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.cache.scheduler_cache import Changes, SchedulerCache
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.decisions import Admission, Decision, Preemption, Refusal, StartReservation, Withdrawal
from hub.scheduling.placement.claims import Claims
from hub.scheduling.placement.worker_snapshot import Fleet, WorkerSnapshot
from hub.scheduling.planning.backfill_order import BackfillCursor
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.planner import Planner
from hub.scheduling.quota.cohorts import Forest, QuotaNode
from hub.scheduling.quota.preemption.victims import Victim
from hub.scheduling.quota.snapshot import STOP_TIMEOUT, Snapshot
from hub.scheduling.tree_memory import Block, TreeMemory

_AWAITING_PODS = Cause(Reason.AWAITING_PODS_READY, "waiting for all admitted workloads to be in PodsReady condition")
_BEHIND_BACKLOG = Cause(Reason.QUEUED, "An earlier job is on its way from the backlog")


class AssignmentError(Exception):
    """Judging this workload raised an error. The scheduler must not be used again."""

    def __init__(self, key: Key, error: Exception) -> None:
        self.key = key
        self.error = error


class _Head(NamedTuple):
    cursor: Cursor
    equivalence_class: EquivalenceClass
    sort_key: SortKey
    verdict: Assignment | NoFit
    is_planned: bool = False
    """If it cannot start, it gets a reserved start."""


class Scheduler:
    """For one policy. A new scheduler tries everything."""

    def __init__(self, policy: Policy, scheduler_cache: SchedulerCache) -> None:
        self.policy = policy
        self._scheduler_cache = scheduler_cache
        self._forest = Forest(policy)
        self._memory: dict[QuotaNode, TreeMemory] = defaultdict(TreeMemory)
        self._awake = {node.root for node in self._forest.queues.values()}
        self._deadlines: dict[QuotaNode, datetime] = {}
        self._next_sample: datetime | None = None
        self._planner = Planner()
        self.claims = Claims()

    def successor(self, policy: Policy, untouched: Iterable[str]) -> "Scheduler":
        """For a new policy. `untouched` are the ClusterQueues in whose whole cohort tree nothing differs."""
        following = Scheduler(policy, self._scheduler_cache)
        following.claims, following._planner = self.claims, self._planner
        for name in untouched:
            old, new = self._forest.queues[name].root, following._forest.queues[name].root
            following._memory[new] = self._memory[old]
            if old not in self._awake:
                following._awake.discard(new)
            if old in self._deadlines:
                following._deadlines[new] = self._deadlines[old]
        return following

    @property
    def wakes_at(self) -> datetime | None:
        sample = self._next_sample if self.policy.shared_by_use else None
        return min(filter(None, (sample, *self._deadlines.values())), default=None)

    def reason_for(self, key: Key) -> Cause | None:
        """Why a pending workload was last passed over."""
        equivalence_class = self._scheduler_cache.spots[key][0].equivalence_class
        if self.policy.one_at_a_time and self._scheduler_cache.unready:
            return _AWAITING_PODS
        memory = self._memory[self._forest.queues[equivalence_class.cluster_queue].root]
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
        lapsing = {key for key in self.claims if key in self._scheduler_cache.spots} if self._awake else set()
        # A queue of which an admission was withdrawn gets its next turn in the next cycle.
        paused: set[str] = set()
        while cursors:
            heads: dict[QuotaNode, _Head] = {}
            for cursor in cursors:
                yield from self._nominate(calendar, cursor, heads)
            for turn, head in enumerate(self._in_order(calendar.snapshot, heads)):
                if head.cursor.queue.name in paused:
                    continue
                verdict = self._judge(calendar, head.equivalence_class, head.sort_key) if turn else head.verdict
                for victim, _ in (verdict.victims or ()) if isinstance(verdict, Assignment) else ():
                    if not victim.order.has_started:
                        paused.add(victim.cluster_queue)
                        yield self._withdraw(calendar, victim)
                lapsing.discard(head.sort_key.key)
                self.claims.release(head.sort_key.key, fleet)
                decision = self._settle(calendar, head, verdict)
                yield decision
                if head.is_planned and isinstance(verdict, NoFit):
                    yield from self._reserve_start(calendar, head)
                if self.policy.one_at_a_time and isinstance(decision, Admission):
                    return
            cursors = [head.cursor for head in heads.values() if head.cursor.queue.name not in paused]
        self._awake.clear()
        self._scheduler_cache.changes.room |= self.claims.keep_only(lambda key: key not in lapsing)

    def _wake(self, now: datetime) -> None:
        scheduler_cache, queues = self._scheduler_cache, self._forest.queues
        for root in {queues[name].root for name in scheduler_cache.changes.endings if name in queues}:
            for node in root.queues:
                scheduler_cache.reset_preemption_count(node.name)
        changes, scheduler_cache.changes = scheduler_cache.changes, Changes()
        if self._next_sample is None or self._next_sample <= now:
            self._next_sample = scheduler_cache.recent_use.sample(
                self.policy.shared_by_use, scheduler_cache.usage_by_queue, now
            )
            changes.queues.update(name for name, queue in self.policy.cluster_queues.items() if queue.by_recent_use)
        stale = {queues[name].root for name in changes.holdings if name in queues}
        stale.update(root for root, deadline in self._deadlines.items() if deadline <= now)
        if changes.room:
            stale.update(
                r for r, m in self._memory.items() if m.has_claims or any(x.for_room for x in m.refused.values())
            )
        self._awake |= stale | {queues[name].root for name in changes.queues if name in queues}
        if self._awake:
            # Trees share workers, so room that a preemptor waits for must be set aside in every cycle.
            self._awake.update(root for root, memory in self._memory.items() if memory.claims_room)
        for root in self._awake:
            if root in stale or self._memory[root].has_claims:
                self._memory[root] = TreeMemory()
                self._deadlines.pop(root, None)
        for equivalence_class, sort_key in changes.fronts:
            memory = (
                self._memory[queues[equivalence_class.cluster_queue].root]
                if equivalence_class.cluster_queue in queues
                else TreeMemory()
            )
            if equivalence_class in memory.refused and sort_key < memory.tried[equivalence_class]:
                del memory.refused[equivalence_class]

    def _open(self, fleet: Fleet, now: datetime) -> tuple[Calendar, list[Cursor]]:
        scheduler_cache = self._scheduler_cache
        roots = sorted(self._awake, key=lambda root: (root.name, root.is_queue))
        for root in roots:
            self._memory[root].blocks.clear()
            self._memory[root].keep_only([scheduler_cache.pending.buckets(node.name) for node in root.queues])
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

    def _judge(self, calendar: Calendar, equivalence_class: EquivalenceClass, sort_key: SortKey) -> Assignment | NoFit:
        """An unexpected error names the workload, so that the cycle can put it in quarantine."""
        try:
            with self.claims.open_to(sort_key.key, calendar.fleet):
                return calendar.judge(equivalence_class, sort_key)
        except Exception as error:
            raise AssignmentError(sort_key.key, error) from error

    def _nominate(self, calendar: Calendar, cursor: Cursor, heads: dict[QuotaNode, _Head]) -> Iterator[Decision]:
        """Finds the queue's first workload that has a chance of starting or of a reserved start.

        Under StrictFIFO that is simply its first.
        """
        node = self._forest.queues[cursor.queue.name]
        refused = self._memory[node.root].refused
        while found := cursor.head(refused):
            equivalence_class, sort_key = found
            is_planned = isinstance(cursor, BackfillCursor) and cursor.head_is_planned()
            known = None if is_planned else refused.get(equivalence_class)
            stands = known if known and known.holds_for(sort_key, calendar.snapshot.now) else None
            verdict = stands or self._judge(calendar, equivalence_class, sort_key)
            if isinstance(verdict, Assignment) or cursor.queue.strict or is_planned:
                heads[node] = _Head(cursor, equivalence_class, sort_key, verdict, is_planned)
                return
            yield self._refuse(_Head(cursor, equivalence_class, sort_key, verdict), verdict)
        if cursor.is_gated:
            self._memory[node.root].blocks[node.name] = Block(None, _BEHIND_BACKLOG, _BEHIND_BACKLOG)

    def _in_order(self, snapshot: Snapshot, heads: dict[QuotaNode, _Head]) -> Iterator[_Head]:
        contenders = []
        for node, (_, equivalence_class, sort_key, verdict, _) in heads.items():
            choice = verdict.choice if isinstance(verdict, Assignment) else verdict.awaited
            charges = choice.charges if choice else {}
            level = (
                verdict.level
                if isinstance(verdict, Assignment)
                else snapshot.cohort_usage.borrowing_level(node, charges)
            )
            contenders.append(Contender(not equivalence_class.preempting, level, sort_key, node, charges))
        ordered = (
            by_fair_share(contenders, snapshot.cohort_usage) if self.policy.fair_strategies else sorted(contenders)
        )
        return (heads[contender.node] for contender in ordered)

    def _settle(self, calendar: Calendar, head: _Head, verdict: Assignment | NoFit) -> Decision:
        snapshot, queue = calendar.snapshot, head.cursor.queue
        if isinstance(verdict, NoFit):
            if queue.strict:
                self._block(head, verdict.cause, f"ClusterQueue {queue.name} is StrictFIFO, and its head does not fit")
                self._shield(snapshot, queue, verdict)
            return self._refuse(head, verdict)
        running = [victim for victim in verdict.victims or () if victim.admitted_workload.order.has_started]
        has_to_wait = running or snapshot.leaving[self._forest.queues[queue.name].root]
        if verdict.victims is None or not has_to_wait:
            return self._admit(calendar, head, verdict)
        return self._await_victims(calendar, head, verdict, running)

    def _reserve_start(self, calendar: Calendar, head: _Head) -> Iterator[StartReservation]:
        key, root = head.sort_key.key, self._forest.queues[head.cursor.queue.name].root
        before = calendar.starts[key][0] if key in calendar.starts else None
        assert isinstance(head.cursor, BackfillCursor)
        try:
            start, again_at = self._planner.revise(calendar, head.cursor, head.equivalence_class, head.sort_key)
        except Exception as error:
            raise AssignmentError(key, error) from error
        self._memory[root].has_claims |= start is not None
        if again_at:
            self._wake_at(root, again_at)
        if start != before:
            yield StartReservation(key, start)

    def _withdraw(self, calendar: Calendar, admitted: AdmittedWorkload) -> Withdrawal:
        snapshot, fleet = calendar.snapshot, calendar.fleet
        calendar.withdraw(admitted.key)
        del snapshot.just_admitted[admitted.cluster_queue][admitted.key]
        snapshot.remove(admitted, 1)
        self.claims.keep_only(lambda key: key != admitted.key)
        if admitted.worker and isinstance(worker := fleet(admitted.worker), WorkerSnapshot):
            worker.give_back(admitted.key)
        self._memory[self._forest.queues[admitted.cluster_queue].root].has_claims = True
        return Withdrawal(admitted.key)

    def _admit(self, calendar: Calendar, head: _Head, verdict: Assignment) -> Admission:
        snapshot, fleet = calendar.snapshot, calendar.fleet
        queue, key, choice, chosen = head.cursor.queue, head.sort_key.key, verdict.choice, verdict.placement
        snapshot.hold(self._forest.queues[queue.name], choice.charges)
        head.cursor.admit_head(choice.charges)
        worker = chosen.worker if chosen else None
        admitted = AdmittedWorkload.just_now(head.sort_key, queue.name, choice.charges, worker)
        snapshot.just_admitted[queue.name][key] = admitted
        had_start = key in calendar.starts
        calendar.start(admitted)
        admission = partial(Admission, key, queue, must_end_by=calendar.next_booking(queue, head.sort_key))
        if chosen is None:
            return admission(choice.assignments, None)
        planned = (replace(each, added=own.added) for each, own in zip(chosen.take(), choice.assignments, strict=True))
        is_direct = not queue.multikueue or self.policy.dispatcher in (keys.BY_FREE_QUOTA, keys.ALL_AT_ONCE)
        if chosen.queued or not is_direct or queue.other_checks(choice.assignments):
            if (head.equivalence_class.preempting or had_start) and not chosen.queued:
                self.claims.add(key, chosen.worker, fleet)
            return admission(choice.assignments, None)
        if chosen.worker == MANAGER:
            return admission(tuple(planned), None)
        return admission(tuple(planned), chosen.worker if chosen.confirms() else None, chosen.worker)

    def _await_victims(
        self, calendar: Calendar, head: _Head, verdict: Assignment, victims: list[Victim]
    ) -> Preemption | Refusal:
        snapshot, fleet, queue, key = calendar.snapshot, calendar.fleet, head.cursor.queue, head.sort_key.key
        node, worker = self._forest.queues[queue.name], verdict.placement.worker if verdict.placement else None
        preemptor = AdmittedWorkload.just_now(head.sort_key, queue.name, verdict.choice.charges, worker)
        calendar.start(preemptor, awaits_victims=True)
        for victim in victims:
            calendar.endings.evict(victim.admitted_workload)
        if verdict.placement:
            verdict.placement.take()
            self.claims.add(key, verdict.placement.worker, fleet)
        snapshot.set_aside(node, verdict.choice.charges)
        since = min(
            (h.stopping_since or snapshot.now for h in snapshot.leaving[node.root].values()), default=snapshot.now
        )
        self._wake_at(node.root, since + STOP_TIMEOUT)
        snapshot.leaving[node.root].update(
            {victim.admitted_workload.key: victim.admitted_workload for victim in victims}
        )
        self._memory[node.root].has_claims = True
        self._memory[node.root].claims_room |= verdict.placement is not None
        reason = (
            Reason.PREEMPTING if verdict.victims or head.equivalence_class.preempting else Reason.AWAITING_EVICTIONS
        )
        cause = Cause(reason, f"{AWAITS_VICTIMS}: {len(snapshot.leaving[node.root])} of them")
        self._block(head, cause, f"The head of ClusterQueue {queue.name} waits for evicted workloads to stop")
        return (
            Preemption(key, queue, victims, cause)
            if reason == Reason.PREEMPTING
            else Refusal(head.equivalence_class, cause)
        )

    def _refuse(self, head: _Head, no_fit: NoFit) -> Refusal | Preemption:
        equivalence_class, node = head.equivalence_class, self._forest.queues[head.equivalence_class.cluster_queue]
        self._memory[node.root].refused[equivalence_class] = no_fit
        self._memory[node.root].tried[equivalence_class] = head.sort_key
        if no_fit.until:
            self._wake_at(node.root, no_fit.until)
        if not equivalence_class.preempting:
            return Refusal(equivalence_class, no_fit.cause)
        # Its preemption has come to nothing, so it goes back to its own place in the queue.
        self._memory[node.root].has_claims = True
        return Preemption(head.sort_key.key, head.cursor.queue, [], no_fit.cause)

    def _wake_at(self, root: QuotaNode, time: datetime) -> None:
        self._deadlines[root] = min(time, self._deadlines.get(root, time))

    def _block(self, head: _Head, own: Cause, message: str) -> None:
        """The head may be another tenant's, so the others are told what it lacks and not who it is."""
        name = head.cursor.queue.name
        others = Cause(Reason.BLOCKED, f"{message}: {own.message}")
        self._memory[self._forest.queues[name].root].blocks[name] = Block(head.sort_key.key, own, others)
        head.cursor.close()

    def _shield(self, snapshot: Snapshot, queue: ClusterQueue, no_fit: NoFit) -> None:
        """Stops later heads from borrowing what a blocked head waits for, unless it could take that back anyway."""
        node = self._forest.queues[queue.name]
        if no_fit.awaited is None or node.parent is None or queue.preemption.reclaim == "Any":
            return
        usage, borrows = (
            snapshot.cohort_usage.usage[node],
            snapshot.cohort_usage.borrowing_level(node, no_fit.awaited.charges),
        )
        ceiling = node.capacity if borrows else node.quota
        snapshot.set_aside(node, {s: max(0, min(n, ceiling[s] - usage[s])) for s, n in no_fit.awaited.charges.items()})
        self._memory[node.root].has_claims = True
