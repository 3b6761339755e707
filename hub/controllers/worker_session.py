"""One unbroken connection to a worker: its client, and caches that were listed through that client.

A session is never mended. When a watch breaks it is closed, and the next one lists afresh.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.resources import NODES, PODS, WORKLOADS, Key
from hub.controllers.inbox import Inbox
from hub.jobs.job import Job
from hub.jobs.pod_sets import PodSet
from hub.jobs.registry import JOB_KINDS
from hub.jobs.requests import pod_requests, rounded
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.connection import WorkerKind
from hub.lifecycle.records import State, Workload
from hub.scheduling.room import Node, Plan, Room, as_placed

_PROBE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Pod:
    node: str | None
    requests: tuple[tuple[str, int], ...]
    attempt: str | None
    meta: Meta | None
    """Kept only for the pods of an attempt."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        attempt = manifest["metadata"].get("labels", {}).get(keys.ATTEMPT)
        requests = (*rounded(pod_requests(manifest["spec"])), ("pods", UNIT))
        return cls(manifest["spec"].get("nodeName"), requests, attempt, Meta.of(manifest) if attempt else None)


class WorkerSession:
    def __init__(self, name: str, cluster: Cluster, origin: str, inbox: Inbox) -> None:
        self.name = name
        self.cluster = cluster
        self.kind = WorkerKind.PLAIN
        self.accepting = False
        """True once what earlier sessions left behind has been cleared away."""
        self._inbox = inbox
        self._used: dict[str, Counter[str]] = defaultdict(Counter)
        self._watched: list[Informer[Any]] = []
        self._deleted: set[str] = set()
        """UIDs of jobs that were deleted, until the watch says so too."""
        ours = f"{keys.ORIGIN}={origin}"
        self.jobs = {
            name: Informer(cluster, kind.resource, partial(Job.of, kind), self._job_changed, labels=ours)
            for name, kind in JOB_KINDS.items()
        }
        self.workloads = Informer(cluster, WORKLOADS, Meta.of, labels=ours)
        self._nodes = Informer(cluster, NODES, Node.of, self._node_changed)
        self._pods = Informer(
            cluster,
            PODS,
            Pod.of,
            self._pod_changed,
            index=lambda pod: pod.attempt,
            fields="status.phase!=Succeeded,status.phase!=Failed",
        )

    async def open(self, forced_kind: WorkerKind | None) -> None:
        has_workloads = await self.cluster.serves(WORKLOADS)
        has_queue = has_workloads or await self.cluster.serves(replace(WORKLOADS, version="v1beta1"))
        self.kind = forced_kind or (WorkerKind.QUEUED if has_queue else WorkerKind.PLAIN)
        self._watched = [*self.jobs.values()]
        if has_workloads:
            self._watched.append(self.workloads)
        if self.kind is WorkerKind.PLAIN:
            self._watched += [self._nodes, self._pods]
        for informer in self._watched:
            await informer.open()

    async def follow(self) -> None:
        """Raises when a watch breaks or the worker stops answering."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._probe())
            for informer in self._watched:
                tasks.create_task(informer.follow())

    def occupant(self, workload: Workload) -> Job | None:
        """The job of our origin that has this workload's job's name, whichever attempt it is for."""
        assert workload.job_kind and workload.job_name
        return self.jobs[workload.job_kind].get(Key(workload.key.namespace, workload.job_name))

    def job_of(self, workload: Workload) -> Job | None:
        job = self.occupant(workload)
        return job if job and workload.attempt and job.attempt == workload.attempt.id else None

    def pods_of(self, workload: Workload) -> list[Pod]:
        """The unfinished pods of the live attempt."""
        return self._pods.lookup(workload.live_attempt.id) if workload.live_attempt else []

    async def delete(self, job: Job) -> None:
        """An unfinished job goes in the foreground, so that it is seen to be gone only after its pods."""
        if job.meta.deleting or job.meta.uid in self._deleted:
            return
        await self.cluster.delete(job.kind.resource, job.meta, "Background" if job.result else "Foreground")
        if (cached := self.jobs[job.kind.resource.kind].get(job.meta.key)) and cached.meta.uid == job.meta.uid:
            self._deleted.add(job.meta.uid)

    def room(self, sent: Collection[Workload]) -> Room:
        """What is free, less the pods of `sent` that are still to come."""
        unbound: Counter[PodSet] = Counter()
        for workload in sent:
            if workload.reservation and workload.live_attempt and workload.state is not State.STOPPING:
                bound = sum(1 for pod in self.pods_of(workload) if pod.node)
                for pod_set in as_placed(workload.demand.pod_sets, workload.reservation.assignments):
                    unbound[replace(pod_set, count=0)] += max(0, pod_set.count - bound)
                    bound = max(0, bound - pod_set.count)
        by_key = {workload.key: workload for workload in sent}
        room = Room(self._nodes, self._used, lambda key: self._taken_by(by_key[key]))
        room.hold([replace(pod_set, count=count) for pod_set, count in unbound.items()])
        return room

    def _taken_by(self, workload: Workload) -> Plan:
        taken: Plan = defaultdict(Counter)
        for pod in self.pods_of(workload):
            if pod.node:
                taken[pod.node].update(dict(pod.requests))
        return taken

    async def _probe(self) -> NoReturn:
        """A frozen worker keeps its watches open and silent."""
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            await self.cluster.call("GET", "/version")

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.discard(old.meta.uid)
        for job in filter(None, (old, new)):
            if job.attempt:
                self._inbox.attempt_changed(job.attempt)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            self._inbox.room_changed()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.node:
            self._used[old.node].subtract(dict(old.requests))
        if new and new.node:
            self._used[new.node].update(dict(new.requests))
        if (old.node if old else None) != (new.node if new else None):
            self._inbox.room_changed()
        if old and old.attempt and not self._pods.lookup(old.attempt):
            self._inbox.attempt_changed(old.attempt)
