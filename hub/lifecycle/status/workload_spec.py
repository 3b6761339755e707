"""The Workload that the hub makes for a job."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from hub.api import keys
from hub.api.meta import new_object, owned_by
from hub.api.model import Json
from hub.api.resources import PODS, WORKLOADS
from hub.jobs.job import Job
from hub.jobs.pod_groups.pod_job import PodJob
from hub.lifecycle.model.records import Demand
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject

_OWNERS_OF_A_GROUP = 16


def workload_manifest(workload: Workload, job: Job, labels_to_copy: Collection[str] = ()) -> Json:
    priority = priority_changes(workload.demand)
    spec = job_spec(workload.demand, job) | priority["spec"]
    passed_on = {
        key: value
        for key, value in job.meta.annotations.items()
        if key.startswith(keys.PROVISIONING_PREFIX) or key == keys.ADMISSION_GATED_BY
    }
    passed_on |= _group_marks(job)
    copied = {key: value for key, value in job.meta.labels.items() if key in labels_to_copy}
    manifest = new_object(WORKLOADS, workload.key.name, workload.key.namespace, spec=spec)
    manifest["metadata"] |= {
        "labels": copied | {keys.JOB_UID: job.meta.uid},
        "annotations": passed_on | {key: value for key, value in priority["metadata"]["annotations"].items() if value},
        "finalizers": [keys.IN_USE],
        "ownerReferences": _owners(job),
    }
    return manifest


def _owners(job: Job) -> list[Json]:
    if not (isinstance(job, PodJob) and job.group):
        return [owned_by(job.kind.resource, job.meta)]
    staying = (member.meta for member in job.members if not member.meta.deleting)
    return [_as_one_of_several(owned_by(PODS, pod)) for pod in islice(staying, _OWNERS_OF_A_GROUP)]


def _as_one_of_several(owner: Json) -> Json:
    return {field: owner[field] for field in ("apiVersion", "kind", "name", "uid")}


def _group_marks(job: Job) -> dict[str, str]:
    is_group = isinstance(job, PodJob) and job.group
    return {keys.IS_GROUP_WORKLOAD: "true", keys.GROUP_UID: job.meta.uid} if is_group else {}


def owner_changes(job: Job, seen: WorkloadObject) -> Json:
    """A group's Pods come and go, and Kubernetes deletes its Workload once all that own it have gone."""
    if not _group_marks(job):
        return {}
    wanted, known = _owners(job), {owner["uid"] for owner in seen.other_owners}
    if all(owner["uid"] in known for owner in wanted):
        return {}
    others = [owner for owner in seen.other_owners if owner["kind"] != PODS.kind]
    return {"metadata": {"ownerReferences": [*others, *wanted]}}


def job_spec(demand: Demand, job: Job) -> Json:
    return {
        "queueName": demand.local_queue or None,
        "podSets": [pod_set.to_json(job.kind.rank_label) for pod_set in job.pod_sets()],
        "maximumExecutionTimeSeconds": demand.max_seconds,
    }


def size_changes(workload: Workload, seen: WorkloadObject, job: Job) -> Json:
    """The pod sets of an elastic job have as many pods as have quota."""
    if not (workload.reservation and workload.reservation.was_resized):
        return {}
    counts = {each.pod_set: each.count for each in workload.reservation.assignments}
    pod_sets = tuple(replace(each, count=counts.get(each.name, each.count)) for each in seen.pod_sets)
    listed = [each.to_json(job.kind.rank_label) for each in pod_sets]
    return {} if pod_sets == seen.pod_sets else {"spec": {"podSets": listed}}


def priority_changes(demand: Demand) -> Json:
    source = demand.priority_class
    reference = source and source.reference()
    can_change = source and source.kind == "WorkloadPriorityClass"
    return {
        "metadata": {"annotations": {keys.CLASS_VALUE: str(demand.own_priority) if can_change else None}},
        "spec": {"priority": demand.own_priority, "priorityClassRef": reference},
    }


def gate_changes(job: Job, seen: WorkloadObject) -> Json:
    wanted, shown = (each.meta.annotations.get(keys.ADMISSION_GATED_BY) for each in (job, seen))
    return {} if wanted == shown else {"metadata": {"annotations": {keys.ADMISSION_GATED_BY: wanted}}}


def handed_to(job: Job, prebuilt: WorkloadObject) -> Json:
    """The patch that makes the job the Workload's owner."""
    owners = list({owner["uid"]: owner for owner in (*prebuilt.other_owners, *_owners(job))}.values())
    marks = {"labels": {keys.JOB_UID: job.meta.uid}, "annotations": {keys.JOINED: "true"} | _group_marks(job)}
    return {"metadata": marks | {"ownerReferences": owners}}
