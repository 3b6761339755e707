"""A sandbox with three plain workers on which Jobs end at once, and a user who submits to it."""

import asyncio
import os
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

from benchmarks.stand_in import end_jobs_at_once
from hub.api import conditions, keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.kube.kubeconfig import connect_manager
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import MANAGER, Sandbox, Shape

_DEADLINE_SECONDS = 1800


def _job(name: str) -> Json:
    container = {"name": "c", "image": "busybox", "resources": {"requests": {"cpu": "100m"}}}
    job = new_object(
        JOBS, name, "default", spec={"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    )
    job["metadata"]["labels"] = {keys.QUEUE_NAME: fleet_objects.NAME}
    return job


class Bench:
    def __init__(self, sandbox: Sandbox, manager: Cluster) -> None:
        self.sandbox = sandbox
        self.started: dict[str, float] = {}
        self.jobs: Informer[Json] = Informer(manager, JOBS, dict, self._changed)
        self._manager = manager
        self._completed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def submit(self, name: str) -> None:
        """As a user: without retries, and without the field manager that lets the hub skip its webhooks."""
        await self._manager.call_once("POST", JOBS.path("default"), _job(name))

    async def completed(self, name: str) -> None:
        await self._completed[name].wait()

    async def run_all(self, names: Iterator[str], submitters: int) -> int:
        """Returns how many were accepted, once they are Complete on the manager."""
        accepted: list[str] = []

        async def submit() -> None:
            for name in names:
                try:
                    await self.submit(name)
                    accepted.append(name)
                except ClusterError as error:
                    print(f"Refused: {error}")

        await asyncio.gather(*(submit() for _ in range(submitters)))
        for name in accepted:
            await self.completed(name)
        return len(accepted)

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if new and conditions.is_true(new["status"].get("conditions", ()), "Complete"):
            self._completed[new["metadata"]["name"]].set()


def on_three_workers(measure: Callable[[Bench], Awaitable[None]]) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as parent:
        sandbox = control.up(Path(parent, "sandbox"), Shape(workers=3, run_jobs=False), outlive_caller=False)
        try:
            uvloop.run(_measure(sandbox, measure))
        finally:
            control.down(sandbox.directory)


async def _measure(sandbox: Sandbox, measure: Callable[[Bench], Awaitable[None]]) -> None:
    async with AsyncExitStack() as stack, asyncio.timeout(_DEADLINE_SECONDS):
        clusters = {name: await connect_manager(str(sandbox.kubeconfig(name))) for name in sandbox.clusters}
        for cluster in clusters.values():
            stack.push_async_callback(cluster.close)
        bench = Bench(sandbox, clusters[MANAGER])
        await bench.jobs.open()
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(bench.jobs.follow_forever()),
                *(tasks.create_task(end_jobs_at_once(clusters[w], bench.started.__setitem__)) for w in sandbox.workers),
            ]
            await measure(bench)
            for task in background:
                task.cancel()
