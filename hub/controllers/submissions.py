"""The manager's jobs and Workloads, found by the workload's key.

Each term lists them afresh. A cache that is older than the database would lack jobs that the
previous leader has recorded, and they would look deleted. For the same reason jobs are not selected
by their queue label: one that lost it would look deleted too.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from hub.api import keys
from hub.api.resources import WORKLOADS, Key
from hub.controllers.inbox import Inbox
from hub.errors import RewoundError
from hub.jobs.job import Job
from hub.jobs.registry import JOB_KINDS, kind_of
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.lookups import by_check
from hub.lifecycle.records import Workload
from hub.lifecycle.workload_object import WorkloadObject


class Submissions:
    def __init__(self, manager: Cluster, inbox: Inbox) -> None:
        self._inbox = inbox
        self.objects = Informer(
            manager, WORKLOADS, WorkloadObject.of, self._object_changed, index=by_check, may_rewind=False
        )
        self.on_object: Callable[[Key], None] = lambda key: None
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

    async def open(self) -> None:
        await self.objects.open()
        for informer in self.jobs.values():
            await informer.open()

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.objects.follow_forever())
            for informer in self.jobs.values():
                tasks.create_task(informer.follow_forever())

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
            self._inbox.workload_changed(job.workload_key)

    def _object_changed(self, old: WorkloadObject | None, new: WorkloadObject | None) -> None:
        for seen in filter(None, (old, new)):
            self._inbox.workload_changed(seen.meta.key)
            self.on_object(seen.meta.key)
