"""The manager's jobs and Workloads, found by the workload's key.

A cache that is older than the database would lack jobs that the previous leader has recorded, and
they would look deleted. So a term begins with a new list, or with a cache that has seen all that
that leader had. Jobs are not selected by their queue label: one that lost it would look deleted too.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import structlog

from hub.api import keys
from hub.api.resources import WORKLOADS, Key
from hub.errors import RewoundError
from hub.jobs.job import Job
from hub.jobs.registry import JOB_KINDS, kind_of
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.lookups import by_check
from hub.lifecycle.records import Workload
from hub.lifecycle.workload_object import WorkloadObject

log = structlog.get_logger()


class Submissions:
    def __init__(self, manager: Cluster) -> None:
        self.opened = asyncio.Event()
        self._on_change: Callable[[Key], None] = lambda key: None
        self.objects = Informer(
            manager, WORKLOADS, WorkloadObject.of, self._object_changed, index=by_check, may_rewind=False
        )
        self._on_object: Callable[[Key], None] = lambda key: None
        self.jobs = {
            name: Informer(
                manager,
                kind.resource,
                partial(Job.of, kind),
                self._job_changed,
                index=lambda job: [job.workload_key],
                may_rewind=False,
            )
            for name, kind in JOB_KINDS.items()
        }
        self._informers: list[Informer[Any]] = [self.objects, *self.jobs.values()]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                await informer.open()
                tasks.create_task(informer.follow_forever())
            log.info("listed the manager's jobs and Workloads")
            self.opened.set()

    def report_to(self, on_change: Callable[[Key], None], on_object: Callable[[Key], None]) -> None:
        """All that is there now, and then each change. `on_object` hears only of Workloads."""
        self._on_change, self._on_object = on_change, on_object
        for seen in self.objects:
            self._object_changed(None, seen)
        for job in (job for jobs in self.jobs.values() for job in jobs):
            self._job_changed(None, job)

    def versions(self) -> dict[str, int]:
        return {informer.resource.kind: informer.newest for informer in self._informers}

    def has_seen(self, versions: Mapping[str, int]) -> bool:
        return all(informer.has_seen(versions.get(informer.resource.kind, 0)) for informer in self._informers)

    def job(self, key: Key) -> Job | None:
        """Several may name one prebuilt Workload. Its owner comes first, and then the oldest."""
        jobs = self._jobs(key)
        if len(jobs) > 1:
            owner = seen.job_uid if (seen := self.objects.get(key)) else None
            jobs.sort(key=lambda job: (job.meta.uid != owner, job.meta.deleting, job.meta.created_at))
        return jobs[0] if jobs else None

    def _jobs(self, key: Key) -> list[Job]:
        return [job for informer in self.jobs.values() for job in informer.lookup(key)]

    def is_child(self, job: Job) -> bool:
        """Whether a queued job controls it."""
        owner, kind = job.meta.controller, kind_of(job.meta.controller)
        parent = self.jobs[kind.resource.kind].get(Key(job.meta.namespace, owner.name)) if owner and kind else None
        return bool(owner and parent and parent.meta.uid == owner.uid and keys.QUEUE_NAME in parent.meta.labels)

    def job_of(self, workload: Workload) -> Job | None:
        return next((job for job in self._jobs(workload.key) if job.meta.uid == workload.source_uid), None)

    def object_of(self, workload: Workload) -> WorkloadObject | None:
        seen = self.objects.get(workload.key)
        return seen if seen and seen.source_uid == workload.source_uid else None

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and new and old.meta.uid == new.meta.uid and old.result and not new.result:
            raise RewoundError(f"the finished job {new.meta.key} has gone back to an earlier state")
        for job in filter(None, (old, new)):
            self._on_change(job.workload_key)

    def _object_changed(self, old: WorkloadObject | None, new: WorkloadObject | None) -> None:
        for seen in filter(None, (old, new)):
            self._on_change(seen.meta.key)
            self._on_object(seen.meta.key)
