"""How fast the hub moves one-pod Jobs from the manager to three plain workers and back.

First single Jobs, for the time from submit to start; then a burst, for Jobs per second from
submit to Complete on the manager. The hub runs with its default settings.
"""

import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import psutil
import typer
import uvloop

from benchmarks.stand_in import end_jobs_at_once
from benchmarks.write_count import count_writes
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

_WARM_UP_JOBS = 5
_QUIET_SECONDS = 3
_DEADLINE_SECONDS = 900


def _job(name: str) -> Json:
    container = {"name": "c", "image": "busybox", "resources": {"requests": {"cpu": "100m"}}}
    job = new_object(
        JOBS, name, "default", spec={"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    )
    job["metadata"]["labels"] = {keys.QUEUE_NAME: fleet_objects.NAME}
    return job


class Run:
    def __init__(self, sandbox: Sandbox, manager: Cluster) -> None:
        self._sandbox = sandbox
        self._manager = manager
        self._hub = psutil.Process(control.status(sandbox).processes["hub"])
        self._completed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.started: dict[str, float] = {}
        self.jobs: Informer[Json] = Informer(manager, JOBS, dict, self._changed)

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if new and conditions.is_true(new["status"].get("conditions", ()), "Complete"):
            self._completed[new["metadata"]["name"]].set()

    async def _submit(self, name: str) -> None:
        """As a user: without retries, and without the field manager that lets the hub skip its webhooks."""
        await self._manager.call_once("POST", JOBS.path("default"), _job(name))

    async def singles(self, count: int) -> None:
        latencies = []
        for number in range(_WARM_UP_JOBS + count):
            name, submitted = f"single-{number}", time.monotonic()
            await self._submit(name)
            await self._completed[name].wait()
            latencies.append(1000 * (self.started[name] - submitted))
            await asyncio.sleep(0.1)
        measured = latencies[_WARM_UP_JOBS:]
        median, p90 = statistics.median(measured), statistics.quantiles(measured, n=10)[-1]
        print(f"Submit to start, {count} single Jobs: median {median:.0f} ms, 90th percentile {p90:.0f} ms")

    async def burst(self, count: int, submitters: int) -> None:
        accepted: list[str] = []

        async def submit(names: Iterator[str]) -> None:
            for name in names:
                try:
                    await self._submit(name)
                    accepted.append(name)
                except ClusterError as error:
                    print(f"Refused: {error}")

        await asyncio.sleep(_QUIET_SECONDS)
        writes_before, cpu_before = await count_writes(self._sandbox), sum(self._hub.cpu_times()[:2])
        began, names = time.monotonic(), (f"burst-{number}" for number in range(count))
        await asyncio.gather(*(submit(names) for _ in range(submitters)))
        for name in accepted:
            await self._completed[name].wait()
        seconds = time.monotonic() - began
        # Cleaning up counts towards the writes and the CPU.
        writes = await count_writes(self._sandbox)
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            writes, earlier = await count_writes(self._sandbox), writes
            if writes == earlier:
                break
        writes -= writes_before
        cpu = sum(self._hub.cpu_times()[:2]) - cpu_before
        print(f"Burst of {count} Jobs from {submitters} submitters: {len(accepted) / seconds:.1f} Jobs/s")
        print(f"Submissions refused: {count - len(accepted)}")
        print(
            f"Hub: {1000 * cpu / count:.1f} ms of CPU per Job, {self._hub.memory_info().rss / 2**20:.0f} MiB resident"
        )
        print(f"API writes per Job, all clusters: {writes.total() / count:.2f}")
        for what, number in sorted(writes.items()):
            print(f"  {number / count:6.3f}  {what}")


async def _measure(sandbox: Sandbox, singles: int, burst: int, submitters: int) -> None:
    async with AsyncExitStack() as stack, asyncio.timeout(_DEADLINE_SECONDS):
        clusters = {name: await connect_manager(str(sandbox.kubeconfig(name))) for name in sandbox.clusters}
        for cluster in clusters.values():
            stack.push_async_callback(cluster.close)
        run = Run(sandbox, clusters[MANAGER])
        await run.jobs.open()
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(run.jobs.follow_forever()),
                *(tasks.create_task(end_jobs_at_once(clusters[w], run.started.__setitem__)) for w in sandbox.workers),
            ]
            await run.singles(singles)
            await run.burst(burst, submitters)
            for task in background:
                task.cancel()


def main(
    singles: Annotated[int, typer.Option(min=2)] = 50,
    burst: Annotated[int, typer.Option(min=1)] = 1000,
    submitters: Annotated[int, typer.Option(min=1)] = 16,
) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as parent:
        sandbox = control.up(Path(parent, "sandbox"), Shape(workers=3, run_jobs=False), outlive_caller=False)
        try:
            uvloop.run(_measure(sandbox, singles, burst, submitters))
        finally:
            control.down(sandbox.directory)


if __name__ == "__main__":
    typer.run(main)
