"""An attempt's pods, their Events and their logs, read when someone asks. Nothing here is cached."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager

from hub.api import keys
from hub.api.meta import Meta, Owner
from hub.api.model import Json
from hub.api.resources import EVENTS, PODS, Key
from hub.errors import ClusterError
from hub.jobs.registry import MOST_ANCESTORS, JobKinds
from hub.kube.client import Cluster
from hub.lifecycle.containers import Container, containers_of, event_of

MOST_CONTAINERS = 2000
_MOST_EVENTS = 50
_TAIL_LINES = 2000
_LARGEST_TAIL = 32 * 2**20


@contextmanager
def _untrusted() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ClusterError("the server's answer could not be read") from None


class Pods:
    """The pods of one attempt, at one moment."""

    def __init__(self, cluster: Cluster, namespace: str, manifests: Sequence[Json]) -> None:
        self._cluster = cluster
        self._namespace = namespace
        with _untrusted():
            ordered = sorted(manifests, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
            self._uids = {pod["metadata"]["name"]: str(pod["metadata"]["uid"]) for pod in ordered}
            every = {(c.pod, c.name): c for pod in ordered for c in containers_of(pod)}.values()
        shown = set(sorted(every, key=lambda container: not container.is_troubled)[:MOST_CONTAINERS])
        self.containers = [container for container in every if container in shown]

    @classmethod
    async def by_label(cls, cluster: Cluster, namespace: str, attempt: str) -> "Pods":
        # From the API server's cache, since etcd would read every pod of the namespace for it.
        query = {"labelSelector": f"{keys.ATTEMPT}={attempt}", "resourceVersion": "0"}
        return cls(
            cluster, namespace, (await cluster.call("GET", PODS.path(namespace), query=query)).get("items") or ()
        )

    @classmethod
    async def by_owner(cls, cluster: Cluster, job: Key, uid: str, kinds: JobKinds) -> "Pods":
        """For those without a label of the hub's: on the manager, or started by Kueue."""
        verdicts = {uid: True}

        async def is_the_jobs(owner: Owner | None, depth: int = 0) -> bool:
            kind = kinds.of(owner)
            # Operators name what they make after the job, which spares a call for each other job.
            if owner and kind and owner.uid not in verdicts and owner.name.startswith(job.name[:20]):
                found = await cluster.metadata(kind.resource, Key(job.namespace, owner.name))
                is_parent = found and found.uid == owner.uid and depth < MOST_ANCESTORS
                verdicts[owner.uid] = bool(found and is_parent and await is_the_jobs(found.controller, depth + 1))
            return bool(owner and verdicts.get(owner.uid))

        listed = await cluster.listed(PODS, job.namespace)
        return cls(cluster, job.namespace, [pod for pod in listed if await is_the_jobs(Meta.of(pod).controller)])

    async def events(self, job_uid: str | None, most_pods: int) -> list[Json]:
        """Of the job and of its most troubled pods, the oldest first."""
        pods = dict.fromkeys(c.pod for c in sorted(self.containers, key=lambda c: not c.is_troubled))
        uids = filter(None, [job_uid, *map(self._uids.get, list(pods)[:most_pods])])
        path = EVENTS.path(self._namespace)
        lists = await asyncio.gather(
            *(self._cluster.call("GET", path, query={"fieldSelector": f"involvedObject.uid={uid}"}) for uid in uids)
        )
        with _untrusted():
            found = [event_of(event) for each in lists for event in each["items"] or ()]
        return sorted(found, key=lambda event: event["at"])[-_MOST_EVENTS:]

    async def log(self, container: Container, options: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        path = PODS.path(self._namespace, container.pod, "log")
        return await self._cluster.stream(path, {**options, "container": container.name})

    async def tail(self, container: Container, size: int) -> tuple[bytes, bool]:
        """Its last bytes, and whether they are all. The API's own limit on bytes would keep the first."""
        kept, total, lines = b"", 0, 0
        options = {"tailLines": str(max(_TAIL_LINES, size // 32))}
        async with aclosing(await self.log(container, options)) as chunks:
            async for chunk in chunks:
                kept, total, lines = (kept + chunk)[-size:], total + len(chunk), lines + chunk.count(b"\n")
                if total > _LARGEST_TAIL:
                    raise ClusterError(f"its last lines are longer than {_LARGEST_TAIL // 2**20} MiB")
        if total > size and b"\n" in kept[:-1]:
            kept = kept.partition(b"\n")[2]
        return kept, total <= size and lines < int(options["tailLines"])
