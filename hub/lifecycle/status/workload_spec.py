"""The Workload that the hub makes for a job."""

from collections.abc import Collection

from hub.api import keys
from hub.api.meta import new_object, owned_by
from hub.api.model import Json
from hub.api.resources import WORKLOADS
from hub.jobs.job import Job
from hub.lifecycle.model.records import Demand
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject


def workload_manifest(workload: Workload, job: Job, labels_to_copy: Collection[str] = ()) -> Json:
    priority = priority_changes(workload.demand)
    spec = job_spec(workload.demand, job) | priority["spec"]
    passed_on = {
        key: value
        for key, value in job.meta.annotations.items()
        if key.startswith(keys.PROVISIONING_PREFIX) or key == keys.ADMISSION_GATED_BY
    }
    copied = {key: value for key, value in job.meta.labels.items() if key in labels_to_copy}
    manifest = new_object(WORKLOADS, workload.key.name, workload.key.namespace, spec=spec)
    manifest["metadata"] |= {
        "labels": copied | {keys.JOB_UID: job.meta.uid},
        "annotations": passed_on | {key: value for key, value in priority["metadata"]["annotations"].items() if value},
        "finalizers": [keys.IN_USE],
        "ownerReferences": [owned_by(job.kind.resource, job.meta)],
    }
    return manifest


def job_spec(demand: Demand, job: Job) -> Json:
    return {
        "queueName": demand.local_queue or None,
        "podSets": [pod_set.to_json(job.kind.rank_label) for pod_set in job.pod_sets()],
        "maximumExecutionTimeSeconds": demand.max_seconds,
    }


def priority_changes(demand: Demand) -> Json:
    source = demand.priority_class
    reference = source and source.reference()
    can_change = source and source.kind == "WorkloadPriorityClass"
    return {
        "metadata": {"annotations": {keys.CLASS_VALUE: str(demand.priority) if can_change else None}},
        "spec": {"priority": demand.priority, "priorityClassRef": reference},
    }


def gate_changes(job: Job, seen: WorkloadObject) -> Json:
    wanted, shown = (each.meta.annotations.get(keys.ADMISSION_GATED_BY) for each in (job, seen))
    return {} if wanted == shown else {"metadata": {"annotations": {keys.ADMISSION_GATED_BY: wanted}}}


def handed_to(job: Job, prebuilt: WorkloadObject) -> Json:
    """The patch that makes the job the Workload's controller."""
    owners = [*prebuilt.other_owners, owned_by(job.kind.resource, job.meta)]
    marks = {"labels": {keys.JOB_UID: job.meta.uid}, "annotations": {keys.JOINED: "true"}}
    return {"metadata": marks | {"ownerReferences": owners}}
