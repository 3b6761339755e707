"""A sandbox on whose workers Jobs end at once, and a user who submits to it."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import psutil
import uvloop

from benchmarks.harness.stand_in import StandIn
from hub.api import conditions, keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, NAMESPACES, WORKLOADS, Resource
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.informer import Informer
from hub.kube.patches import patched
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import MANAGER, STATE_FILE, Sandbox, Shape

T = TypeVar("T")

PLAIN = Shape(workers=3, run_jobs=False, relayed=False)
_DEADLINE_SECONDS = 3 * 3600
_WARM_UP_JOBS = 5


class Latency(NamedTuple):
    """In milliseconds."""

    median: float
    p90: float

    @classmethod
    def between(cls, began: Mapping[str, float], ended: Mapping[str, float]) -> Self:
        """For each Job in `began`."""
        times = [1000 * (ended[name] - moment) for name, moment in began.items()]
        return cls(statistics.median(times), statistics.quantiles(times, n=10)[-1])

    def __str__(self) -> str:
        return f"median {self.median:.1f} ms, 90th percentile {self.p90:.1f} ms"


def job(name: str, namespace: str = "default") -> Json:
    container = {"name": "c", "image": "busybox", "resources": {"requests": {"cpu": "100m"}}}
    pod = {"restartPolicy": "Never", "containers": [container]}
    manifest = new_object(JOBS, name, namespace, spec={"template": {"spec": pod}})
    manifest["metadata"]["labels"] = {keys.QUEUE_NAME: fleet_objects.NAME}
    return manifest


class Bench:
    def __init__(self, sandbox: Sandbox, clusters: Mapping[str, Cluster]) -> None:
        self.sandbox = sandbox
        self.manager = manager = clusters[MANAGER]
        self._clusters = clusters
        self.additions: dict[str, Json] = {}
        """By namespace: a merge patch for each Job that is submitted there."""
        self.stand_in = StandIn()
        self.started = self.stand_in.started
        self.completed_at: dict[str, float] = {}
        self.jobs: Informer[Json] = Informer(manager, JOBS, dict, self._changed, namespace="default")
        self._completed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def hub(self) -> psutil.Process:
        return psutil.Process(control.status(self.sandbox).processes["hub"])

    async def restart_hub(self) -> float:
        """Returns when the new process was started, once that serves its webhooks."""
        await asyncio.to_thread(control.stop_process, self.sandbox, "hub")
        began = time.monotonic()
        await asyncio.to_thread(control.start_process, self.sandbox, "hub")
        return began

    async def add_queue(self, namespace: str, nodes: int) -> None:
        """A namespace whose LocalQueue leads to a ClusterQueue of its own, with the quota of that many nodes."""
        checks = {"admissionChecks": [{"name": fleet_objects.NAME}]}
        _, (_, queue), (_, entrance) = fleet_objects.queue_objects(nodes, admissionChecksStrategy=checks)
        queue["metadata"]["name"] = entrance["metadata"]["namespace"] = entrance["spec"]["clusterQueue"] = namespace
        for cluster in self._clusters.values():
            await cluster.create(NAMESPACES, new_object(NAMESPACES, namespace))
        await self.manager.create(CLUSTER_QUEUES, queue)
        await self.manager.create(LOCAL_QUEUES, entrance)

    async def submit(self, name: str, namespace: str = "default") -> None:
        """As a user: without retries, and without the field manager that lets the hub skip its webhooks."""
        manifest, shape = patched(job(name, namespace), self.additions.get(namespace, {})), self.sandbox.shape
        if not (shape.hub or shape.manager_kueue):
            manifest["spec"]["managedBy"] = keys.MULTIKUEUE  # No webhook would.
        await self.manager.call_once("POST", JOBS.path(namespace), manifest)

    async def submit_all(self, names: Iterator[str], submitters: int, namespace: str = "default") -> list[str]:
        """Returns those that were accepted."""
        accepted: list[str] = []

        async def submit() -> None:
            for name in names:
                try:
                    await self.submit(name, namespace)
                    accepted.append(name)
                except ClusterError as error:
                    print(f"Refused: {error}")

        await asyncio.gather(*(submit() for _ in range(submitters)))
        return accepted

    async def completed(self, name: str) -> None:
        await self._completed[name].wait()

    async def run_all(self, names: Iterator[str], submitters: int) -> int:
        """Returns how many were accepted, once they are Complete on the manager."""
        accepted = await self.submit_all(names, submitters)
        for name in accepted:
            await self.completed(name)
        return len(accepted)

    async def sustain(self, prefix: str, count: int, submitters: int = 16) -> float:
        """Jobs a second, from the first submit until every Workload is closed and every remote Job is gone."""
        began = time.monotonic()
        accepted = await self.submit_all((f"{prefix}-{number}" for number in range(count)), submitters)
        for name in accepted:
            await self.completed(name)
            await self.stand_in.deleted[name].wait()
        # The Workloads are watched only now, since a watch costs their API server time for each change.
        ends = [time.monotonic()]
        for name, cluster in self._clusters.items():
            if await cluster.serves(WORKLOADS):
                ends.append(await _until_none(cluster, WORKLOADS, _is_open if name == MANAGER else lambda copy: True))
        return len(accepted) / (max(ends) - began)

    async def latency(self, prefix: str, count: int) -> Latency:
        """From submit to start, of Jobs that come one at a time."""
        submitted = await self.one_at_a_time(prefix, count)
        return Latency.between(submitted, self.started)

    async def one_at_a_time(self, prefix: str, count: int) -> dict[str, float]:
        """When each was submitted, but for a few more that warm up."""
        submitted = {}
        for number in range(_WARM_UP_JOBS + count):
            submitted[name := f"{prefix}-{number}"] = time.monotonic()
            await self.submit(name)
            await self.completed(name)
            await asyncio.sleep(0.1)
        return dict(list(submitted.items())[_WARM_UP_JOBS:])

    def _changed(self, old: Json | None, new: Json | None) -> None:
        if new and conditions.is_true(new["status"].get("conditions", ()), "Complete"):
            self.completed_at.setdefault(new["metadata"]["name"], time.monotonic())
            self._completed[new["metadata"]["name"]].set()


def _is_open(workload: Json) -> bool:
    is_finished = conditions.is_true(workload.get("status", {}).get("conditions", ()), "Finished")
    return not is_finished or keys.IN_USE in workload["metadata"].get("finalizers", ())


async def _until_none(cluster: Cluster, resource: Resource, remains: Callable[[Json], bool]) -> float:
    """When the last that `remains` was seen to go, or 0 if none was left."""
    objects = Informer(cluster, resource, remains, index=lambda it_remains: [it_remains], namespace="default")
    await objects.open()
    following, seen_at = asyncio.create_task(objects.follow_forever()), 0.0
    while objects.count(True):
        await asyncio.sleep(0.01)
        seen_at = time.monotonic()
    following.cancel()
    return seen_at


def on(shape: Shape, measure: Callable[[Bench], Awaitable[T]], keep: Path | None = None) -> T:
    """With `keep`, the sandbox stays in that directory, and the next run uses it again."""
    with _sandbox(shape, keep) as sandbox:
        return uvloop.run(_measure(sandbox, measure))


@contextmanager
def _sandbox(shape: Shape, keep: Path | None) -> Iterator[Sandbox]:
    if keep:
        yield control.find(keep) if (keep / STATE_FILE).exists() else control.up(keep, shape)
        return
    with tempfile.TemporaryDirectory() as parent:
        sandbox = control.up(Path(parent, "sandbox"), shape, outlive_caller=False)
        try:
            yield sandbox
        finally:
            control.down(sandbox.directory)


async def _measure(sandbox: Sandbox, measure: Callable[[Bench], Awaitable[T]]) -> T:
    async with AsyncExitStack() as stack, asyncio.timeout(_DEADLINE_SECONDS):
        clusters = {name: await connect_trusted(str(sandbox.kubeconfig(name))) for name in sandbox.clusters}
        for cluster in clusters.values():
            stack.push_async_callback(cluster.close)
        bench = Bench(sandbox, clusters)
        await bench.jobs.open()
        stood_in = () if sandbox.shape.run_jobs else sandbox.workers
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(bench.jobs.follow_forever()),
                *(tasks.create_task(bench.stand_in.run_on(clusters[worker])) for worker in stood_in),
            ]
            result = await measure(bench)
            for task in background:
                task.cancel()
    return result
