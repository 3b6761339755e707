"""The manager's jobs and Workloads, found by the workload's key.

A cache that is older than the database would lack jobs that the previous leader has recorded, and
they would look deleted. So a term begins with a new list, or with a cache that has seen all that
that leader had. Jobs are not selected by their queue label: one that lost it would look deleted too.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import structlog

from hub import clock
from hub.api import keys
from hub.api.model import Json
from hub.api.resources import WORKLOADS, Key, Resource
from hub.config import Config
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.job_index import JobIndex
from hub.controllers.state.queued_pods import QueuedPods
from hub.errors import ConflictError, RewoundError, StaleCacheError
from hub.jobs.ancestry import lets_children_run
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import MOST_ANCESTORS, JobKinds
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.kube.optional import OptionalInformers
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.provisioning.lookups import by_check

log = structlog.get_logger()

T = TypeVar("T", Job, WorkloadObject)


def _or_only_metadata(parse: Callable[[Json], T]) -> Callable[[Json], T]:
    """What cannot be read still needs a record, which tells its owner why it waits."""

    def read(manifest: Json) -> T:
        try:
            return parse(manifest)
        except Exception as error:
            return replace(parse({"metadata": manifest["metadata"]}), fault=f"{type(error).__name__}: {error}")

    return read


def _as_an_ancestor(job: Job) -> Hashable:
    """All that matters of it to its descendants."""
    return job.meta.uid, job.meta.controller, keys.QUEUE_NAME in job.meta.labels, lets_children_run(job)


def _start_afresh(resource: Resource) -> None:
    """Only the start of a term finds attempts that the database lacks."""
    raise StaleCacheError(f"it can now read the manager's {resource.plural}, so it lists afresh")


_STALE_SECONDS = 60


class ManagerJobs:
    def __init__(self, manager: Cluster, kinds: JobKinds) -> None:
        self.opened = asyncio.Event()
        self.kinds = kinds
        self.results_erased: set[str] = set()
        """UIDs of finished jobs whose result someone has taken off. They do not run again."""
        self._on_change: Callable[[Key], None] = lambda key: None
        self._on_object: Callable[[Key], None] = lambda key: None
        self._on_child: Callable[[Job], None] = lambda job: None
        parse = _or_only_metadata(partial(WorkloadObject.of, kinds=kinds))
        self.objects = Informer(manager, WORKLOADS, parse, self._object_changed, index=by_check, may_rewind=False)
        self._index = JobIndex()
        self.jobs = {
            kind.name: Informer(
                manager, kind.resource, _or_only_metadata(partial(Job.of, kind)), self._job_changed, may_rewind=False
            )
            for kind in kinds
            if kind is not POD
        }
        self._conflicts: dict[tuple[object, Key], float] = {}
        """Since when the writes for a workload have met one."""
        self.pods = QueuedPods(manager, self.objects.get, self._pods_changed)
        self._informers: dict[str, Informer[Any]] = {WORKLOADS.kind: self.objects, **self.jobs}
        self._informers |= {POD.name: self.pods.informer} if kinds.pod_frameworks else {}
        custom = [informer for informer in self.jobs.values() if informer.resource.is_custom]
        self._essential = [informer for informer in self._informers.values() if informer not in custom]
        self._optional = OptionalInformers(manager, custom, self._readability_changed, _start_afresh)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # Together, so that the API server encodes a page of one kind while the hub reads one of the other.
            async with asyncio.TaskGroup() as opening:
                for informer in self._essential:
                    opening.create_task(informer.open())
            for informer in self._essential:
                tasks.create_task(informer.follow_forever())
            await self._optional.open()
            tasks.create_task(self._optional.follow())
            log.info("listed the manager's jobs and Workloads")
            self.opened.set()

    def blind_to(self, job_kind: str | None) -> str | None:
        """Why a job of that kind that is not in the cache may exist all the same."""
        kind = self.kinds.get(job_kind)
        if kind is None:
            return job_kind and "it is not in the hub's configuration"
        return self._optional.unknown.get(kind.resource)

    def report_to(
        self, on_change: Callable[[Key], None], on_object: Callable[[Key], None], on_child: Callable[[Job], None]
    ) -> None:
        """All that is there now, and then each change.

        `on_object` hears only of Workloads, and `on_child` of jobs that belong to another job.
        """
        self._on_change, self._on_object, self._on_child = on_change, on_object, on_child
        for seen in self.objects:
            self._object_changed(None, seen)
        for job in (job for jobs in self.jobs.values() for job in jobs):
            self._report(None, job)
        for key in self.pods.workload_keys():
            self._on_change(key)

    @asynccontextmanager
    async def writing(self, writer: object, key: Key) -> AsyncIterator[None]:
        """Conflicts that go on and on mean that the cache has missed a change."""
        try:
            yield
        except ConflictError:
            if self._conflicts.setdefault((writer, key), clock.monotonic()) + _STALE_SECONDS < clock.monotonic():
                del self._conflicts[writer, key]
                await self.objects.reread(key)
                for job in self._jobs(key):
                    for part in job.objects:
                        await self._informers[job.kind.name].reread(part.key)
            raise
        self._conflicts.pop((writer, key), None)

    def all_jobs(self) -> list[Job]:
        pod_jobs = (job for key in self.pods.workload_keys() for job in self.pods.jobs(key))
        return [*(job for jobs in self.jobs.values() for job in jobs), *pod_jobs]

    def versions(self) -> dict[str, int]:
        return {name: informer.newest for name, informer in self._informers.items()}

    def has_seen(self, versions: Mapping[str, int]) -> bool:
        return all(informer.has_seen(versions.get(name, 0)) for name, informer in self._informers.items())

    def job(self, key: Key) -> Job | None:
        """Several may name one prebuilt Workload. Its owner comes first, and then the oldest."""
        jobs = self._jobs(key)
        if len(jobs) > 1:
            owner = seen.job_uid if (seen := self.objects.get(key)) else None
            jobs.sort(key=lambda job: (job.meta.uid != owner, job.meta.deleting, job.meta.created_at))
        return jobs[0] if jobs else None

    def _jobs(self, key: Key) -> list[Job]:
        return [*self._index.of_workload(key), *self.pods.jobs(key)]

    def is_queued(self, job: Job, config_cache: ConfigCache) -> bool:
        """Whether it is to have a workload of its own."""
        config = config_cache.config
        is_managed = job.asks_for_a_queue(config) and config_cache.manages(job.meta.namespace)
        return is_managed and not job.is_exempt and not self._is_child(job, config)

    def _is_child(self, job: Job, config: Config) -> bool:
        """Whether it descends from a queued job, or may: each kind has its own watch, so a child can come first."""
        for _ in range(MOST_ANCESTORS):
            if (kind := self.kinds.of(job.meta.controller)) is None:
                break
            if (parent := self._parent(job)) is None:
                # The webhook suspends a job whose parent it cannot find either.
                return kind is not job.kind and not (job.suspended and self.blind_to(kind.name))
            if parent.asks_for_a_queue(config):
                return True
            job = parent
        return False

    def queued_ancestors(self, job: Job, config: Config) -> list[Job]:
        """From its parent to the topmost one that asks for a queue, as far as the caches have them."""
        found: list[Job] = []
        while len(found) < MOST_ANCESTORS and (parent := self._parent(found[-1] if found else job)):
            found.append(parent)
        while found and not found[-1].asks_for_a_queue(config):
            found.pop()
        return found

    def _parent(self, job: Job) -> Job | None:
        owner, kind = job.meta.controller, self.kinds.of(job.meta.controller)
        parent = self.jobs[kind.name].get(Key(job.meta.namespace, owner.name)) if owner and kind else None
        return parent if owner and parent and parent.meta.uid == owner.uid else None

    def children(self, job: Job) -> list[Job]:
        return list(self._index.owned_by(job))

    def job_of(self, workload: Workload) -> Job | None:
        for job in self._jobs(workload.key):
            if job.meta.uid == workload.source_uid:
                return job
        return None

    def object_of(self, workload: Workload) -> WorkloadObject | None:
        seen = self.objects.get(workload.key)
        return seen if seen and seen.source_uid == workload.source_uid else None

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        self._index.replace(old, new)
        if old and (new is None or new.meta.uid != old.meta.uid):
            self.results_erased.discard(old.meta.uid)
        elif old and new and old.result and not new.result:
            self._result_erased(new)
        self._report(old, new)

    def _report(self, old: Job | None, new: Job | None) -> None:
        for job in filter(None, (old, new)):
            self._on_change(job.workload_key)
            if parent := self._parent(job):
                self._on_change(parent.workload_key)
        if new and self.kinds.of(new.meta.controller):
            self._on_child(new)
        parents = [new] if new and (old is None or _as_an_ancestor(old) != _as_an_ancestor(new)) else []
        for _ in range(MOST_ANCESTORS):
            if not parents:
                break
            parents = [child for job in parents for child in self.children(job)]
            for child in parents:
                self._on_change(child.workload_key)
                self._on_child(child)

    def _pods_changed(self, key: Key) -> None:
        self._on_change(key)

    def _result_erased(self, job: Job) -> None:
        """Kubernetes lets nobody do that to a Job. To other kinds a tenant can, which must not end the term."""
        if not (job.kind.resource.is_custom or job.fault):
            raise RewoundError(f"the finished job {job.meta.key} has gone back to an earlier state")
        if job.managed_by == keys.MULTIKUEUE or job.fault:
            self.results_erased.add(job.meta.uid)

    def _readability_changed(self, resource: Resource) -> None:
        for job in (job for jobs in self.jobs.values() if jobs.resource == resource for job in jobs):
            self._on_change(job.workload_key)

    def _object_changed(self, old: WorkloadObject | None, new: WorkloadObject | None) -> None:
        for seen in filter(None, (old, new)):
            self.pods.outdate(seen.meta.key)
            self._on_change(seen.meta.key)
            self._on_object(seen.meta.key)
