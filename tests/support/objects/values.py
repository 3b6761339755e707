"""Builders for the pure code's inputs."""

from datetime import UTC, datetime

from hub.api import keys, quantity
from hub.api.resources import Key
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.pods.constraints import Constraints
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.registry import DEFAULT_KINDS
from hub.lifecycle.model.phases import AdmittedWithoutJob, Stopping, Waiting
from hub.lifecycle.model.records import Demand, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory, Node
from tests.support.objects import manifests

NOW = datetime(2026, 1, 1, tzinfo=UTC)
GPU = "nvidia.com/gpu"


def pods(count=1, name="main", spec=None, **requests):
    amounts = quantity.amounts({GPU if resource == "gpu" else resource: n for resource, n in requests.items()})
    each = tuple(sorted(amounts.items()))
    return PodSet(name, count, each, each, Constraints.of(spec or {}))


def node(name="node", labels=None, taints=(), **allocatable):
    amounts = {GPU if resource == "gpu" else resource: n for resource, n in ({"pods": 110} | allocatable).items()}
    return Node(name, labels or {}, taints, quantity.amounts(amounts))


def room(nodes, used=None):
    return FreeCapacity(Inventory(nodes, used))


def record(name="train", *pod_sets, priority=0, arrival=0, **fields):
    defaults = {
        "cluster_queue": "cq",
        "job_kind": "Job",
        "job_name": name,
        "submitter": None,
        "submitted_at": NOW,
        "queued_at": NOW,
    }
    demand = Demand("queue", pod_sets or (pods(cpu=1),), priority)
    identity = {"id": f"id-{name}", "key": Key("ns", name), "source_uid": f"uid-{name}"}
    parts = {name: fields.pop(name) for name in ("state", "reservation", "eviction") if name in fields}
    return Workload(**(identity | defaults | {"arrival": arrival, "demand": demand, "phase": phase(**parts)} | fields))


def phase(state=State.PENDING, reservation=None, eviction=None):
    """With quota and no attempt, which is all that the scheduler reads of one that runs."""
    if state is State.STOPPING:
        return Stopping(reservation, None, eviction)
    return AdmittedWithoutJob(reservation) if reservation else Waiting(state, eviction)


def job(status=None, metadata=(), **spec):
    manifest = manifests.job("train", **({"managedBy": keys.MULTIKUEUE} | spec))
    return Job.of(BATCH_JOB, manifests.as_stored(manifest, **dict(metadata)) | {"status": status or {}})


def workload_object(status=None, metadata=(), **spec):
    manifest = manifests.as_stored(manifests.workload("train", **spec), **dict(metadata))
    return WorkloadObject.of(manifest | {"status": status or {}}, DEFAULT_KINDS)


def job_conditions(*types):
    return [{"type": type_, "status": "True", "reason": "Because", "message": "it ended"} for type_ in types]
