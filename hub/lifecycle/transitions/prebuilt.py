"""Jobs that name a Workload which someone else made, as a manager does when the hub is its worker's queue.

The Workload queues by itself, and is what the hub charges. The job joins it later, and must be what it described.
"""

from collections.abc import Callable
from dataclasses import replace

from hub.api import keys
from hub.api.model import Json
from hub.api.validation.workload import meaning
from hub.errors import InvalidObjectError
from hub.jobs import elastic
from hub.jobs.job import Job
from hub.jobs.kind import MissingRuntimeError
from hub.jobs.manifest import positive_integer
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import ENDED
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject

# An API server fills these in on a job, but not on a Workload.
_DEFAULTED = ("imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy")


def joined(workload: Workload, seen: WorkloadObject | None, job: Job | None) -> Workload | None:
    """The record as that of the job, once the job has been made the Workload's owner."""
    if not (seen and job and seen.meta.uid == workload.source_uid and seen.job_uid == job.meta.uid):
        return None
    if workload.state in ENDED:
        return None
    kind, meta = job.kind.name, job.meta
    return replace(
        workload, job_kind=kind, job_name=meta.name, source_uid=meta.uid, submitter=job.submitter, labels=meta.labels
    )


def out_of_sync(job: Job, seen: WorkloadObject) -> Cause | None:
    try:
        ours, theirs = job.pod_sets(), seen.pod_sets
    except MissingRuntimeError:
        return None
    except InvalidObjectError as error:
        return Cause(Reason.OUT_OF_SYNC, f"The job of the prebuilt Workload is invalid: {error}")
    aspects: dict[str, list[object]] = {
        "pod sets": [[pods.name for pods in side] for side in (ours, theirs)],
        "number of pods": [[(pods.count, pods.min_count) for pods in side] for side in (ours, theirs)],
        "containers": [[_containers(pods, job.kind.in_a_workload) for pods in side] for side in (ours, theirs)],
        "maximum execution time": [positive_integer(job.meta.labels.get(keys.MAX_EXECUTION_TIME)), seen.max_seconds],
    }
    if elastic.is_elastic(job):
        del aspects["number of pods"]  # It is charged for the job's.
    for aspect, (first, second) in aspects.items():
        if first != second:
            return Cause(Reason.OUT_OF_SYNC, f"The prebuilt Workload and its job differ in their {aspect}")
    return None


def _containers(pods: PodSetSpec, reduced: Callable[[Json], Json]) -> object:
    spec = reduced({"spec": pods.pod_spec})["spec"]
    groups = {
        group: [
            {field: value for field, value in container.items() if field not in _DEFAULTED}
            | {"env": {variable.get("name"): variable for variable in container.get("env") or ()}}
            for container in spec.get(group) or ()
        ]
        for group in ("initContainers", "containers")
    }
    return meaning(groups | {"resources": spec.get("resources")})
