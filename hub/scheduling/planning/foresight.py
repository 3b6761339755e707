"""Sees to it that nobody is preempted for a workload which the calendar would refuse afterwards.

A preemption changes what its own verdict rested on. The preemptor starts later, and so may no longer end in time. And a
Reservation keeps other nodes once the victims are gone, or more of them if it had counted the victims as its own use.
"""

from dataclasses import replace
from datetime import timedelta

from hub.scheduling.assignment import Assignment, NoFit
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.nodes.free_capacity import as_placed
from hub.scheduling.nodes.plans import plan_of
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.planning.bookings import TIME_TO_STOP, Booking, Kept, OwnClaim
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.obstacles import kept_for_others


def around_own_claim(calendar: Calendar, equivalence_class: EquivalenceClass, job: SortKey) -> Calendar:
    """Reservations take the emptiest nodes, and those must not be the very ones that its victims have left."""
    if not (equivalence_class.preempting and calendar.reservations):
        return calendar
    for name in calendar.snapshot.policy.cluster_queues[equivalence_class.cluster_queue].workers:
        worker = calendar.fleet(name)
        if isinstance(worker, WorkerSnapshot) and job.key in worker.preemptors:
            room = Kept(plan_of(worker.earlier_plans.get(job.key, ())), worker.taken[job.key])
            booking = _booking(calendar, equivalence_class, job, name, room)
            return calendar.for_preemptor(OwnClaim(booking, is_settled=True))
    return calendar


def judge_with_foresight(calendar: Calendar, equivalence_class: EquivalenceClass, job: SortKey) -> Assignment | NoFit:
    verdict = calendar.judge(equivalence_class, job)
    if isinstance(verdict, NoFit) or not verdict.victims or calendar.is_empty:
        return verdict
    delay = TIME_TO_STOP if any(victim.order.has_started for victim, _ in verdict.victims) else timedelta()
    delayed = job._replace(time_limit=job.time_limit + delay.seconds)
    queue, run = calendar.snapshot.policy.cluster_queues[equivalence_class.cluster_queue], calendar.run_of(delayed)
    bookings = [each for each in calendar.others(queue, job) if each.window.overlaps(run)]
    closures = calendar.closures(queue, run)
    if not (bookings or closures):
        return verdict
    verdict = _lasting_verdict(calendar, equivalence_class, delayed)
    if isinstance(verdict, Assignment):
        return verdict
    refusal = kept_for_others(verdict, bookings, closures, calendar.snapshot.now)
    ends_by = refusal.unless_ends_by and refusal.unless_ends_by - delay
    return replace(refusal, unless_ends_by=ends_by)


def _lasting_verdict(calendar: Calendar, equivalence_class: EquivalenceClass, job: SortKey) -> Assignment | NoFit:
    """If victims of a queue with a Reservation turn out to be of no use, it looks for others."""
    reserving, spared = {each.booking.cluster_queue for each in calendar.reservations}, set[str]()
    while True:
        verdict = calendar.sparing(spared).judge(equivalence_class, job)
        if isinstance(verdict, NoFit) or not verdict.victims:
            return verdict
        victims = [victim.admitted_workload for victim in verdict.victims]
        claim = None
        if placement := verdict.placement:
            wanted = requested(as_placed(equivalence_class.pod_sets, verdict.choice.assignments))
            room = Kept(plan_of(placement.placed), wanted)
            claim = OwnClaim(_booking(calendar, equivalence_class, job, placement.worker, room), is_settled=False)
        next_pass = calendar.for_preemptor(claim, victims).sparing(calendar.snapshot.policy.cluster_queues)
        afterwards = next_pass.judge(replace(equivalence_class, preempting=True), job)
        if isinstance(afterwards, Assignment):
            return replace(afterwards, victims=verdict.victims, level=verdict.level)
        if not (of_no_use := reserving & {victim.cluster_queue for victim in victims}):
            return afterwards
        spared |= of_no_use


def _booking(calendar: Calendar, equivalence_class: EquivalenceClass, job: SortKey, worker: str, room: Kept) -> Booking:
    queue, what = equivalence_class.cluster_queue, "a preemptor waits for its victims"
    return Booking(calendar.run_of(job), queue, {}, (worker,), lambda: {worker: room}, what, job)
