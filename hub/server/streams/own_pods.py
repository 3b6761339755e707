"""Which pods are an attempt's own. A name or a label alone does not say so, since anyone can give a pod either."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.jobs.pods import Descent, labelled, queued_pod, started_members, untrusted
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.transitions.kueue_adoption import attempt_id


class Candidates(NamedTuple):
    pods: Sequence[Json]
    is_own: Callable[[Meta], Awaitable[bool]]
    """It may take calls, so it is asked only of a pod that would be used."""


class OwnPods:
    def __init__(self, manager: Cluster, kinds: JobKinds, origin: str | None, workload: Json, attempt: Json) -> None:
        self._manager = manager
        self._kinds = kinds
        self._origin = origin
        self._job = Key(workload["namespace"], workload["jobName"])
        self._job_uid: str = workload["sourceUid"]
        self._workload = Key(workload["namespace"], workload["name"])
        self._attempt: str = attempt["id"]
        self._worker: str = attempt["worker"]

    async def candidates(self, cluster: Cluster, kind: JobKind) -> Candidates:
        namespace = self._job.namespace
        if kind is POD and self._worker == MANAGER:
            return Candidates(await started_members(cluster, self._workload, self._attempt), _is_proven)
        if kind is POD:
            return Candidates(await labelled(cluster, namespace, self._attempt), self._is_a_members_copy)
        uid = self._job_uid if self._worker == MANAGER else await self._remote_uid(cluster, kind)
        if uid is None:
            return Candidates((), _is_proven)
        if self._worker == MANAGER or self._attempt == attempt_id(self._worker, self._workload):
            # These have no label of the hub's: they run on the manager, or Kueue started them.
            descent, listed = Descent(cluster, self._job, uid, self._kinds), await cluster.listed(PODS, namespace)
            with untrusted():
                controllers = [Meta.of(pod).controller for pod in listed]
            own = [pod for pod, owner in zip(listed, controllers, strict=True) if await descent.includes(owner)]
            return Candidates(own, _is_proven)
        descent = Descent(cluster, self._job, uid, self._kinds, of_any_name=True)
        return Candidates(
            await labelled(cluster, namespace, self._attempt), lambda pod: descent.includes(pod.controller)
        )

    async def _remote_uid(self, cluster: Cluster, kind: JobKind) -> str | None:
        remote = await cluster.metadata(kind.resource, self._job)
        return remote.uid if remote and self._is_of_the_attempt(remote) else None

    def _is_of_the_attempt(self, remote: Meta) -> bool:
        marks = remote.labels.get(keys.ORIGIN), remote.labels.get(keys.ATTEMPT)
        return self._origin is not None and marks == (self._origin, self._attempt)

    async def _is_a_members_copy(self, copy: Meta) -> bool:
        """The manager's Pod names its copy's UID, which nobody on the worker can choose."""
        member = await queued_pod(self._manager, Key(self._job.namespace, copy.name))
        if member is None or (member.workload_key, member.started_by) != (self._workload, self._attempt):
            return False
        return self._is_of_the_attempt(copy) and member.meta.annotations.get(keys.REMOTE_UID) == copy.uid


async def _is_proven(pod: Meta) -> bool:
    return True
