"""The hub's jobs on one worker, of every kind, as its watches show them."""

from collections.abc import Callable, Iterator
from functools import partial

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.workers.caches.pod_tracker import AttemptKey, key_of
from hub.controllers.workers.caches.remote_pods import RemotePods
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.pods import stopping_pods

_DELETING = ("deleting",)
"""An index of jobs. It is no string, so that no attempt label can equal it."""


class RemoteJobs:
    def __init__(
        self,
        cluster: Cluster,
        origin: str,
        kinds: JobKinds,
        dirty_set: DirtySet,
        read: Callable[[JobKind, Json], Job],
        on_change: Callable[[Job | None, Job | None], None],
    ) -> None:
        self._cluster = cluster
        self._kinds = kinds
        self._dirty_set = dirty_set
        self._on_change = on_change
        self._deleted: set[str] = set()
        """UIDs of jobs that were deleted, until the watch says so too."""
        self._waiting: dict[str, set[Key]] = {}
        """By a job's UID: the workloads that need its name."""
        self.informers = {
            kind.name: Informer(
                cluster,
                kind.resource,
                partial(read, kind),
                self._job_changed,
                index=lambda job: [job.attempt, _DELETING] if job.meta.deleting else [job.attempt],
                labels=f"{keys.ORIGIN}={origin}",
            )
            for kind in kinds
            if kind is not POD
        }
        self.pods = RemotePods(cluster, origin, self._pods_changed)

    def __iter__(self) -> Iterator[Job]:
        """An operator may pass a job's labels on to jobs that it makes for it. Those are the operator's."""
        own = (job for jobs in self.informers.values() for job in jobs if not self._kinds.of(job.meta.controller))
        return iter([*own, *self.pods])

    def of(self, attempt: str | None) -> list[Job]:
        return [*(job for jobs in self.informers.values() for job in jobs.lookup(attempt)), *self.pods.of(attempt)]

    def deleting(self) -> list[Job]:
        return [*(job for jobs in self.informers.values() for job in jobs.lookup(_DELETING)), *self.pods.deleting()]

    def still_has(self, job: Job) -> bool:
        if job.kind is POD:
            return self.pods.has(key_of(job))
        cached = self.informers[job.kind.name].get(job.meta.key)
        return cached is not None and cached.meta.uid == job.meta.uid

    def occupant(self, workload: Workload) -> Job | None:
        """The job of our origin that has this workload's job's name, whichever attempt it is for."""
        assert workload.job_kind and workload.job_name
        if workload.job_kind == POD.name:
            return self.pods.occupant(workload)
        jobs = self.informers.get(workload.job_kind)
        return jobs.get(Key(workload.key.namespace, workload.job_name)) if jobs else None

    def wrote(self, kind: JobKind, manifest: Json) -> Job | None:
        return self.informers[kind.name].wrote(manifest)

    def wake_when_gone(self, job: Job, workload: Key) -> None:
        self._waiting.setdefault(job.meta.uid, set()).add(workload)

    async def delete(self, job: Job, *, sees_pods: bool) -> None:
        """An unfinished job goes in the foreground, so that it is seen to be gone only after its pods.

        Not if its operator would start it anew meanwhile. Then its children and pods are watched until they are gone.
        A job that a finalizer keeps would keep its pods running too, unless it is deleted in the foreground.
        """
        if isinstance(job, PodJob):
            await self.pods.delete(job.members)
            return
        is_under_way = job.meta.deleting and (job.result or stopping_pods.FOREGROUND in job.meta.finalizers)
        if is_under_way or job.meta.uid in self._deleted:
            return
        at_once = job.result or (job.kind.remakes_children and sees_pods and not job.meta.finalizers)
        await self._cluster.delete(job.kind.resource, job.meta, "Background" if at_once else "Foreground")
        if self.still_has(job):
            self._deleted.add(job.meta.uid)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.discard(old.meta.uid)
            for waiting in self._waiting.pop(old.meta.uid, ()):
                self._dirty_set.workload_changed(waiting)
        self._on_change(old, new)

    def _pods_changed(self, key: AttemptKey, workload: Key) -> None:
        self._dirty_set.attempt_changed(key.attempt)
        if not self.pods.has(key):
            for waiting in (workload, *self._waiting.pop(key.attempt, ())):
                self._dirty_set.workload_changed(waiting)
