"""An attempt's containers: from its worker while that has them, and afterwards from what was kept."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, field

from pydantic.alias_generators import to_camel

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.errors import ClusterError
from hub.jobs.job import prebuilt_name
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.jobs.pods import Pods, started_members
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.objects.containers import Container
from hub.lifecycle.transitions.kueue_adoption import attempt_id
from hub.server.reports.clusters import Clusters
from hub.server.user_request import STATEMENT_SECONDS
from hub.store.db.database import Database
from hub.store.rollups import containers

_WORKER_SECONDS = 8
_PODS_WITH_EVENTS = 6


@dataclass
class SeenPods:
    containers: list[Container] = field(default_factory=list)
    pods: Pods | None = None
    """None if the containers are those that were kept."""
    events: list[Json] = field(default_factory=list)
    problem: str | None = None

    def to_json(self) -> Json:
        listed = [{to_camel(k): v for k, v in asdict(c).items()} | {"troubled": c.is_troubled} for c in self.containers]
        return {"containers": listed, "kept": bool(self.containers and not self.pods), "problem": self.problem}


class AttemptPods:
    def __init__(self, clusters: Clusters, database: Database, kinds: JobKinds) -> None:
        self._clusters = clusters
        self._database = database
        self._kinds = kinds

    @asynccontextmanager
    async def seen(self, workload: Json, attempt: Json, *, with_events: bool = False) -> AsyncIterator[SeenPods]:
        """Its `pods` can be asked for logs until the end of the block."""
        seen, worker = SeenPods(), attempt["worker"]
        # Of a job on the manager only exit codes are kept, so its pods come first.
        if attempt["endedAt"] and worker != MANAGER:
            seen.containers = await self.kept(attempt)
        # A job that ran on the manager stays there, but its pods do not say of which attempt they are.
        is_latest = attempt["number"] == workload["attempts"]
        may_be_there = is_latest and (worker == MANAGER or not workload["closed"])
        async with AsyncExitStack() as stack:
            if not seen.containers and (may_be_there or not attempt["endedAt"]):
                try:
                    async with asyncio.timeout(_WORKER_SECONDS):
                        cluster = await stack.enter_async_context(self._clusters.connected(worker))
                        await self._look(seen, cluster, workload, attempt, with_events)
                except (ClusterError, TimeoutError) as error:
                    seen.problem = problem_with(worker, error)
                if not seen.containers:  # It may have ended just now.
                    seen.containers, seen.pods = await self.kept(attempt), None
            elif worker == MANAGER:
                seen.containers = await self.kept(attempt)
            yield seen

    async def kept(self, attempt: Json) -> list[Container]:
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            return await containers.load(transaction, attempt["id"])

    async def _look(self, seen: SeenPods, cluster: Cluster, workload: Json, attempt: Json, with_events: bool) -> None:
        job, uid = Key(workload["namespace"], workload["jobName"]), workload["sourceUid"]
        kind = self._kinds.get(workload["jobKind"])
        if workload["jobKind"] == POD.name and attempt["worker"] == MANAGER:
            members = await started_members(cluster, Key(job.namespace, workload["name"]), attempt["id"])
            pods, uid = Pods(cluster, job.namespace, members), None
        elif workload["jobKind"] == POD.name:
            pods, uid = await Pods.by_label(cluster, job.namespace, attempt["id"]), None
        elif attempt["worker"] == MANAGER:
            pods = await Pods.by_owner(cluster, job, uid, self._kinds)
        elif kind and attempt["id"] == attempt_id(attempt["worker"], Key(job.namespace, workload["name"])):
            remote = await cluster.metadata(kind.resource, job)
            is_its_own = remote and prebuilt_name(remote.labels, remote.annotations) == workload["name"]
            uid = remote.uid if remote and is_its_own else None
            pods = await Pods.by_owner(cluster, job, uid, self._kinds) if uid else Pods(cluster, job.namespace, ())
        else:
            pods = await Pods.by_label(cluster, job.namespace, attempt["id"])
            remote = await cluster.metadata(kind.resource, job) if kind and with_events else None
            uid = remote.uid if remote and remote.labels.get(keys.ATTEMPT) == attempt["id"] else None
        seen.pods, seen.containers = pods, pods.containers
        if with_events:
            seen.events = await pods.events(uid, _PODS_WITH_EVENTS)


def problem_with(worker: str, error: ClusterError | TimeoutError) -> str:
    """Without the worker's address, which is not a tenant's to see."""
    where = "The manager" if worker == MANAGER else f"Worker {worker}"
    if isinstance(error, TimeoutError):
        return f"{where} did not answer in time"
    if error.status:
        return f"{where} answered: {error}"
    return f"{where} cannot be reached" + ("" if error.names_an_address else f": {error}")
