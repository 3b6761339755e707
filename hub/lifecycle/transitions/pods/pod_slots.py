"""Holds the Pods of a queued Pod job against what was admitted, since a group's Pods can change while it runs."""

from collections import Counter
from collections.abc import Iterator

from hub.errors import InvalidObjectError
from hub.jobs.pod_groups.member import Member
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods.pod_sets import PodSet, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import Admitted, Running
from hub.lifecycle.model.records import Demand
from hub.lifecycle.model.workload import Workload

_STOPPING = Cause(Reason.AWAITING_PODS, "Its Pods of the last attempt are being removed")
_ALL_ENDED = Cause(Reason.PODS_FAILED, "None of its Pods can run, so it gives up its quota until they are replaced")


def startable(workload: Workload, job: PodJob, rules: RequestRules) -> list[Member]:
    """Those that may run now. A replacement waits until the Pod that it replaces is gone."""
    if not isinstance(workload.phase, Admitted | Running) or reason_to_stop(workload, job, rules):
        return []
    free = Counter({each.pod_set: each.count - each.reclaimed for each in workload.phase.reservation.assignments})
    free.subtract(member.role for member in job.members if member.takes_a_place)
    chosen = []
    for member in (each for each in job.unstarted if not each.holding_gate):
        free[member.role] -= 1
        chosen += [member] if free[member.role] >= 0 else []
    return chosen


def obstacle(workload: Workload, job: PodJob, demand: Demand, rules: RequestRules) -> Cause | None:
    if job.running_attempt and workload.live_attempt is None:
        return _STOPPING
    # It would be evicted as soon as it was admitted.
    misfit = None if workload.reservation or job.prebuilt_key else _misfit(job, demand, rules)
    return Cause(Reason.INVALID_REQUEST, f"Its Pods do not make a group: {misfit}") if misfit else None


def reason_to_stop(workload: Workload, job: PodJob, rules: RequestRules) -> Cause | None:
    if workload.reservation is None:
        return None
    if misfit := _misfit(job, workload.demand, rules) or job.conflict(workload.reservation.grants()):
        return Cause(Reason.JOB_CHANGED, f"Its Pods are not those that were admitted: {misfit}")
    # A manager's copies come one by one, and it is for that manager to give up on them.
    is_spent = not (job.prebuilt_key or any(member.is_runnable or member.is_active for member in job.members))
    return _ALL_ENDED if is_spent and job.result is None else None


def out_of_sync(job: PodJob, demand: Demand, rules: RequestRules) -> Cause | None:
    misfit = _misfit(job, demand, rules)
    return Cause(Reason.OUT_OF_SYNC, f"The Pods do not suit their prebuilt Workload: {misfit}") if misfit else None


def _misfit(job: PodJob, demand: Demand, rules: RequestRules) -> str | None:
    return next(_misfits(job, {each.name: each for each in demand.pod_sets}, rules), None)


def _misfits(job: PodJob, pod_sets: dict[str, PodSet], rules: RequestRules) -> Iterator[str]:
    present = Counter(member.role for member in job.members if member.is_runnable and member.started_by)
    size = sum(each.count for each in pod_sets.values())
    first = next((member for member in job.members if member.is_runnable), job.members[0])
    for member in job.unstarted:
        name, pod_set = member.meta.name, pod_sets.get(member.role)
        present[member.role] += 1
        if member.group_size != size:
            yield f"Pod {name} is for a group of {member.group_size}, and not of {size}"
        elif pod_set is None or present[member.role] > pod_set.count:
            yield f"no place is left for a Pod with the requests and constraints of {name}"
        elif member.is_for_workers != first.is_for_workers:
            yield f"only one of the Pods {name} and {first.meta.name} is for workers"
        elif not _is_covered(member, pod_set, rules):
            yield f"Pod {name} requests more than its pod set"


def _is_covered(member: Member, pod_set: PodSet, rules: RequestRules) -> bool:
    try:
        return not Counter(dict(measure(member.pod_set, rules).requests)) - Counter(dict(pod_set.requests))
    except InvalidObjectError:
        return False
