"""Checks a submitted manifest without asking the manager, and finds out which jobs it is like."""

import base64
import hashlib
from collections.abc import Iterable
from functools import lru_cache

import orjson

from hub.api import keys
from hub.api.extensions.annotations import Hold
from hub.api.model import Json
from hub.api.validation import fields
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import InvalidObjectError
from hub.jobs.admission import validation
from hub.jobs.admission.defaults import DEFAULT_QUEUE
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.dependencies import Dependencies
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import why_not_queued
from hub.jobs.resubmission import saved
from hub.lifecycle.model.backlog import GroupKey
from hub.scheduling.config.demand import demand_of
from hub.server.backlog.outlines import outline_of
from hub.server.webhooks.prospects import hindrances, priority_problems

_KEPT = ("name", "namespace", "labels", "annotations", "finalizers")
_LARGEST = 2**20
_LONGEST_NAME = 63
# Each shape of a sweep may have one of its own.
_MOST_WARNINGS = 20
_STAND_IN = {"uid": "", "resourceVersion": "0", "creationTimestamp": "2000-01-01T00:00:00Z"}


class Screening:
    """For one part of a submission."""

    def __init__(self, config_cache: ConfigCache) -> None:
        self.warnings: dict[str, None] = {}
        self._config_cache = config_cache
        self._known: dict[bytes, GroupKey] = {}

    def kind_of(self, manifest: Json) -> JobKind:
        version, name = str(manifest.get("apiVersion")), str(manifest.get("kind"))
        kinds = self._config_cache.kinds
        if any((each.api_version, each.kind) == (version, name) for each in kinds.pod_frameworks):
            raise InvalidObjectError(f"the backlog holds only jobs, so create a {name} with kubectl")
        kind = kinds.find(version.rpartition("/")[0], name)
        if kind is None or kind is POD or kind.resource.api_version != version:
            raise InvalidObjectError(why_not_queued(version[:100], name[:100]))
        return kind

    def entry(self, kind: JobKind, manifest: Json, seed: str) -> tuple[str, GroupKey, str]:
        """Its name, its group, and the text to store. The `seed` makes a generated name, the same each time."""
        try:
            manifest = _as_new(manifest, seed)
            metadata = manifest["metadata"]
            if "annotations" in metadata and saved.is_a_hubs_copy(manifest):
                saved.drop_marks_of_a_copy(kind, manifest)
                self.warnings[saved.FROM_A_WORKER] = None
            _refuse(fields.subdomain(metadata["name"], "metadata.name"))
            for label in metadata.get("labels", {}).items():
                _check_label(*label)
            if "annotations" in metadata:
                _refuse(fields.annotations(metadata["annotations"], "metadata.annotations"))
            encoded = orjson.dumps(manifest)
            if len(encoded) > _LARGEST:
                raise InvalidObjectError("it is larger than 1 MiB")
            outline = outline_of(manifest)
            if outline not in self._known:
                self._known[outline] = self._group_key(kind, manifest)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            raise InvalidObjectError(f"it is not a valid {kind.resource.kind}") from None
        return metadata["name"], self._known[outline], encoded.decode()

    def _group_key(self, kind: JobKind, manifest: Json) -> GroupKey:
        config_cache, metadata = self._config_cache, manifest["metadata"]
        _refuse(validation.problems(kind, manifest, None, has_default_queue=False))
        _refuse(_of_a_batch_job(manifest) if kind is BATCH_JOB else ())
        job, namespace = Job.of(kind, manifest | {"metadata": metadata | _STAND_IN}), metadata["namespace"]
        if job.prebuilt_key or job.is_exempt:
            raise InvalidObjectError("it would not wait for quota of its own, so create it with kubectl")
        if not config_cache.manages(namespace):
            raise InvalidObjectError(f"the hub does not manage namespace {namespace}")
        demand, problem = demand_of(job, None, config_cache.priorities, config_cache.request_rules(namespace))
        if problem:
            raise InvalidObjectError(problem.message)
        named = demand.priority_class
        needs = (demand.pod_sets, ClusterAffinity.of(job.meta.annotations))
        shape = hashlib.sha256(repr(needs).encode()).hexdigest()[:16]
        adjustable = named.name if named and named.kind == "WorkloadPriorityClass" else None
        queue = demand.local_queue or DEFAULT_QUEUE
        dependencies, on_hold = Dependencies.of(job.meta.annotations).text, job.hold is not Hold.NONE
        group_key = GroupKey(namespace, kind.name, queue, adjustable, demand.priority, shape, dependencies, on_hold)
        if not config_cache.local_queues.get(group_key.entrance):
            fix = "" if demand.local_queue else f"; set the label {keys.QUEUE_NAME}"
            raise InvalidObjectError(f"LocalQueue {queue} doesn't exist in namespace {namespace}{fix}")
        _refuse(priority_problems(config_cache, kind, namespace, manifest, None))
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings |= dict.fromkeys(validation.unused_keys(kind, manifest))
            self.warnings |= dict.fromkeys(hindrances(config_cache, namespace, demand, job))
        return group_key


def _refuse(problems: Iterable[fields.Problem]) -> None:
    for problem in problems:
        raise InvalidObjectError(str(problem))


@lru_cache(maxsize=256)
def _check_key(key: str) -> None:
    _refuse(fields.qualified_name(key, "metadata.labels"))


@lru_cache(maxsize=256)
def _check_label(key: str, value: object) -> None:
    _check_key(key)
    _refuse(fields.label_value(value, f"metadata.labels[{key}]"))


def _as_new(manifest: Json, seed: str) -> Json:
    """Without what a cluster adds, so that a job which was saved with kubectl can be submitted."""
    given = manifest["metadata"]
    if given.get("ownerReferences"):
        raise InvalidObjectError("metadata.ownerReferences: a job in the backlog cannot have an owner")
    metadata = {field: given[field] for field in _KEPT if given.get(field)}
    if "name" not in metadata:
        if not given.get("generateName"):
            raise InvalidObjectError("metadata.name: is missing")
        suffix = base64.b32encode(hashlib.sha256(seed.encode()).digest())[:10].decode().lower()
        metadata["name"] = given["generateName"][: _LONGEST_NAME - len(suffix)] + suffix
    return {field: value for field, value in manifest.items() if field != "status"} | {"metadata": metadata}


def _of_a_batch_job(manifest: Json) -> fields.Problems:
    """The API server's own rules that people break most, and that its schema does not show."""
    pod, at = manifest["spec"]["template"]["spec"], "spec.template.spec"
    if len(manifest["metadata"]["name"]) > _LONGEST_NAME:
        yield fields.Problem("metadata.name", f"must have at most {_LONGEST_NAME} characters")
    if pod.get("restartPolicy") not in ("Never", "OnFailure"):
        yield fields.Problem(f"{at}.restartPolicy", "must be Never or OnFailure")
    for container, path in (*fields.each(pod, "initContainers", at), *fields.each(pod, "containers", at)):
        yield from (
            fields.Problem(f"{path}.{name}", "is missing") for name in ("name", "image") if not container.get(name)
        )
