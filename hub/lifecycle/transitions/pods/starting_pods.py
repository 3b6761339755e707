"""Holds the pods of a running attempt against what was admitted: are they made, scheduled and coming up?"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from hub.api import quantity
from hub.api.text import one_line
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Attempt, Eviction, Outcome, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.transitions.observation import Remote
from hub.lifecycle.transitions.pods import stopping_pods

# A wait that is shorter is part of any start, and not worth a message.
_WORTH_TELLING = timedelta(seconds=10)


def expected_pods(workload: Workload) -> int:
    assignments = workload.reservation.assignments if workload.reservation else ()
    return sum(assignment.count - assignment.reclaimed for assignment in assignments)


def with_pods_made(workload: Workload, pods: PodReport | None, now: datetime) -> Timing:
    """A job that makes its pods in stages gets its time to be ready anew with each stage. Replacements give none."""
    timing, expected = workload.timing, expected_pods(workload)
    if pods is None or expected == 1 or timing.readiness_changed_at or min(pods.made, expected) <= timing.pods_made:
        return timing
    return replace(timing, pods_made=min(pods.made, expected), last_made_at=now)


def failed_placement(workload: Workload, remote: Remote, to_schedule: timedelta, now: datetime) -> Eviction | None:
    """Only until its pods have been ready once. After that it has work to lose, and gets the time to recover."""
    attempt = workload.live_attempt
    if attempt is None or remote.pod_report is None or workload.timing.readiness_changed_at:
        return None
    if refusal := remote.pod_report.refusal:
        message = f"Worker {attempt.worker} refused its pods: {refusal}"
    elif (waiting := _unscheduled(workload, remote, to_schedule)) and waiting[0] <= now:
        message = f"Its pods were not scheduled on worker {attempt.worker} in time: {waiting[1]}"
    else:
        return None
    return Eviction(Outcome.REFUSED, Cause(Reason.PLACEMENT_FAILED, message))


def how_it_runs(workload: Workload, attempt: Attempt, pods: PodReport | None, now: datetime) -> Cause:
    if attempt.is_local:
        return Cause(Reason.STARTED, "Running on the manager")
    if pods and (trouble := next(_troubles(attempt, pods, now), None)):
        return Cause(trouble.reason, one_line(f"On worker {attempt.worker}: {trouble.message}"))
    message, expected = f"Running on worker {attempt.worker}{_additions(workload)}", expected_pods(workload)
    if pods and _is_short(workload, pods) and attempt.started_at and attempt.started_at + _WORTH_TELLING <= now:
        message += f"; {pods.made} of its {expected} pods have been made"
    return Cause(Reason.STARTED, message)


def deadlines(workload: Workload, remote: Remote, to_schedule: timedelta) -> Iterator[datetime]:
    """When the verdicts above may change although nothing else has."""
    attempt, pods = workload.live_attempt, remote.pod_report
    if not (attempt and attempt.started_at and pods):
        return
    if waiting := _unscheduled(workload, remote, to_schedule):
        yield waiting[0]
    if _is_short(workload, pods):
        yield attempt.started_at + _WORTH_TELLING
    for pod in pods.live:
        if pod.node is None:
            yield _since(attempt, pod) + _WORTH_TELLING
        if pod.stall and pod.stall.until:
            yield pod.stall.until
        if overdue_at := stopping_pods.overdue_at(pod):
            yield overdue_at


def _is_short(workload: Workload, pods: PodReport) -> bool:
    return workload.timing.readiness_changed_at is None and pods.made < expected_pods(workload)


def _unscheduled(workload: Workload, remote: Remote, to_schedule: timedelta) -> tuple[datetime, str] | None:
    """When the pod that has waited longest runs out of time, and why it waits."""
    attempt, job, pods = workload.live_attempt, remote.job, remote.pod_report
    if not (to_schedule and attempt and attempt.started_at and job and job.released and pods):
        return None
    allowed = to_schedule + timedelta(seconds=workload.timing.unseen_seconds)
    if pod := min((pod for pod in pods.live if pod.node is None), key=lambda pod: pod.meta.created_at, default=None):
        # A gated pod may have been waiting for the hub itself, which was down.
        is_gated = workload.reservation and any(each.topology for each in workload.reservation.assignments)
        since = max(_since(attempt, pod), pods.quiet_since) if is_gated else _since(attempt, pod)
        return since + allowed, pod.obstacle or "no scheduler has placed them"
    if pods.made or job.has_had_pods:
        return None
    return attempt.started_at + allowed, "none was created; see the job's Events there"


def _since(attempt: Attempt, pod: AttemptPod) -> datetime:
    """The worker's clock may be behind."""
    return max(pod.meta.created_at, attempt.started_at or attempt.assigned_at)


def _troubles(attempt: Attempt, pods: PodReport, now: datetime) -> Iterator[Cause]:
    """The worst first. Pods are taken by name, so that the message does not change with each event."""
    live = sorted(pods.live, key=lambda pod: pod.meta.name)
    if stuck := stopping_pods.stuck_pods(pods, now):
        yield Cause(Reason.POD_STUCK, stopping_pods.naming(stuck))
    if pods.refusal:
        yield Cause(Reason.PODS_REFUSED, f"Its pods are refused: {pods.refusal}")
    for stall in (pod.stall for pod in live):
        if stall and (stall.until is None or now < stall.until):
            yield Cause(stall.reason, stall.message)
    for pod in live:
        if pod.node is None and pod.obstacle and _since(attempt, pod) + _WORTH_TELLING <= now:
            yield Cause(Reason.UNSCHEDULABLE, f"Pod {pod.meta.name} has no node: {pod.obstacle}")


def _additions(workload: Workload) -> str:
    assignments = workload.reservation.assignments if workload.reservation else ()
    parts = [f"{quantity.listing(a.added)} to each pod of {a.pod_set}" for a in assignments if a.added]
    return f", which adds {' and '.join(parts)}" if parts else ""
