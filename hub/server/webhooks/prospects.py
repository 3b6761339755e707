"""What lies ahead of a job in its queue: a priority class that is refused, and whatever would keep it waiting."""

from collections.abc import Iterator
from contextlib import suppress

import structlog

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES, Key, Resource
from hub.api.validation.fields import Problem, Problems, subdomain
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import ClusterError
from hub.jobs.admission.defaults import DEFAULT_QUEUE
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.manifest import label
from hub.kube.client import Cluster
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import Demand
from hub.scheduling.config.demand import demand_of
from hub.scheduling.config.priority_limits import allowed_classes, named_classes, objection_to
from hub.scheduling.config.routing import route
from hub.scheduling.config.time_limits import under_limits_of
from hub.scheduling.quota.never_fits import never_fits

log = structlog.get_logger()

_CLASSES = {each.kind: each for each in (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES)}
_STAND_IN = {"name": "", "uid": "", "resourceVersion": "0", "creationTimestamp": "2000-01-01T00:00:00Z"}
# The first two are told elsewhere. The others may be a watch's lag, or depend on what the webhook has yet to do.
_NOT_TOLD = (Reason.NO_QUEUE, Reason.LOCAL_QUEUE_NOT_FOUND, Reason.CLUSTER_QUEUE_NOT_FOUND, Reason.NO_JOB)


def priority_problems(cache: ConfigCache, kind: JobKind, namespace: str, new: Json, old: Json | None) -> Problems:
    """A job may keep a class that it had in the same queue, or its owner could no longer hold or mend it."""
    entrance = Key(namespace, label(new, keys.QUEUE_NAME) or DEFAULT_QUEUE)
    if allowed_classes(cache.policy, entrance) is None:
        return
    named = named_classes(kind, new, cache.priorities)
    if old and label(old, keys.QUEUE_NAME) == entrance.name:
        named -= named_classes(kind, old, cache.priorities)
    for each in sorted(named, key=lambda each: (each.kind, each.name)):
        if objection := objection_to(cache.policy, entrance, [each.name]):
            is_label = each.kind == WORKLOAD_PRIORITY_CLASSES.kind
            yield Problem(f"metadata.labels[{keys.PRIORITY_CLASS}]" if is_label else "priorityClassName", objection)


def hindrances(cache: ConfigCache, namespace: str, demand: Demand, job: Job) -> Iterator[str]:
    """From the caches alone, and nothing that other jobs could change by ending."""
    entrance = Key(namespace, demand.local_queue or DEFAULT_QUEUE)
    managed_job = job if job.managed_by else None
    obstacle = route(cache.policy, entrance, cache.namespace_labels(namespace), managed_job).obstacle
    if obstacle and obstacle.reason not in _NOT_TOLD:
        yield _waits(obstacle.message)
    if (queue := cache.policy.behind(entrance)) is None:
        return
    if too_long := under_limits_of(queue, demand)[1]:
        yield _waits(too_long.message)
    if misfit := never_fits(cache.policy, cache.forest, queue.name, demand.pod_sets):
        yield _waits(misfit)
    wanted = annotations.CLUSTERS.of(job.meta.annotations)
    if wanted and queue.multikueue and queue.workers and set(wanted).isdisjoint(queue.workers):
        yield _waits(f"{annotations.CLUSTERS.key} names none of its queue's workers, such as {queue.workers[0]}")


class Prospects:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self._manager = manager
        self._config_cache = config_cache

    async def warnings(self, kind: JobKind, namespace: str, new: Json, old: Json | None) -> list[str]:
        """For a valid job that is new, or is given another queue or priority class."""
        is_as_before = old and all(label(new, k) == label(old, k) for k in (keys.QUEUE_NAME, keys.PRIORITY_CLASS))
        if is_as_before or label(new, keys.ORIGIN):
            return []
        try:
            return await self._warnings(kind, namespace, new)
        except Exception as error:
            # That is no reason to refuse the job. The leader will meet the same error, and set the job aside.
            log.warning("cannot tell what lies ahead of a job", namespace=namespace, error=repr(error))
            return []

    async def _warnings(self, kind: JobKind, namespace: str, new: Json) -> list[str]:
        cache = self._config_cache
        job = Job.of(kind, new | {"metadata": new["metadata"] | _STAND_IN | {"namespace": namespace}})
        if job.prebuilt_key:
            return []
        demand, problem = demand_of(job, None, cache.priorities, cache.request_rules(namespace))
        found = list(hindrances(cache, namespace, demand, job))
        if problem and problem.reason is Reason.PRIORITY_CLASS_NOT_FOUND:
            for each in named_classes(kind, new, cache.priorities) - cache.priorities.values.keys():
                if await self._is_missing(_CLASSES[each.kind], each.name):
                    found.append(_waits(f"{each.kind} {each.name[:253]} doesn't exist"))
        entrance = cache.policy.local_queues.get(Key(namespace, demand.local_queue))
        name = entrance.cluster_queue if entrance else None
        if name and name not in cache.policy.cluster_queues and await self._is_missing(CLUSTER_QUEUES, name):
            found.append(_waits(f"ClusterQueue {name} doesn't exist"))
        return found

    async def _is_missing(self, resource: Resource, name: str) -> bool:
        """One `kubectl apply` can bring a class or a queue and its first job, faster than the watch reports it.

        The hub may list all of these kinds, but not get each. If the manager does not say, the cache is believed.
        """
        if not any(subdomain(name, "")):
            with suppress(ClusterError):
                return not await self._manager.listed(resource, "", {"fieldSelector": f"metadata.name={name}"})
        return True


def _waits(why: str) -> str:
    return f"the job will wait: {why}"
