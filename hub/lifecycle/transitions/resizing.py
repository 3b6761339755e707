"""Brings the reservation of a running elastic job to the size that the job asks for.

More pods wait in the queue as a `Growth`, which the scheduler sees as a pending workload that must get the job's own
worker and flavors. The quota of fewer pods is freed only once those pods are gone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from hub.api import quantity
from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.jobs import elastic
from hub.jobs.elastic import Sizes
from hub.jobs.job import Job
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.records import AssignedPodSet, Attempt, Growth, Resized, Shrinkage, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote

_OTHER_QUEUE = Cause(Reason.CLUSTER_QUEUE_NOT_FOUND, "Its LocalQueue now leads to another ClusterQueue")


def may_resize(workload: Workload, seen: Observation) -> bool:
    attempt, job = workload.live_attempt, seen.job
    # By the job, since a restored database may lack the commit that released it.
    has_started = attempt and job and job.running_attempt == attempt.id and not workload.eviction
    return bool(has_started and job and elastic.is_elastic(job))


def hindrance(workload: Workload, seen: Observation) -> str | None:
    """Why one that `may_resize` has to start again all the same, in order to get the size that it asks for."""
    attempt, job, remote = workload.live_attempt, seen.job, seen.remote
    held, wanted = held_sizes(workload), _wanted(seen)
    assert attempt and job and workload.reservation
    if wanted.keys() != held.keys():
        return "its pod sets are no longer the same"
    if any(each.topology for each in workload.reservation.assignments):
        return "its pods are placed in a Topology"
    if seen.route.checks and any(wanted[name] > held[name] for name in held):
        return "more pods have to pass the admission checks of its queue"
    if attempt.is_local:
        return None if job.sizes() == wanted and elastic.gates_its_pods(job) else "it was started without gates"
    if remote.reach is not Reachability.CONNECTED:
        return None
    if not (remote.can_release and remote.pod_report):
        return f"the hub may not patch it and watch its pods on worker {attempt.worker}"
    if remote.job is None:
        return None
    is_slice = remote.remote_workload and remote.remote_workload.is_slice
    if attempt.queued and not (is_slice and elastic.has_gates(remote.job)):
        return f"the queue of worker {attempt.worker} did not start it as an elastic job"
    fits = remote.job.released and elastic.can_take(remote.job, job, wanted)
    return None if fits else f"its copy on worker {attempt.worker} cannot take that size"


def is_under_way(workload: Workload, seen: Observation) -> bool:
    """Its status then counts other pods than those that it has quota for, so it says nothing of readiness."""
    attempt = workload.live_attempt
    running = seen.job if attempt and attempt.is_local else seen.remote.job
    if not (running and may_resize(workload, seen)):
        return False
    return running.sizes() != held_sizes(workload) or _not_admitted(workload, seen.remote) > 0


def step(workload: Workload, seen: Observation, now: datetime) -> Workload:
    """For one that has no reason to stop."""
    phase = workload.phase
    if not (isinstance(phase, Running) and seen.job):
        return workload
    is_resizing = phase.growth or any(each.shrinkage for each in phase.reservation.assignments)
    if not (is_resizing or may_resize(workload, seen)):
        return workload
    if (wanted := _wanted(seen)).keys() != held_sizes(workload).keys():
        return workload
    live, assignments = _live_pods(phase.attempt, seen, wanted), []
    for assignment in phase.reservation.assignments:
        name = assignment.pod_set
        # More than it has quota for, as after a restore of the database. They are charged, and not stopped.
        count = max(assignment.count, _in_use(phase.attempt, seen, live).get(name, 0))
        shrinkage = _shrinkage(assignment, count, wanted[name], seen.job.meta.generation)
        if shrinkage and shrinkage == assignment.shrinkage and _has_shrunk(phase.attempt, seen, name, shrinkage, live):
            count, shrinkage = shrinkage.count, None
        assignments.append(replace(_at_size(workload, assignment, count, now), shrinkage=shrinkage))
    workload = _with_assignments(workload, tuple(assignments))
    return moves.with_growth(workload, _growth(workload, seen, wanted, now))


def held_sizes(workload: Workload) -> Sizes:
    return {each.pod_set: each.count for each in workload.reservation.assignments} if workload.reservation else {}


def told_sizes(workload: Workload) -> Sizes:
    """How many pods it may have."""
    assignments = workload.reservation.assignments if workload.reservation else ()
    return {each.pod_set: each.shrinkage.count if each.shrinkage else each.count for each in assignments}


def next_size(workload: Workload, copy: Job, room: Sizes | None = None) -> tuple[Sizes, int]:
    """For its copy, within the `room` that the worker's queue has given, and the generation that it shrinks for."""
    assert workload.reservation
    present, sizes, generation = copy.sizes(), dict(told_sizes(workload)), 0
    for each in workload.reservation.assignments:
        name, has = each.pod_set, present.get(each.pod_set, 0)
        if each.shrinkage:
            generation = max(generation, each.shrinkage.generation)
        else:
            # A copy that is larger than its record says is for the cycle to look at first.
            sizes[name] = max(sizes[name], has)
        if room is not None:
            sizes[name] = min(sizes[name], max(has, room.get(name, 0)))
    return sizes, generation


def _not_admitted(workload: Workload, remote: Remote) -> int:
    """The pods that have quota on the manager, and wait in their worker's own queue."""
    current, copy = remote.remote_workload, remote.job
    if not (current and current.is_slice and copy):
        return 0
    admitted = current.sizes if current.is_admitted else copy.sizes()
    return sum(max(0, pods - admitted.get(name, pods)) for name, pods in told_sizes(workload).items())


def cause_of(workload: Workload, running: Cause, remote: Remote) -> Cause:
    """`running` is what it would be told otherwise."""
    attempt, current, pods = workload.live_attempt, remote.remote_workload, _not_admitted(workload, remote)
    # Under a hub those pods exist, with a gate, and so seem to be unschedulable.
    if attempt and current and pods and running.reason in (Reason.STARTED, Reason.UNSCHEDULABLE):
        why = (remote.successor.waits_for if remote.successor else current.growth_waits_for) or "it has not answered"
        message = f"Running on worker {attempt.worker}. It waits to grow by {pods} in that worker's queue: {why}"
        return Cause(Reason.WAITING_TO_GROW, message)
    if running.reason is not Reason.STARTED:
        return running
    if growth := workload.growth:
        pods = sum(each.count for each in growth.pod_sets)
        return Cause(Reason.WAITING_TO_GROW, f"{running.message}. It waits to grow by {pods}: {growth.cause.message}")
    if pods := sum(held_sizes(workload).values()) - sum(told_sizes(workload).values()):
        return Cause(Reason.SHRINKING, f"{running.message}. It shrinks by {pods}, and keeps their quota until then")
    return running


# The scheduler's view.


def record_at(key: Key, records: Callable[[Key], Workload | None]) -> Workload | None:
    """The key may be that of a growth."""
    workload = records(own := Growth.workload_of(key))
    return workload if own == key or workload is None else moves.pending_growth(workload)


def with_decision(workload: Workload, decided: Workload, now: datetime) -> Workload:
    """Takes in the next record of its `pending_growth`."""
    assert workload.growth and workload.reservation
    if decided.reservation is None:
        growth = replace(workload.growth, cause=decided.cause, reserved_start=decided.reserved_start)
        return moves.with_growth(workload, growth)
    more = {each.pod_set: each.count for each in decided.reservation.assignments}
    assignments = tuple(
        _at_size(workload, each, each.count + more.get(each.pod_set, 0), now)
        for each in workload.reservation.assignments
    )
    # Room is kept on a plain worker for as long as a job's pods are not ready. In a worker's own queue the new pods
    # may wait for long, which must not count against their time to become ready.
    timing, attempt = workload.timing, workload.live_attempt
    if timing.pods_ready and not (attempt and attempt.queued):
        timing = replace(timing, pods_ready=False, readiness_changed_at=now, unseen_seconds=0)
    grown = _with_assignments(_held_to(workload, decided.demand.queue_seconds, now), assignments)
    return moves.with_growth(replace(grown, timing=timing), None)


def _held_to(workload: Workload, seconds_left: int | None, now: datetime) -> Workload:
    """It may grow because its deadline comes before something that is booked, and so must not raise that."""
    own = workload.demand.queue_seconds
    if seconds_left is None or seconds_left == own:
        return workload
    seconds = seconds_left + math.ceil((now - (workload.admitted_at or now)).total_seconds())
    return replace(workload, demand=replace(workload.demand, queue_seconds=min(seconds, own or seconds)))


def _wanted(seen: Observation) -> Sizes:
    return {each.name: each.count for each in seen.demand.pod_sets} if seen.demand else {}


def _live_pods(attempt: Attempt, seen: Observation, wanted: Sizes) -> Sizes | None:
    if attempt.is_local:
        return seen.remote.ungated_pods
    report = seen.remote.pod_report
    return report.live_by_pod_set(list(wanted)) if report else None


def _in_use(attempt: Attempt, seen: Observation, live: Sizes | None) -> Sizes:
    return (live or {}) if attempt.is_local else seen.remote.job.sizes() if seen.remote.job else {}


def _shrinkage(assignment: AssignedPodSet, count: int, wanted: int, generation: int) -> Shrinkage | None:
    if wanted >= count:
        return None
    known = assignment.shrinkage
    return known if known and known.count == wanted else Shrinkage(wanted, generation)


def _has_shrunk(attempt: Attempt, seen: Observation, name: str, shrinkage: Shrinkage, live: Sizes | None) -> bool:
    if live is None or live.get(name, 0) > shrinkage.count:
        return False
    copy = seen.remote.job
    # It is smaller still if its worker's queue has not let it grow.
    is_small = copy and copy.sizes().get(name, math.inf) <= shrinkage.count
    return attempt.is_local or bool(copy and is_small and elastic.shrunk_for(copy) >= shrinkage.generation)


def _one_pod(workload: Workload, assignment: AssignedPodSet) -> PodSet:
    """As it was admitted, and with what its worker adds."""
    pod_set = next(each for each in workload.demand.pod_sets if each.name == assignment.pod_set)
    if not assignment.count:
        return replace(pod_set, count=1)
    charges = tuple((c.resource, c.amount // assignment.count) for c in assignment.charges if c.resource != "pods")
    return replace(pod_set, count=1, requests=quantity.plus(pod_set.requests, assignment.added), charges=charges)


def _at_size(workload: Workload, assignment: AssignedPodSet, count: int, now: datetime) -> AssignedPodSet:
    if count == assignment.count:
        return assignment
    each = {"pods": UNIT} | dict(_one_pod(workload, assignment).charges)
    return replace(
        assignment,
        count=count,
        charges=tuple(replace(c, amount=each.get(c.resource, 0) * count) for c in assignment.charges),
        reclaimed=max(0, assignment.reclaimed - max(0, assignment.count - count)),
        added=assignment.added if count else (),
        resized=Resized(now),
    )


def _with_assignments(workload: Workload, assignments: tuple[AssignedPodSet, ...]) -> Workload:
    assert workload.reservation
    if assignments == workload.reservation.assignments:
        return workload
    counts = {each.pod_set: each.count for each in assignments}
    pod_sets = tuple(replace(each, count=counts[each.name]) for each in workload.demand.pod_sets)
    resized = moves.with_reservation(workload, replace(workload.reservation, assignments=assignments))
    return replace(resized, demand=replace(workload.demand, pod_sets=pod_sets))


def _growth(workload: Workload, seen: Observation, wanted: Sizes, now: datetime) -> Growth | None:
    assert workload.reservation
    short = (each for each in workload.reservation.assignments if wanted[each.pod_set] > each.count)
    pod_sets = tuple(replace(_one_pod(workload, each), count=wanted[each.pod_set] - each.count) for each in short)
    if not pod_sets:
        return None
    known, route = workload.growth, seen.route
    since = known.since if known else now  # Asking for another number costs it no place.
    if obstacle := route.obstacle or (None if route.cluster_queue == workload.cluster_queue else _OTHER_QUEUE):
        return Growth(pod_sets, since, State.INADMISSIBLE, obstacle)
    stands = known and known.pod_sets == pod_sets and known.state is State.PENDING
    return known if stands else Growth(pod_sets, since, State.PENDING, QUEUED)
