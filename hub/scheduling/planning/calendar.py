"""All that is booked, as one pass of the scheduler sees it, and which of it each workload has to leave alone.

A workload is first judged as if nothing were booked. Only one that would fit is judged again, for its whole run.
"""

import copy
from collections.abc import Container, Iterable, Sequence
from datetime import datetime

from hub.api.resources import Key
from hub.lifecycle.model.records import ReservedStart
from hub.scheduling.assignment import Assignment, NoFit, assign
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue, Window
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.planning.bookings import TIME_TO_STOP, Booking, OwnClaim, in_steps, run_from, shown
from hub.scheduling.planning.endings import Endings
from hub.scheduling.planning.obstacles import kept_for_others
from hub.scheduling.planning.outlook import Outlook
from hub.scheduling.planning.reserved_capacity import ReservedCapacity
from hub.scheduling.quota.preemption.victims import below_shared
from hub.scheduling.quota.snapshot import Snapshot


class Calendar:
    def __init__(self, snapshot: Snapshot, fleet: Fleet) -> None:
        self.snapshot, self.fleet, self.endings = snapshot, fleet, Endings(snapshot)
        self.starts: dict[Key, tuple[ReservedStart, Booking]] = {}
        self._taken_up: dict[Key, tuple[ReservedStart, Booking]] = {}
        self.lapsed: list[Key] = []
        """Those that have a reserved start in a queue that no longer backfills."""
        policy, scheduler_cache = snapshot.policy, snapshot.scheduler_cache
        for key, start in scheduler_cache.reserved_starts.items():
            (equivalence_class, _), job = scheduler_cache.spots[key]
            if (queue := policy.cluster_queues.get(equivalence_class.cluster_queue)) and queue.backfills:
                self.reserve(equivalence_class, job, start)
            else:
                self.lapsed.append(key)
        self.reservations = self._reserved_capacity()

    @property
    def is_empty(self) -> bool:
        return not (self.starts or self.reservations or self.snapshot.policy.maintenance)

    def sparing(self, queues: Container[str]) -> "Calendar":
        """For judging one workload, which takes no victim from those ClusterQueues."""
        calendar = copy.copy(self)
        calendar.snapshot = self.snapshot.sparing(queues)
        return calendar

    def for_preemptor(self, claim: OwnClaim | None, victims: Sequence[AdmittedWorkload] = ()) -> "Calendar":
        """For judging one workload once those are evicted. Reservations avoid the room that it has claimed."""
        calendar = copy.copy(self)
        calendar.snapshot = self.snapshot.after_evicting(victims)
        calendar.endings = self.endings.after_evicting(victims) if victims else self.endings
        calendar.reservations = calendar._reserved_capacity(claim)
        return calendar

    # What the pass decides.

    def reserve(self, equivalence_class: EquivalenceClass, job: SortKey, start: ReservedStart | None) -> None:
        if start is None:
            self.starts.pop(job.key, None)
        else:
            self.starts[job.key] = (start, Booking.of_start(start, equivalence_class, job, self.snapshot.now))

    def withdraw(self, key: Key) -> None:
        """Undoes `start`."""
        self.endings.withdraw(key)
        self._choose_nodes_again()
        if key in self._taken_up:
            self.starts[key] = self._taken_up.pop(key)

    def evict(self, workload: AdmittedWorkload) -> None:
        self.endings.evict(workload)
        self._choose_nodes_again()

    def start(self, workload: AdmittedWorkload, *, awaits_victims: bool = False) -> None:
        job, now = workload.sort_key, self.snapshot.now
        if own := self.starts.pop(workload.key, None):
            self._taken_up[workload.key] = own
        end = self.run_of(job).end
        if awaits_victims:
            following = self.next_booking(self.snapshot.policy.cluster_queues[workload.cluster_queue], job)
            end = min(filter(None, (following, run_from(in_steps(job.queued_at, now + TIME_TO_STOP), job).end)))
        self.endings.start(workload, end, awaits_victims=awaits_victims)
        for each in self.reservations:
            if each.booking.cluster_queue == workload.cluster_queue:
                each.kept.cache_clear()

    # What it allows.

    def judge(self, equivalence_class: EquivalenceClass, job: SortKey) -> Assignment | NoFit:
        verdict = assign(self.snapshot, self.fleet, equivalence_class, job)
        if isinstance(verdict, NoFit) or self.is_empty:
            return verdict
        queue, run = self.snapshot.policy.cluster_queues[equivalence_class.cluster_queue], self.run_of(job)
        bookings, closures = self._binding(queue, job, verdict), self.closures(queue, run)
        if not (bookings or closures):
            return verdict
        within = self._judge_beside(bookings, equivalence_class, job)
        own = self.starts.get(job.key)
        if isinstance(within, NoFit) and own and own[0].at <= self.snapshot.now:
            # Those that it follows have ended a little late. It must not lose its turn to those that follow it.
            bookings = self.ahead_of(job, bookings)
            within = self._judge_beside(bookings, equivalence_class, job)
        if isinstance(within, Assignment):
            return within
        return kept_for_others(within, bookings, closures, self.snapshot.now)

    def fleets_for(self, queue: ClusterQueue, job: SortKey) -> list[Fleet]:
        """The workers for the length of its run: without what is booked there, if anything is, and then with it."""
        run = self.run_of(job)
        bookings = [each for each in self.others(queue, job) if each.window.overlaps(run)]
        whole = self.outlook(run, (), starts_now=True) if self.snapshot.policy.maintenance else self.fleet
        return [self.outlook(run, bookings, starts_now=True), whole] if bookings else [whole]

    def run_of(self, job: SortKey) -> Window:
        return run_from(self.snapshot.now, job)

    def outlook(self, run: Window, bookings: Sequence[Booking], *, starts_now: bool) -> Outlook:
        return Outlook(self.snapshot, self.fleet, self.endings, run, bookings, starts_now=starts_now)

    def others(self, queue: ClusterQueue, job: SortKey) -> list[Booking]:
        """The bookings that share quota or a worker with it."""
        if not (self.starts or self.reservations):
            return []
        nodes, workers = self.snapshot.forest.queues, set(queue.workers)
        starts = (booking for key, (_, booking) in self.starts.items() if key != job.key)
        reserved = (each.booking for each in self.reservations if each.booking.cluster_queue != queue.name)
        return [
            booking
            for booking in (*starts, *reserved)
            if nodes[booking.cluster_queue].root is nodes[queue.name].root or not workers.isdisjoint(booking.workers)
        ]

    def ahead_of(self, job: SortKey, bookings: Iterable[Booking]) -> list[Booking]:
        """Those to which its own reserved start gives way, if the two no longer fit together."""

        def place(of: SortKey) -> tuple[bool, int, datetime, SortKey]:
            start, _ = self.starts[of.key]
            return start.borrows, of.negated_priority, start.at, of

        return [each for each in bookings if each.job is None or place(each.job) < place(job)]

    def next_booking(self, queue: ClusterQueue, job: SortKey) -> datetime | None:
        """The first that begins after the job would end, if it started now."""
        bookings = self.others(queue, job)
        end = self.run_of(job).end if bookings else self.snapshot.now
        return min((each.window.start for each in bookings if end <= each.window.start), default=None)

    def closures(self, queue: ClusterQueue, run: Window) -> list[tuple[Window, str]]:
        maintenance = self.snapshot.policy.maintenance
        return [
            (window, f"worker {worker} has maintenance from {shown(window.start)} to {shown(window.end)}")
            for worker in (queue.workers if maintenance else ())
            for window in maintenance.get(worker, ())
            if window.overlaps(run)
        ]

    def _reserved_capacity(self, claim: OwnClaim | None = None) -> list[ReservedCapacity]:
        snapshot, found = self.snapshot, list[ReservedCapacity]()
        for each in snapshot.policy.reservations:
            if snapshot.now < each.window.end:
                older = [other.booking for other in found]
                found.append(
                    ReservedCapacity(each, snapshot, self.fleet, self.endings, older, self._booked_starts, claim)
                )
        return found

    def _choose_nodes_again(self) -> None:
        for each in self.reservations:
            each.kept.cache_clear()

    def _booked_starts(self) -> list[Booking]:
        return [booking for _, booking in self.starts.values()]

    def _judge_beside(
        self, bookings: Sequence[Booking], equivalence_class: EquivalenceClass, job: SortKey
    ) -> Assignment | NoFit:
        outlook = self.outlook(self.run_of(job), bookings, starts_now=True)
        root = self.snapshot.forest.queues[equivalence_class.cluster_queue].root
        return assign(outlook.snapshot_of(root), outlook, equivalence_class, job)

    def _binding(self, queue: ClusterQueue, job: SortKey, verdict: Assignment) -> list[Booking]:
        run, now = self.run_of(job), self.snapshot.now
        can_preempt_it = [each.booking for each in self.reservations if verdict.level and each.can_preempt(queue, now)]
        return [
            booking
            for booking in self.others(queue, job)
            if booking.window.overlaps(run)
            and not any(booking is each for each in can_preempt_it)
            and not self._goes_before(queue, job, verdict, booking)
        ]

    def _goes_before(self, queue: ClusterQueue, job: SortKey, verdict: Assignment, booking: Booking) -> bool:
        """A reserved start, by the order of admission: borrowing, then fair shares, then priority.

        Priority counts only until it has a start of its own. Lower ones are planned around that, and must not move
        later each time that it could move earlier.
        """
        if booking.job is None:
            return False
        ours, theirs = (self.snapshot.forest.queues[name] for name in (queue.name, booking.cluster_queue))
        if ours is not theirs and ours.root is theirs.root:
            then = self.endings.usage_at(booking.window.start, ours.root)
            their_level = then.borrowing_level(theirs, booking.charges)
            if bool(verdict.level) != bool(their_level):
                return not verdict.level
            if verdict.level and self.snapshot.policy.fair_strategies:
                then.add(ours, verdict.choice.charges)
                then.add(theirs, booking.charges)
                branches = below_shared(ours, theirs)[-1], below_shared(theirs, ours)[-1]
                return then.dominant_share(branches[0]) < then.dominant_share(branches[1])
        return job.key not in self.starts and job.negated_priority < booking.job.negated_priority
