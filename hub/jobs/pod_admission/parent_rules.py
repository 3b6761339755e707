"""What is refused in a queued Deployment, StatefulSet or LeaderWorkerSet, and what its author is warned of."""

from collections.abc import Iterator

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import DEPLOYMENTS, LEADER_WORKER_SETS, STATEFUL_SETS
from hub.api.validation import unused
from hub.api.validation.fields import Problem, Problems
from hub.jobs.admission import validation
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import find
from hub.jobs.pod_admission.parents import EXCLUSIVE_TOPOLOGY, Parent
from hub.jobs.pod_admission.pod_rules import as_job
from hub.jobs.pod_groups.member import role_hash
from hub.jobs.pods.requests import pod_requests

_OF_A_POD = (
    keys.ADMISSION_GATED_BY,
    keys.MAX_EXECUTION_TIME,
    keys.PREBUILT_WORKLOAD,
    keys.AFTER,
    keys.AFTER_ANY,
    keys.HOLD,
)


def parent_as_job(parent: Parent, for_workers: bool) -> Json:
    is_waiting = not find(parent.manifest, "status.readyReplicas")
    return as_job(parent.manifest["metadata"], parent.roles, is_waiting=is_waiting, for_workers=for_workers)


def problems(new: Parent, old: Parent | None, *, for_workers: bool) -> list[Problem]:
    known = set(_values(old, for_workers)) if old else set()
    before = parent_as_job(old, for_workers) if old else None
    return [
        *validation.problems(POD, parent_as_job(new, for_workers), before, has_default_queue=False),
        *(problem for problem in _values(new, for_workers) if problem not in known),
        *(_changes(new, old) if old and old.is_queued else ()),
    ]


def _values(parent: Parent, for_workers: bool) -> Problems:
    for path, template in parent.templates.values():
        if find(template, "spec.nodeName"):
            yield Problem(f"{path}.spec.nodeName", "would skip the queue; use a node selector")
    if for_workers and parent.resource is LEADER_WORKER_SETS and annotation(parent.manifest, EXCLUSIVE_TOPOLOGY):
        why = f"needs the leader's node, which the manager does not have; use {keys.KUEUE}/podset-required-topology"
        yield Problem(f"metadata.annotations[{EXCLUSIVE_TOPOLOGY}]", why)


def _changes(new: Parent, old: Parent) -> Problems:
    kind = new.resource.kind
    if label(old.manifest, keys.QUEUE_NAME) and not label(new.manifest, keys.QUEUE_NAME):
        yield Problem(f"metadata.labels[{keys.QUEUE_NAME}]", f"cannot be removed; create the {kind} again without it")
    if new.resource is STATEFUL_SETS:
        yield from scaling_problems(old, new.replicas)
    if new.resource is DEPLOYMENTS or not (old.replicas or find(old.manifest, "status.replicas")):
        return
    way = f"scale the {kind} to 0 first"
    if new.resource is LEADER_WORKER_SETS and new.group_size != old.group_size:
        yield Problem(
            "spec.leaderWorkerTemplate.size", f"cannot change, since each group's quota is for its size; {way}"
        )
    shapes = {path: _shape(template) for path, template in old.templates.values()}
    edited = {path: _shape(template) for path, template in new.templates.values()}
    for path in shapes | edited:
        if shapes.get(path) != edited.get(path):
            yield Problem(f"{path}.spec", f"requests, ports and placement are those that its Pods queued with; {way}")


def _shape(template: Json) -> object:
    spec = template.get("spec") or {}
    return role_hash(spec), pod_requests(spec)


def scaling_problems(stateful_set: Parent, replicas: int) -> Problems:
    """Its Pods are one group, whose size is fixed."""
    if replicas in (0, stateful_set.replicas):
        return
    if stateful_set.replicas:
        yield Problem("spec.replicas", "a queued StatefulSet scales only to 0 and from 0; scale it to 0 first")
    elif find(stateful_set.manifest, "status.replicas"):
        yield Problem("spec.replicas", "it is still scaling down; try again once its Pods are gone")


def warnings(new: Parent, old: Parent | None, *, for_workers: bool) -> Iterator[str]:
    before = parent_as_job(old, for_workers) if old else None
    yield from validation.warnings(POD, parent_as_job(new, for_workers), before)
    known = set(_cautions(old, for_workers)) if old else set()
    yield from (each for each in _cautions(new, for_workers) if each not in known)
    has_another_queue = old and label(new.manifest, keys.QUEUE_NAME) != label(old.manifest, keys.QUEUE_NAME)
    if has_another_queue and new.resource is STATEFUL_SETS:
        yield "Pods that exist already keep their queue until they are replaced; delete those that are waiting"


def _cautions(parent: Parent, for_workers: bool) -> Iterator[str]:
    for key in _OF_A_POD:
        if label(parent.manifest, key) or annotation(parent.manifest, key):
            yield unused.warning(key, "it is the Pods that are queued, so put it in the pod template")
    claims = ("spec.volumeClaimTemplates", "spec.leaderWorkerTemplate.volumeClaimTemplates")
    if for_workers and any(find(parent.manifest, path) for path in claims):
        yield "volumeClaimTemplates make claims on the manager only; a worker needs claims of the same names"
