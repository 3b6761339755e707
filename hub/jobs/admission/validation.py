"""Rules for the labels and annotations by which a job of any kind speaks to the hub."""

from collections.abc import Iterator
from contextlib import suppress

import orjson

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.api.validation import admission_gates, fields, unused
from hub.api.validation.fields import Problem, Problems
from hub.errors import InvalidObjectError
from hub.jobs import elastic, limits
from hub.jobs.admission.key_warnings import key_warnings
from hub.jobs.dependencies import AFTER, AFTER_ANY
from hub.jobs.kind import JobKind, MissingRuntimeError, Role
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label, positive_integer
from hub.jobs.pods import topology
from hub.jobs.pods.pod_sets import PodSetSpec, size_of
from hub.jobs.pods.references import references_of
from hub.jobs.pods.topology import TopologyRequest

_PRIORITY_BOOST = f"{keys.KUEUE}/priority-boost"


def problems(kind: JobKind, new: Json, old: Json | None, *, has_default_queue: bool) -> list[Problem]:
    if (excess := _excess(kind, new)) and not (old and _excess(kind, old)):
        return [excess]
    known = {*_values(kind, old), *_own(kind, old, None)} if old else set()
    found = [problem for problem in (*_values(kind, new), *_own(kind, new, old)) if problem not in known]
    return [*found, *_changes(kind, new, old, has_default_queue)] if old else found


def _excess(kind: JobKind, job: Json) -> Problem | None:
    """A pod template that makes no sense is left to the leader, which names the fault."""
    metadata = job["metadata"]
    try:
        limits.at_most(len(metadata.get("labels") or ()), limits.MOST_LABELS, "labels")
        limits.check_size(len(orjson.dumps([job.get("spec"), metadata | {"managedFields": None}])), "JSON")
        specs = tuple(map(PodSetSpec.of_role, _roles(kind, job)))
        limits.check_size(size_of(specs), "pod templates")
        with suppress(AttributeError, TypeError):
            for spec in specs:
                limits.check_pod(spec.pod_spec)
            references_of("", kind.name, specs)
    except InvalidObjectError as error:
        return Problem(kind.resource.kind, str(error))
    return None


def _own(kind: JobKind, job: Json, old: Json | None) -> Problems:
    try:
        kind.roles(job)
    except MissingRuntimeError:
        pass
    except InvalidObjectError as error:
        yield Problem("spec", str(error))
        return
    try:
        yield from kind.problems(job, old)
    except (InvalidObjectError, TypeError, KeyError):
        yield Problem("spec", f"is not that of a {kind.resource.kind}")


def _roles(kind: JobKind, job: Json) -> list[Role]:
    try:
        return kind.roles(job)
    except InvalidObjectError:
        return []


def _values(kind: JobKind, job: Json) -> Problems:
    for key in (keys.QUEUE_NAME, keys.PREBUILT_WORKLOAD):
        if (name := label(job, key)) is not None:
            yield from fields.subdomain(name, f"metadata.labels[{key}]")
    if (name := annotation(job, keys.PREBUILT_WORKLOAD)) is not None:
        yield from fields.subdomain(name, f"metadata.annotations[{keys.PREBUILT_WORKLOAD}]")
    if (seconds := label(job, keys.MAX_EXECUTION_TIME)) is not None and not positive_integer(seconds):
        yield Problem(f"metadata.labels[{keys.MAX_EXECUTION_TIME}]", f"{seconds!r} must be a whole number above 0")
    yield from admission_gates.names(job)
    yield from fields.on_worker_lost(job)
    yield from fields.settings(job, (*annotations.ON_JOBS, annotations.HOLD, AFTER, AFTER_ANY))
    yield from fields.settings(job, (annotations.NOTIFY, annotations.NOTIFY_JOB_ON))
    requests: list[TopologyRequest | None] = []
    for role in _roles(kind, job):
        try:
            request = TopologyRequest.of(topology.request_of(role.template))
            topology.check_groups([*requests, request])
            requests.append(request)
        except InvalidObjectError as error:
            yield Problem(f"spec[{role.name}].metadata.annotations", str(error))


def _changes(kind: JobKind, new: Json, old: Json, has_default_queue: bool) -> Problems:
    def changed(key: str) -> bool:
        return label(new, key) != label(old, key)

    def at_label(key: str, message: str) -> Problem:
        return Problem(f"metadata.labels[{key}]", message)

    suspended, was_suspended = (kind.is_suspended(job) for job in (new, old))
    while_it_waits = "before it has started" if kind is POD else "while the job is suspended"
    fixed = f"can change only {while_it_waits}"
    if not suspended:
        yield from (at_label(key, fixed) for key in (keys.QUEUE_NAME, keys.PREBUILT_WORKLOAD) if changed(key))
        if annotation(new, keys.PREBUILT_WORKLOAD) != annotation(old, keys.PREBUILT_WORKLOAD):
            yield Problem(f"metadata.annotations[{keys.PREBUILT_WORKLOAD}]", fixed)
    if label(old, keys.QUEUE_NAME) is not None:
        yield from admission_gates.changes(new, old)
    if has_default_queue and changed(keys.QUEUE_NAME) and not label(new, keys.QUEUE_NAME):
        yield at_label(keys.QUEUE_NAME, "cannot be removed in a namespace that has a LocalQueue named default")
    if label(old, keys.PRIORITY_CLASS) and not label(new, keys.PRIORITY_CLASS):
        yield at_label(keys.PRIORITY_CLASS, "cannot be removed")
    if label(new, keys.PRIORITY_CLASS) and not label(old, keys.PRIORITY_CLASS) and not suspended:
        yield at_label(keys.PRIORITY_CLASS, f"can be added only {while_it_waits}")
    if changed(keys.MAX_EXECUTION_TIME) and not (suspended and was_suspended):
        yield at_label(keys.MAX_EXECUTION_TIME, fixed)


def warnings(kind: JobKind, new: Json, old: Json | None) -> list[str]:
    known = set(_unused(kind, old)) if old else set()
    return [warning for warning in _unused(kind, new) if warning not in known]


def unused_keys(kind: JobKind, job: Json) -> Iterator[str]:
    yield from key_warnings(kind, job)
    yield from unused.events_without_a_receiver(job)
    if label(job, _PRIORITY_BOOST) or annotation(job, _PRIORITY_BOOST):
        yield unused.warning(_PRIORITY_BOOST, "edit the Workload's spec.priority instead")
    if elastic.is_asked_for(job):
        if why := elastic.why_not(kind, job):
            yield unused.warning(keys.ELASTIC_JOB, why)
    elif (label(job, keys.ELASTIC_JOB) or annotation(job, keys.ELASTIC_JOB) or "false") != "false":
        yield unused.warning(keys.ELASTIC_JOB, 'it must be an annotation, with the value "true"')


def _unused(kind: JobKind, job: Json) -> Iterator[str]:
    yield from unused_keys(kind, job)
    for setting in annotations.ON_JOBS:
        if annotation(job, setting.key) and kind.manager_of(job) != keys.MULTIKUEUE and not label(job, keys.ORIGIN):
            yield unused.warning(setting.key, "the job's queue has no workers")
    try:
        kind.roles(job)
    except MissingRuntimeError as error:
        yield f"{error}; the job waits until it does"
    except InvalidObjectError:
        pass  # `problems` reports that.
