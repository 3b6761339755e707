"""What is refused in a queued Pod, and what its author is warned of."""

import re
from collections.abc import Iterable, Iterator

from hub.api import keys
from hub.api.model import DNS_LABEL, Json
from hub.api.validation import fields
from hub.api.validation.fields import Problem, Problems
from hub.jobs.admission import validation
from hub.jobs.kind import Role
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label, positive_integer
from hub.jobs.pod_admission import gating
from hub.jobs.pod_groups.member import LONE_ROLE, gates_of, group_of

_FIXED = (keys.POD_GROUP_COUNT, keys.POD_GROUP_SERVING, keys.POD_GROUP_FAST_ADMISSION)
_PLACING = ("nodeSelector", "affinity", "tolerations")


def as_job(metadata: Json, roles: Iterable[Role], *, is_waiting: bool, for_workers: bool) -> Json:
    """In the form that the kind Pod reads, so that the rules for every job apply."""
    pod_sets = [{"name": role.name, "count": role.pods, "template": role.template} for role in roles]
    # An empty label stands for no queue yet, under manageJobsWithoutQueueName.
    labels = {key: value for key, value in (metadata.get("labels") or {}).items() if value or key != keys.QUEUE_NAME}
    spec = {"suspend": is_waiting, "managedBy": keys.MULTIKUEUE if for_workers else None, "podSets": pod_sets}
    return {"metadata": metadata | {"labels": labels}, "spec": spec}


def pod_as_job(pod: Json) -> Json:
    template = {"metadata": {"annotations": pod["metadata"].get("annotations")}, "spec": pod["spec"]}
    is_waiting, for_workers = not annotation(pod, keys.ATTEMPT), gating.is_for_workers(pod)
    return as_job(pod["metadata"], [Role(LONE_ROLE, 1, template)], is_waiting=is_waiting, for_workers=for_workers)


def problems(new: Json, old: Json | None) -> list[Problem]:
    known = set(_of_its_group(old)) if old else set()
    return [
        *validation.problems(POD, pod_as_job(new), old and pod_as_job(old), has_default_queue=False),
        *(problem for problem in _of_its_group(new) if problem not in known),
        *(_changes(new, old) if old else ()),
    ]


def _at(pod: Json, key: str) -> str:
    """Some keys may be a label or an annotation."""
    is_label = label(pod, key) is not None and not annotation(pod, key)
    return f"metadata.{'labels' if is_label else 'annotations'}[{key}]"


def _of_its_group(pod: Json) -> Problems:
    group, count = group_of(pod), annotation(pod, keys.POD_GROUP_COUNT)
    if not group:
        if count is not None:
            yield Problem(f"metadata.labels[{keys.POD_GROUP_NAME}]", f"is needed with {keys.POD_GROUP_COUNT}")
        return
    yield from fields.subdomain(group, _at(pod, keys.POD_GROUP_NAME))
    if count is None:
        yield Problem(f"metadata.annotations[{keys.POD_GROUP_COUNT}]", f"is needed with {keys.POD_GROUP_NAME}")
    elif not positive_integer(count):
        yield Problem(_at(pod, keys.POD_GROUP_COUNT), f"{count[:100]!r} must be a whole number above 0")
    if (annotation(pod, keys.PREBUILT_WORKLOAD) or label(pod, keys.PREBUILT_WORKLOAD) or group) != group:
        yield Problem(_at(pod, keys.PREBUILT_WORKLOAD), "must be the name of the Pod's group")
    role = annotation(pod, keys.ROLE_HASH) or LONE_ROLE
    if len(role) > 63 or not re.fullmatch(DNS_LABEL, role.lower()):
        yield Problem(_at(pod, keys.ROLE_HASH), "names a pod set, and so may have at most 63 letters, digits and '-'")


def _changes(new: Json, old: Json) -> Problems:
    fixed = "cannot change on a queued Pod; delete the Pod and create it again"
    if label(new, keys.QUEUE_NAME) is None or (label(old, keys.QUEUE_NAME) and not label(new, keys.QUEUE_NAME)):
        yield Problem(f"metadata.labels[{keys.QUEUE_NAME}]", "cannot be removed from a queued Pod")
    if group_of(new) != group_of(old):
        yield Problem(_at(old if group_of(old) else new, keys.POD_GROUP_NAME), fixed)
    yield from (Problem(_at(new, key), fixed) for key in _FIXED if annotation(new, key) != annotation(old, key))
    if label(new, keys.ORIGIN) != label(old, keys.ORIGIN):
        yield Problem(_at(new, keys.ORIGIN), fixed)
    was_final, is_final = (annotation(pod, keys.RETRIABLE_IN_GROUP) == "false" for pod in (old, new))
    if group_of(new) and was_final and not is_final:
        yield Problem(_at(old, keys.RETRIABLE_IN_GROUP), "cannot be taken back once it is false")
    for name in gating.GATES:
        if name in gates_of(old) and name not in gates_of(new):
            yield Problem("spec.schedulingGates", f"only the hub removes {name}, once the Pod is admitted")


def problems_through(subresource: str, pod: Json) -> Problems:
    if subresource == "resize":
        yield Problem("spec", "a queued Pod has quota for the requests that it was created with; create it again")
    elif subresource == "ephemeralcontainers" and gating.is_for_workers(pod):
        yield Problem("spec.ephemeralContainers", "would never start, since the Pod runs on a worker; use `hub exec`")


def warnings(new: Json, old: Json | None) -> Iterator[str]:
    yield from validation.warnings(POD, pod_as_job(new), old and pod_as_job(old))
    if old and annotation(old, keys.ATTEMPT) and gating.is_for_workers(old):
        edited = (field for field in _PLACING if new["spec"].get(field) != old["spec"].get(field))
        yield from (f"the edit of spec.{field} does not reach the worker: the Pod has started" for field in edited)
