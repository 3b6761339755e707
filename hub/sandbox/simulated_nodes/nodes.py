"""Simulated nodes. They execute nothing: a pod that is bound to one is reported as following its script."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hub.api.meta import Meta, new_object, timestamp
from hub.api.model import Json
from hub.api.resources import EVENTS, NODES, PODS, Key
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.sandbox.layout import LOOPBACK
from hub.sandbox.simulated_nodes import pod_status
from hub.sandbox.simulated_nodes.scripts import KILLED, Script, lacks_image, outlives_deletion

CAPACITY = {"cpu": "32", "memory": "256Gi", "nvidia.com/gpu": "4", "ephemeral-storage": "1Ti", "pods": "250"}
SIMULATED = "federation.hub/simulated"
_REFUSALS = (404, 409, 422)
# A namespace that is ending forbids new Events.
_EVENT_REFUSALS = (403, *_REFUSALS)


async def register_node(cluster: Cluster, name: str, kubelet_port: int) -> None:
    now = timestamp(datetime.now(UTC))
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Simulated",
        "message": "This node executes nothing",
    }
    status = {
        "capacity": CAPACITY,
        "allocatable": CAPACITY,
        "conditions": [ready | {"lastHeartbeatTime": now, "lastTransitionTime": now}],
        "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "nodeInfo": {"kubeletVersion": "simulated"},
    }
    node = new_object(NODES, name, status=status)
    node["metadata"]["labels"] = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        SIMULATED: "true",
    }
    await cluster.create(NODES, node)


class Life:
    """A pod's time on its node."""

    def __init__(self, pod: Json) -> None:
        self.containers: list[Json] = pod["spec"]["containers"]
        self.can_start = not any(map(lacks_image, self.containers))
        self.started = time.time()
        self.deleted = asyncio.Event()
        self._deleted_at = math.inf

    def delete(self) -> None:
        self._deleted_at = min(self._deleted_at, time.time())
        self.deleted.set()

    def age(self) -> float:
        """In seconds. It stops at the deletion."""
        return min(time.time(), self._deleted_at) - self.started

    async def reaches(self, age: float) -> bool:
        """Waits until it is that old, or is deleted before."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.deleted.wait(), None if math.isinf(age) else age - self.age())
        return not self.deleted.is_set() or self.age() >= age


class Kubelet:
    """Plays the kubelet of every node of one cluster."""

    def __init__(self, cluster: Cluster, starts: Path, ends: Path) -> None:
        self._cluster = cluster
        self._starts = starts
        self._ends = ends
        self._lives: dict[str, Life] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._pods: Informer[Json] = Informer(cluster, PODS, dict, self._changed, fields="spec.nodeName!=")

    async def run(self) -> None:
        await self._pods.open()
        try:
            await self._pods.follow_forever()
        finally:
            for task in self._tasks.values():
                task.cancel()

    def life_of(self, key: Key) -> Life | None:
        pod = self._pods.get(key)
        return self._lives[pod["metadata"]["uid"]] if pod else None

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"]):
            self._tasks.pop(old["metadata"]["uid"]).cancel()
            self._lives.pop(old["metadata"]["uid"]).delete()
        if new:
            meta = Meta.of(new)
            if meta.uid not in self._lives:
                self._lives[meta.uid] = Life(new)
                self._tasks[meta.uid] = asyncio.create_task(self._live(meta, new, self._lives[meta.uid]))
            if meta.deleting and not any(map(outlives_deletion, new["spec"]["containers"])):
                self._lives[meta.uid].delete()

    async def _live(self, meta: Meta, pod: Json, life: Life) -> None:
        started = timestamp(datetime.fromtimestamp(life.started, UTC))
        await (self._run if life.can_start else self._fail_to_pull)(meta, pod, life, started)
        await life.deleted.wait()
        await _until_answered(lambda: self._cluster.delete(PODS, meta, grace_seconds=0))

    async def _run(self, meta: Meta, pod: Json, life: Life, started: str) -> None:
        scripts = [Script.of(container) for container in life.containers]
        entry = {"at": started, "namespace": meta.namespace, "pod": meta.name, "labels": meta.labels}
        _note(self._starts, meta, entry | {"node": pod["spec"]["nodeName"]})
        exits: list[int] = []
        try:
            await self._report(meta, pod_status.running(pod, started))
            # A kubelet would start its containers again and again, so such a pod never ends by itself.
            is_endless = pod["spec"]["restartPolicy"] == "Always"
            if await life.reaches(math.inf if is_endless else max(script.seconds for script in scripts)):
                exits = [script.status for script in scripts]
        finally:
            _note(self._ends, meta, {"exit": max(exits, default=KILLED)})
        await self._report(meta, pod_status.finished(pod, started, exits) if exits else pod_status.killed(pod, started))

    async def _fail_to_pull(self, meta: Meta, pod: Json, life: Life, started: str) -> None:
        await self._report(meta, pod_status.pulling(pod, started))
        await _until_answered(
            lambda: self._cluster.create(EVENTS, pod_status.pull_event(pod, started)), _EVENT_REFUSALS
        )
        await life.deleted.wait()
        await self._report(meta, pod_status.killed(pod, started, "ContainerStatusUnknown"))

    async def _report(self, meta: Meta, status: Json) -> None:
        await _until_answered(lambda: self._cluster.patch(PODS, meta, {"status": status}, "status", if_unchanged=False))


def _note(record: Path, pod: Meta, entry: Json) -> None:
    with record.open("a") as file:
        print(json.dumps(entry | {"uid": pod.uid, "time": time.time()}), file=file)


async def _until_answered(call: Callable[[], Awaitable[object]], refusals: tuple[int, ...] = _REFUSALS) -> None:
    """Like a real kubelet, this outlasts a restart of the API server."""
    while True:
        try:
            await call()
        except ClusterError as error:
            if error.status not in refusals:
                await asyncio.sleep(0.5)
                continue
        return
