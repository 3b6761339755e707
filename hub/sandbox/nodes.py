"""Simulated nodes. They execute nothing.

A pod that is bound to one is reported as running. It ends after the sum of the `sleep N` in its
command, with the status of the first `exit N`, and at once with success if there is neither.
"""

import asyncio
import json
import math
import re
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path

from hub.api.meta import Meta, new_object, timestamp
from hub.api.model import Json
from hub.api.resources import NODES, PODS
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.informer import Informer

CAPACITY = {"cpu": "32", "memory": "256Gi", "nvidia.com/gpu": "4", "ephemeral-storage": "1Ti", "pods": "250"}
SIMULATED = "federation.hub/simulated"

_STEP = re.compile(r"\bsleep\s+(?P<sleep>\d+(?:\.\d+)?|infinity)(?P<unit>[smhd]?)\b|\bexit\s+(?P<exit>\d+)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_KILLED = 137


def script(container: Json) -> tuple[float, int]:
    """How long the container runs, and its exit status."""
    seconds = 0.0
    for step in _STEP.finditer(" ".join(container.get("command", []) + container.get("args", []))):
        if step["exit"]:
            return seconds, int(step["exit"]) % 256
        seconds += float(step["sleep"]) * _UNITS[step["unit"]]
    return seconds, 0


async def register_node(cluster: Cluster, name: str) -> None:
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
        "nodeInfo": {"kubeletVersion": "simulated"},
    }
    node = new_object(NODES, name, status=status)
    node["metadata"]["labels"] = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        SIMULATED: "true",
    }
    await cluster.create(NODES, node)


class Kubelet:
    """Plays the kubelet of every node of one cluster."""

    def __init__(self, cluster: Cluster, starts: Path, ends: Path) -> None:
        self._cluster = cluster
        self._starts = starts
        self._ends = ends
        self._lives: dict[str, asyncio.Task[None]] = {}
        self._deleted: dict[str, asyncio.Event] = {}
        self._pods: Informer[Json] = Informer(cluster, PODS, dict, self._changed, fields="spec.nodeName!=")

    async def run(self) -> None:
        await self._pods.open()
        try:
            await self._pods.follow_forever()
        finally:
            for life in self._lives.values():
                life.cancel()

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"]):
            self._lives.pop(old["metadata"]["uid"]).cancel()
            del self._deleted[old["metadata"]["uid"]]
        if new:
            meta = Meta.of(new)
            if meta.uid not in self._lives:
                self._deleted[meta.uid] = asyncio.Event()
                self._lives[meta.uid] = asyncio.create_task(self._live(meta, new, self._deleted[meta.uid]))
            if meta.deleting:
                self._deleted[meta.uid].set()

    async def _live(self, meta: Meta, pod: Json, deleted: asyncio.Event) -> None:
        containers = pod["spec"]["containers"]
        scripts = [script(container) for container in containers]
        seconds = max(seconds for seconds, _ in scripts)
        started = timestamp(datetime.now(UTC))
        entry = {"at": started, "namespace": meta.namespace, "pod": meta.name, "labels": meta.labels}
        _note(self._starts, meta, entry | {"node": pod["spec"]["nodeName"]})
        exits = [_KILLED] * len(containers)
        try:
            await self._report(meta, containers, started, None)
            await asyncio.wait_for(deleted.wait(), None if math.isinf(seconds) else seconds)
        except TimeoutError:
            exits = [status for _, status in scripts]
        finally:
            _note(self._ends, meta, {"exit": max(exits)})
        await self._report(meta, containers, started, exits)
        await deleted.wait()
        await _until_answered(lambda: self._cluster.delete(PODS, meta, grace_seconds=0))

    async def _report(self, meta: Meta, containers: list[Json], started: str, exits: list[int] | None) -> None:
        now = timestamp(datetime.now(UTC))
        states: list[Json] = [{"running": {"startedAt": started}}] * len(containers)
        if exits:
            times = {"startedAt": started, "finishedAt": now}
            states = [
                {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}
                for code in exits
            ]
        status = {
            "phase": "Running" if exits is None else "Failed" if any(exits) else "Succeeded",
            "message": "Simulated: nothing was executed",
            "startTime": started,
            "conditions": [
                {
                    "type": type_,
                    "status": str(exits is None or type_ == "PodScheduled"),
                    "lastTransitionTime": now,
                }
                for type_ in ("PodScheduled", "ContainersReady", "Ready")
            ],
            "containerStatuses": [
                {
                    "name": c["name"],
                    "image": c["image"],
                    "ready": exits is None,
                    "restartCount": 0,
                    "state": state,
                }
                for c, state in zip(containers, states, strict=True)
            ],
        }
        await _until_answered(lambda: self._cluster.patch(PODS, meta, {"status": status}, "status", if_unchanged=False))


def _note(record: Path, pod: Meta, entry: Json) -> None:
    with record.open("a") as file:
        print(json.dumps(entry | {"uid": pod.uid, "time": time.time()}), file=file)


async def _until_answered(call: Callable[[], Awaitable[object]]) -> None:
    """Like a real kubelet, this outlasts a restart of the API server."""
    while True:
        try:
            await call()
        except ClusterError as error:
            if error.status not in (404, 409, 422):
                await asyncio.sleep(0.5)
                continue
        return
