"""The JobSet."""

from collections.abc import Iterator

from hub.api.model import Json
from hub.api.resources import SERVICES, Resource
from hub.jobs.kind import Activity, JobKind, Role
from hub.jobs.kinds.batch import BATCH_JOB, pods_at_once
from hub.jobs.paths import drop, find
from hub.jobs.signals import Condition, by_signals, entries, total

_TTL = "spec.ttlSecondsAfterFinished"


def replicated_roles(spec: Json) -> Iterator[Role]:
    for replicated in spec["replicatedJobs"]:
        job = replicated["template"]["spec"]
        yield Role(replicated["name"], _replicas(replicated) * pods_at_once(job), job["template"])


def _replicas(replicated: Json) -> int:
    return int(find(replicated, "replicas", 1))


def replicated_activity(spec: Json, counts: list[Json]) -> Activity:
    """`counts` are of Jobs, by replicated job."""
    ready, reclaimable = True, []
    for replicated in spec["replicatedJobs"]:
        own = [entry for entry in counts if entry.get("name") == replicated["name"]]
        ready &= total(own, "ready", "succeeded") >= _replicas(replicated)
        # A restart runs the Jobs that have succeeded again.
        if (done := total(own, "succeeded")) and not spec.get("failurePolicy"):
            reclaimable.append((replicated["name"].lower(), done * pods_at_once(replicated["template"]["spec"])))
    return Activity(total(counts, "active"), ready, tuple(reclaimable))


def makes_service(spec: Json, kind: str) -> bool:
    """With DNS host names, the operator makes a Service and sets every pod's `subdomain` to it."""
    return kind == SERVICES.kind and bool(find(spec, "network.enableDNSHostnames", True))


JOB_SET = JobKind(
    Resource("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", namespaced=True),
    find_roles=lambda job: replicated_roles(job["spec"]),
    activity=lambda job: replicated_activity(job["spec"], entries(job, "status.replicatedJobsStatus")),
    outcomes=by_signals(Condition("Completed"), Condition("Failed")),
    own_controller="jobset.sigs.k8s.io/jobset-controller",
    localize=lambda copy: drop(copy, _TTL),
    time_to_live=lambda job: find(job, _TTL),
    provides=lambda job, kind, name: makes_service(job["spec"], kind),
    has_had_pods=lambda status: total(entries(status, "replicatedJobsStatus"), "succeeded", "failed") > 0,
    rank_label=BATCH_JOB.rank_label,
)
