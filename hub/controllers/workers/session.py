"""One unbroken connection to a worker: its client, and caches that were listed through that client.

A watch that was only cut or throttled resumes by itself. When one cannot, or the worker's APIs or the hub's
rights there change, the session is closed, and the next one lists afresh.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import cycle
from typing import Any

from hub import clock
from hub.api import keys, quantity
from hub.api.model import Json
from hub.api.resources import (
    CLUSTER_QUEUES,
    KUBE_SYSTEM,
    LOCAL_QUEUES,
    NAMESPACES,
    NODES,
    PODS,
    RESOURCE_CLAIMS,
    WORKLOADS,
    Key,
    Resource,
)
from hub.api.text import one_line
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.workers.access import Access
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.controllers.workers.caches.pod_tracker import AttemptKey, PodTracker, key_of
from hub.controllers.workers.caches.remote_jobs import RemoteJobs
from hub.errors import ClusterError, ForbiddenError
from hub.jobs.job import Job
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.discovery import Presence, is_listable
from hub.kube.informer import Informer
from hub.kube.optional import BUSY_SECONDS
from hub.kube.patches import patched, without_finalizer
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.objects.slices import Slices
from hub.lifecycle.transitions import kueue_adoption
from hub.lifecycle.transitions.pods import stopping_pods
from hub.lifecycle.workers.connection import WorkerKind
from hub.scheduling.nodes.free_capacity import Gating
from hub.scheduling.placement.worker_queues import QueueView, RemoteQueue, WorkerQueues

_PROBE_SECONDS = 10
_PROBES_BETWEEN_REVIEWS = 2
_PAUSE_AFTER_DOUBT_SECONDS = 1
_PROOF_SECONDS = 1

Adopts = Callable[[str, kueue_adoption.Leftover], str | None]
"""Gives the attempt as of which to read what Kueue has left on that worker, if any."""


class WorkerSession:
    access: Access
    workloads: Informer[RemoteWorkload]
    nodes: WorkerNodes

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        origin: str,
        kinds: JobKinds,
        device_quotas: Mapping[str, str],
        dirty_set: DirtySet,
        adopts: Adopts,
    ) -> None:
        self._adopts = adopts
        self.kinds = kinds
        self._device_quotas = device_quotas
        self.name = name
        self.cluster = cluster
        self.accepting = False
        """True once what earlier sessions left behind has been cleared away."""
        self.starting: set[str] = set()
        """Attempts whose job is being created in a form that starts it."""
        self.identity: str | None = None
        self.on_remote_workload: Callable[[Key], None] = lambda workload: None
        """Hears of each workload whose copy has come, changed or gone."""
        self._dirty_set = dirty_set
        self._origin = origin
        self._forced_kind: WorkerKind | None = None
        self._doubted = asyncio.Event()
        self._watched: list[Informer[Any]] = []
        self._unreadable: dict[Resource, str] = {}
        self._deleted: set[str] = set()
        """UIDs of Workloads that were deleted, until the watch says so too."""
        self._sees_pods = False
        self.pods = PodTracker(cluster, dirty_set)
        self._ours = f"{keys.ORIGIN}={origin}"
        self.jobs = RemoteJobs(cluster, origin, kinds, dirty_set, self._read_job, self._job_changed)

    @property
    def kind(self) -> WorkerKind:
        return self.access.kind

    @property
    def queued(self) -> bool:
        return self.kind is WorkerKind.QUEUED

    @property
    def heard_at(self) -> float | None:
        """When its stalest watch last gave a sign of life, on the monotonic clock."""
        return min((informer.heard_at for informer in self._watched), default=None)

    async def open(self, forced_kind: WorkerKind | None) -> None:
        cluster, self._forced_kind = self.cluster, forced_kind
        self.access = access = await self._read_access()
        if access.may("get", NAMESPACES, KUBE_SYSTEM.name) and (
            kube_system := await cluster.get(NAMESPACES, KUBE_SYSTEM)
        ):
            self.identity = one_line(kube_system["metadata"]["uid"])
        resource = access.workloads or WORKLOADS
        self.workloads = Informer(
            cluster,
            resource,
            self._read_remote_workload,
            self._remote_workload_changed,
            index=lambda remote_workload: [remote_workload.original_key],
            labels=self._ours,
        )
        self.nodes = WorkerNodes(
            cluster,
            self._dirty_set,
            self.has_job_of,
            self._device_quotas,
            self._claim_changed,
            counts_room=self.sees_room,
        )
        self.nodes.gating = Gating.WHERE_POSSIBLE if access.may("patch", PODS) else Gating.NEVER
        queues, entrances = (replace(kind, version=resource.version) for kind in (CLUSTER_QUEUES, LOCAL_QUEUES))
        self._queues = Informer(cluster, queues, RemoteQueue.of, self._changed)
        self._entrances = Informer(cluster, entrances, _cluster_queue_behind, self._changed)
        self._watched = [jobs for jobs in self.jobs.informers.values() if not access.lacks(jobs.resource)]
        if self.kinds.pod_frameworks and not self.lacks(POD):
            self._watched.append(self.jobs.pods.informer)
        if self.queued or (access.workloads and access.sees(WORKLOADS)):
            self._watched.append(self.workloads)
        self._sees_pods = access.sees(PODS)
        if self._sees_pods:
            self._watched.append(self.pods.informer)
        if self.sees_room:
            self._watched += [self.nodes.pods, self.nodes.nodes]
        if self.queued and access.sees(CLUSTER_QUEUES, LOCAL_QUEUES):
            self._watched += [each for each in (self._queues, self._entrances) if await cluster.serves(each.resource)]
        devices = [each for each in self._device_informers() if access.sees(each.resource)]
        self._watched += devices
        for informer in list(self._watched):
            is_optional = informer.resource in access.job_kinds or informer in devices
            await (self._open_optional(informer) if is_optional else informer.open())

    async def _read_access(self, earlier: Access | None = None) -> Access:
        maps_devices = bool(self._device_quotas)
        return await Access.of(self.cluster, self._forced_kind, self.kinds, earlier, maps_devices=maps_devices)

    def _device_informers(self) -> list[Informer[Any]]:
        """Classes are first, so that each slice is matched against them as it comes."""
        if not self.access.has_devices:
            return []
        devices = self.nodes.devices
        return [devices.classes, devices.slices, devices.claims] if self.sees_room else [devices.claims]

    async def _open_optional(self, informer: Informer[Any]) -> None:
        """One kind's trouble must not cost the worker's other jobs their connection."""
        try:
            await informer.open(BUSY_SECONDS)
        except ClusterError as error:
            if not error.status:
                raise
            informer.clear()
            self._watched.remove(informer)
            resource = informer.resource
            self._unreadable[resource] = f"its {resource.plural} cannot be read: {one_line(str(error))}"

    async def follow(self) -> None:
        """Raises when a watch breaks, or the worker stops answering or changes."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._check_on_worker())
            for informer in self._watched:
                tasks.create_task(informer.follow())

    async def prove(self) -> None:
        """Raises unless the watches stay open for a moment. Each continues afterwards from where it was."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.follow(), _PROOF_SECONDS)

    def blind_to(self, job_kind: str | None) -> str | None:
        """Why a job of that kind that is not in the cache may be there all the same."""
        if (kind := self.kinds.get(job_kind)) is None:
            return job_kind and f"{job_kind} is not in the hub's configuration"
        return None if self.access.job_kinds.get(kind.resource) is Presence.ABSENT else self.lacks(kind)

    def lacks(self, kind: JobKind) -> str | None:
        if kind is POD and not self.access.sees(PODS):
            return "the hub may not list and watch pods there"
        return self.access.lacks(kind.resource) or self._unreadable.get(kind.resource)

    def lacks_devices(self) -> str | None:
        """Why no job that claims devices can go there."""
        if not self.access.has_devices:
            return f"it does not serve {RESOURCE_CLAIMS.api_version}"
        needed = [informer.resource for informer in self._device_informers() if self.sees_room]
        if hidden := [resource.plural for resource in needed if not self.access.sees(resource)]:
            return f"the hub may not list and watch {', '.join(hidden)} there"
        return next(filter(None, map(self._unreadable.get, needed)), None)

    async def look_for(self, kind: JobKind) -> None:
        """If the kind has come since the session began, the next one will have it."""
        is_served = self.access.job_kinds.get(kind.resource, Presence.SERVED) is Presence.SERVED
        with suppress(ClusterError):
            if not is_served and await self.cluster.serves(kind.resource):
                self._doubted.set()

    def doubt(self, error: ClusterError) -> None:
        """A refusal may mean that the hub's role has shrunk."""
        if isinstance(error, ForbiddenError):
            self._doubted.set()

    def is_ours(self, manifest: Json) -> bool:
        return bool(manifest["metadata"].get("labels", {}).get(keys.ORIGIN) == self._origin)

    def job_of(self, workload: Workload) -> Job | None:
        job = self.jobs.occupant(workload)
        return job if job and workload.attempt and job.attempt == workload.attempt.id else None

    def slices_of(self, workload: Workload) -> Slices:
        attempt = workload.attempt
        own = [each for each in self.workloads.lookup(workload.key) if attempt and each.attempt == attempt.id]
        return Slices.of(own, self.job_of(workload)) if own else Slices()

    def _any_copy_of(self, key: Key) -> RemoteWorkload | None:
        return self.workloads.get(key) or next(iter(self.workloads.lookup(key)), None)

    def has_job_of(self, attempt: str | None) -> bool:
        return bool(self.jobs.of(attempt))

    def may_run(self, attempt: str | None) -> bool:
        """It has a job here that is more than a leftover."""
        now = clock.now()
        return any(not self.is_leftover(job, now) for job in self.jobs.of(attempt))

    def is_leftover(self, job: Job, now: datetime) -> bool:
        return job.meta.deleting and stopping_pods.is_leftover(job, self._report(key_of(job)), now)

    def name_blocker(self, workload: Workload) -> str | None:
        """A leftover that has the name of the workload's job. The workload is looked at again when it has gone."""
        job = self.jobs.occupant(workload)
        if job is None or not self.is_leftover(job, clock.now()):
            return None
        self.jobs.wake_when_gone(job, workload.key)
        return (
            f"an earlier job of that name is kept there by {stopping_pods.what_keeps(job, self._report(key_of(job)))}"
        )

    def pod_report(self, workload: Workload) -> PodReport | None:
        return self._report(AttemptKey(workload.key.namespace, workload.attempt.id)) if workload.attempt else None

    def _report(self, key: AttemptKey) -> PodReport | None:
        report = self.pods.report(key) if self._sees_pods else None
        if report and self.access.has_devices:
            return replace(report, live=tuple(map(self._with_devices, report.live)))
        return report

    def _with_devices(self, pod: AttemptPod) -> AttemptPod:
        """Those that it really got, since its template may have been replaced after the hub compared it."""
        claimed = self.nodes.ledger.claimed_by(pod.meta.uid, pod.meta.key)
        return replace(pod, requests=quantity.plus(pod.requests, claimed)) if claimed else pod

    def _claim_changed(self, owner: Key) -> None:
        if pod := self.pods.informer.get(owner):
            self._dirty_set.attempt_changed(pod.attempt)

    def pods_that_can_run(self, workload: Workload, report: PodReport | None) -> int:
        """By both watches. Were its quota free before its room, a preemptor would look for more victims."""
        in_room = [p for p in self.nodes.pods_of(workload) if p.node and p.namespace == workload.key.namespace]
        return max(len(in_room), len(report.live) if report and workload.live_attempt else 0)

    def can_release(self, workload: Workload) -> bool:
        kind = self.kinds.get(workload.job_kind)
        return kind is not None and self.access.may("patch", kind.resource)

    async def delete(self, job: Job) -> None:
        await self.jobs.delete(job, sees_pods=self._sees_pods)

    async def delete_remote_workload(self, remote_workload: RemoteWorkload) -> None:
        meta, resource = remote_workload.meta, self.workloads.resource
        if meta.uid in self._deleted:
            return
        if keys.IN_USE in meta.finalizers:
            await self.cluster.patch(resource, meta, without_finalizer(meta, keys.IN_USE))
        await self.cluster.delete(resource, meta)
        if (cached := self.workloads.get(meta.key)) and cached.meta.uid == meta.uid:
            self._deleted.add(meta.uid)

    @property
    def sees_room(self) -> bool:
        return not self.queued and self.access.sees(NODES, PODS)

    def queues(self, sent: Collection[Workload]) -> WorkerQueues:
        queues = self._queues if self.access.sees(CLUSTER_QUEUES, LOCAL_QUEUES) else None
        long_names = self.workloads.resource == WORKLOADS
        return WorkerQueues(QueueView(self._entrances.get, queues, self._any_copy_of, long_names), sent)

    def queues_behind(self, entrances: Iterable[Key]) -> list[RemoteQueue]:
        names = {self._entrances.get(key) for key in entrances}
        return [queue for queue in self._queues if queue.name in names and queue.active]

    async def _check_on_worker(self) -> None:
        """A frozen worker keeps its watches open and silent. A review shows that as well as a probe does."""
        for is_review_due in cycle([False] * _PROBES_BETWEEN_REVIEWS + [True]):
            with suppress(TimeoutError):
                async with asyncio.timeout(_PROBE_SECONDS):
                    await self._doubted.wait()
            if self._doubted.is_set():
                self._doubted.clear()
                await self._review(None)
                await asyncio.sleep(_PAUSE_AFTER_DOUBT_SECONDS)
            elif is_review_due:
                await self._review(self.access)
            else:
                with _unless_throttled():
                    await self.cluster.call("GET", "/version")

    async def _review(self, earlier: Access | None) -> None:
        with _unless_throttled():
            if await self._read_access(earlier) != self.access:
                raise ClusterError("the worker's APIs or the hub's rights there have changed")
        for resource in self._unreadable:
            if await is_listable(self.cluster, resource):
                raise ClusterError(f"the worker's {resource.plural} can be read again")

    def _read_job(self, kind: JobKind, manifest: Json) -> Job:
        return Job.of(kind, self._as_stamped(manifest, is_job=True))

    def _read_remote_workload(self, manifest: Json) -> RemoteWorkload:
        return RemoteWorkload.of(self._as_stamped(manifest, is_job=False))

    def _as_stamped(self, manifest: Json, *, is_job: bool) -> Json:
        leftover = kueue_adoption.Leftover.of(manifest, self.kinds, is_job=is_job)
        if leftover is None or (attempt := self._adopts(self.name, leftover)) is None:
            return manifest
        stamped = patched(manifest, kueue_adoption.remote_stamp(attempt, is_job=is_job))
        return patched(stamped, {"metadata": {"annotations": {kueue_adoption.UNSTAMPED: ""}}})

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and new.meta.deleting and not (old and old.meta.finalizers == new.meta.finalizers and old.meta.deleting):
            self.pods.stir(key_of(new))
        for job in filter(None, (old, new)):
            if job.attempt:
                self._dirty_set.attempt_changed(job.attempt)
        if old and not new and self.queued and (key := old.original_key):
            self._dirty_set.workload_changed(key)

    def _remote_workload_changed(self, old: RemoteWorkload | None, new: RemoteWorkload | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.discard(old.meta.uid)
        for remote_workload in filter(None, (old, new)):
            self.on_remote_workload(remote_workload.original_key)
            self._dirty_set.workload_changed(remote_workload.original_key)

    def _changed(self, old: object, new: object) -> None:
        if old != new:
            self._dirty_set.capacity_changed()


@contextmanager
def _unless_throttled() -> Iterator[None]:
    """A new session would only add to the load of a worker that answers 429."""
    try:
        yield
    except ClusterError as error:
        if not error.is_throttling:
            raise


def _cluster_queue_behind(local_queue: Json) -> str:
    spec = local_queue.get("spec") or {}
    return spec.get("clusterQueue", "") if spec.get("stopPolicy", "None") == "None" else ""
