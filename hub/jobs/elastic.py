"""Jobs that change their size while they run.

On a worker the hub gives the copy only as many pods as have quota. On the manager the operator sees an edit at once,
so there every pod is made with a scheduling gate, which the hub lifts for as many as have quota.
"""

from collections.abc import Mapping

from hub.api import keys
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.job import Job, prebuilt_name
from hub.jobs.kind import JobKind
from hub.jobs.manifest import annotation, positive_integer
from hub.jobs.paths import descend, find
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.start import Grants

GATE = keys.ELASTIC_JOB
Sizes = Mapping[str, int]
"""The number of pods of each pod set."""


def why_not(kind: JobKind, manifest: Json) -> str | None:
    """Why the annotation has no effect on it."""
    if kind.elasticity is None:
        return f"a {kind.resource.kind} whose size changes is stopped and queued again"
    labels, annotations = (manifest["metadata"].get(part) or {} for part in ("labels", "annotations"))
    if prebuilt_name(labels, annotations) and keys.ORIGIN not in labels:  # A manager's copy does grow with its job.
        return "a job cannot outgrow its prebuilt Workload"
    return kind.elasticity.hindrance(manifest)


def is_asked_for(manifest: Json) -> bool:
    return annotation(manifest, keys.ELASTIC_JOB) == "true"


def is_elastic(job: Job) -> bool:
    return job.meta.annotations.get(keys.ELASTIC_JOB) == "true" and why_not(job.kind, job.manifest()) is None


# On the manager.


def gated(grants: Grants, attempt: str) -> Grants:
    def marks(pod_set: str) -> PodSetInfo:
        return PodSetInfo(labels=((keys.ELASTIC_ATTEMPT, attempt), (keys.POD_SET, pod_set)), scheduling_gates=(GATE,))

    return {name: (pods, pod_set_info + marks(name)) for name, (pods, pod_set_info) in grants.items()}


def has_gates(job: Job) -> bool:
    """A Kueue that takes workload slices adds the same gate, and so shows that it does."""
    return bool(job.sizes()) and all(
        {"name": GATE} in find(role.template, "spec.schedulingGates", ()) for role in job.kind.roles(job.manifest())
    )


def gates_its_pods(job: Job) -> bool:
    """A hub on the job's own cluster has started it with gates."""
    return bool(job.running_attempt and has_gates(job)) and all(
        find(role.template, "metadata.labels", {}).get(keys.ELASTIC_ATTEMPT) == job.running_attempt
        for role in job.kind.roles(job.manifest())
    )


# On a worker.


def drop_gate(template: Json) -> None:
    """A job that was made under Kueue has it. On a worker, only a queue that adds it will also lift it."""
    if {"name": GATE} in (gates := find(template, "spec.schedulingGates", ())):
        template["spec"]["schedulingGates"] = [gate for gate in gates if gate != {"name": GATE}]


def resized(copy: Job, job: Job, sizes: Sizes, generation: int = 0) -> Json:
    """The copy's next manifest. `generation` is that of the manager's job, if the copy is to shrink for it."""
    assert copy.kind.elasticity
    manifest = copy.manifest()
    copy.kind.elasticity.resize(manifest, job.manifest(), sizes)
    if generation > shrunk_for(copy):
        descend(manifest, "metadata.annotations")[keys.SHRUNK_FOR] = str(generation)
    return manifest


def can_take(copy: Job, job: Job, sizes: Sizes) -> bool:
    try:
        return {role.name: role.pods for role in copy.kind.roles(resized(copy, job, sizes))} == sizes
    except (InvalidObjectError, LookupError):
        return False


def shrunk_for(copy: Job) -> int:
    """The write that set this has changed the copy's version, so no earlier one can still arrive and enlarge it."""
    return positive_integer(copy.meta.annotations.get(keys.SHRUNK_FOR)) or 0


def fell_short(copy: Job | None, job: Job | None) -> bool:
    """The copy has succeeded, but without some of the work that the job has been given since."""
    if not (copy and copy.result and copy.result.succeeded and job and job.kind.elasticity and is_elastic(job)):
        return False
    return job.kind.elasticity.has_more_work(job.manifest(), copy.manifest())
