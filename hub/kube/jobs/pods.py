"""An attempt's pods, their Events and their logs, read when someone asks. Nothing here is cached."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from hub.api import keys
from hub.api.meta import Meta, Owner
from hub.api.model import DNS_SUBDOMAIN, Json
from hub.api.resources import EVENTS, PODS, Key
from hub.errors import ClusterError
from hub.jobs.manifest import annotation
from hub.jobs.pod_groups.member import Member
from hub.jobs.registry import MOST_ANCESTORS, JobKinds
from hub.kube.client import Cluster
from hub.kube.jobs.logs import open_log
from hub.lifecycle.objects.containers import MOST_CONTAINERS, Container, containers_of, event_of

_MOST_EVENTS = 50
_QUEUED = f"{keys.MANAGED}=true,{keys.QUEUE_NAME}"
# Of the Job controller, JobSet, the Kubeflow operators and KubeRay.
_NOT_CREATED = (
    "FailedCreate",
    "JobCreationFailed",
    "FailedCreatePod",
    "MPIJobFailed",
    "FailedToCreateHeadPod",
    "FailedToCreateWorkerPod",
)


@contextmanager
def untrusted() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ClusterError("the server's answer could not be read") from None


class Pods:
    """The pods of one attempt, at one moment."""

    def __init__(self, cluster: Cluster, namespace: str, manifests: Sequence[Json]) -> None:
        self._cluster = cluster
        self._namespace = namespace
        with untrusted():
            ordered = sorted(manifests, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
            self._uids = {pod["metadata"]["name"]: str(pod["metadata"]["uid"]) for pod in ordered}
            every = {(c.pod, c.name): c for pod in ordered for c in containers_of(pod)}.values()
        shown = set(sorted(every, key=lambda container: not container.is_troubled)[:MOST_CONTAINERS])
        self.containers = [container for container in every if container in shown]

    @classmethod
    async def by_label(cls, cluster: Cluster, namespace: str, attempt: str) -> "Pods":
        return cls(cluster, namespace, await labelled(cluster, namespace, attempt))

    @classmethod
    async def by_owner(cls, cluster: Cluster, job: Key, uid: str, kinds: JobKinds) -> "Pods":
        """For those without a label of the hub's: on the manager, or started by Kueue."""
        return await cls.owned_among(await cluster.listed(PODS, job.namespace), cluster, job, uid, kinds)

    @classmethod
    async def owned_among(cls, listed: Sequence[Json], cluster: Cluster, job: Key, uid: str, kinds: JobKinds) -> "Pods":
        descent = Descent(cluster, job, uid, kinds)
        return cls(cluster, job.namespace, [pod for pod in listed if await descent.includes(Meta.of(pod).controller)])

    async def events(self, job_uid: str | None, most_pods: int) -> list[Json]:
        """Of the job and of its most troubled pods, the oldest first."""
        pods = dict.fromkeys(c.pod for c in sorted(self.containers, key=lambda c: not c.is_troubled))
        uids = filter(None, [job_uid, *map(self._uids.get, list(pods)[:most_pods])])
        path = EVENTS.path(self._namespace)
        lists = await asyncio.gather(
            *(self._cluster.call("GET", path, query={"fieldSelector": f"involvedObject.uid={uid}"}) for uid in uids)
        )
        with untrusted():
            found = [event_of(event) for each in lists for event in each["items"] or ()]
        return sorted(found, key=lambda event: event["at"])[-_MOST_EVENTS:]

    async def log(self, container: Container, options: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        return await open_log(self._cluster, Key(self._namespace, container.pod), container.name, options)


async def labelled(cluster: Cluster, namespace: str, attempt: str) -> Sequence[Json]:
    # From the API server's cache, since etcd would read every pod of the namespace for it.
    query = {"labelSelector": f"{keys.ATTEMPT}={attempt}", "resourceVersion": "0"}
    return (await cluster.call("GET", PODS.path(namespace), query=query)).get("items") or ()


async def queued_pod(manager: Cluster, pod: Key) -> Member | None:
    if not re.fullmatch(DNS_SUBDOMAIN, pod.name):  # It would change the meaning of the selector.
        return None
    selectors = {"labelSelector": _QUEUED, "fieldSelector": f"metadata.name={pod.name}"}
    return next(map(Member.of, await manager.listed(PODS, pod.namespace, selectors)), None)


async def started_members(manager: Cluster, workload: Key, attempt: str) -> list[Json]:
    """The manager's queued Pods that this attempt has let run."""
    listed = await manager.listed(PODS, workload.namespace, {"labelSelector": _QUEUED})
    started = (pod for pod in listed if annotation(pod, keys.ATTEMPT) == attempt)
    return [pod for pod in started if Member.of(pod).workload_key == workload]


class Descent:
    """Tells whether an object is the job, or a job that an operator made for it."""

    def __init__(self, cluster: Cluster, job: Key, uid: str, kinds: JobKinds, *, of_any_name: bool = False) -> None:
        self._cluster = cluster
        self._job = job
        # Operators name what they make after the job, which spares a call for each other job.
        self._prefix = "" if of_any_name else job.name[:20]
        self._kinds = kinds
        self._verdicts = {uid: True}

    async def includes(self, owner: Owner | None, depth: int = 0) -> bool:
        kind, verdicts = self._kinds.of(owner), self._verdicts
        if owner and kind and owner.uid not in verdicts and owner.name.startswith(self._prefix):
            found = await self._cluster.metadata(kind.resource, Key(self._job.namespace, owner.name))
            is_parent = found and found.uid == owner.uid and depth < MOST_ANCESTORS
            verdicts[owner.uid] = bool(found and is_parent and await self.includes(found.controller, depth + 1))
        return bool(owner and verdicts.get(owner.uid))


class Refusal(NamedTuple):
    subject: Owner
    at: datetime
    message: str


async def refusals_in(cluster: Cluster, namespace: str) -> list[Refusal]:
    """The Events in which controllers say that they could not make a pod."""
    found = []
    async for event in cluster.each(EVENTS, namespace, {"fieldSelector": "type=Warning"}):
        if event.get("reason") in _NOT_CREATED:
            with untrusted():
                subject, shown = event["involvedObject"], event_of(event)
                owner = Owner(*(str(subject.get(field)) for field in ("apiVersion", "kind", "name", "uid")))
                found.append(Refusal(owner, datetime.fromisoformat(shown["at"]), shown["message"]))
    return found
