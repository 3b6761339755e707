"""What a large fleet costs: the idle leader, the sustained rate, and the time to connect after a takeover.

Three workers have API servers of their own, and run the Jobs. All others share a fourth. They may not read its
identity and their kubeconfigs differ, so to the hub they are separate clusters, each with its own client, watches and
caches. They are in the queue's list and have room for every Job. But someone else's pods fill most of their nodes, so
they rank behind the three and get no Job, which every one of them would see.

The shared server runs on the same cores, and the hub asks it every 30 s for the two rights that it lacks there.
That counts against the hub. The set-up leaves out a network's delay, nodes and pods that change on the further workers,
and Jobs that go to them.
"""

import asyncio
import base64
import json
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import psutil
import typer

from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, on
from hub.api import conditions, resources
from hub.api.meta import Meta, new_object
from hub.api.resources import Key
from hub.install.worker_role import WORKER_ROLE
from hub.kube.client import Cluster
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import Sandbox
from hub.turns import in_batches

_SHAPE = replace(PLAIN, workers=PLAIN.workers + 1)
_HOME = "kueue-system"
_READS_IDENTITY = fleet_objects.rule(resources.NAMESPACES, "get")
_WARM_UP_JOBS = 50
_READY = "ready for work"
_WARM = "listed the manager's jobs"


async def _list_workers(manager: Cluster, names: Sequence[str]) -> None:
    listing = await manager.metadata(resources.MULTIKUEUE_CONFIGS, Key("", fleet_objects.NAME))
    assert listing
    await manager.patch(resources.MULTIKUEUE_CONFIGS, listing, {"spec": {"clusters": names}}, if_unchanged=False)


async def _set_aside(bench: Bench, shared: str) -> None:
    """Takes that worker out of the fleet, hides its identity, and fills 31 of the 32 cores of each of its nodes."""
    await _list_workers(bench.manager, [name for name in bench.sandbox.workers if name != shared])
    await bench.manager.call("DELETE", resources.MULTIKUEUE_CLUSTERS.path("", shared))
    cluster = await connect_trusted(str(bench.sandbox.kubeconfig(shared)))
    try:
        for role in await cluster.listed(resources.CLUSTER_ROLES):
            rules = [rule for rule in role.get("rules") or () if rule != _READS_IDENTITY]
            if role["metadata"]["name"].startswith((WORKER_ROLE, fleet_objects.NAME)):
                await cluster.patch(resources.CLUSTER_ROLES, Meta.of(role), {"rules": rules})
        for node in (each["metadata"]["name"] for each in await cluster.listed(resources.NODES)):
            container = {"name": "c", "image": "busybox", "resources": {"requests": {"cpu": "31"}}}
            spec = {"nodeName": node, "containers": [container]}
            await cluster.create(resources.PODS, new_object(resources.PODS, f"on-{node}", "default", spec=spec))
    finally:
        await cluster.close()


async def _register(manager: Cluster, name: str, kubeconfig: bytes) -> None:
    data = {"kubeconfig": base64.b64encode(kubeconfig + f"# {name}\n".encode()).decode()}
    await manager.create(*fleet_objects.named(resources.SECRETS, name, _HOME, data=data))
    source = {"clusterSource": {"kubeConfig": {"location": name}}}
    await manager.create(*fleet_objects.named(resources.MULTIKUEUE_CLUSTERS, name, spec=source))


async def _until_all_are_active(manager: Cluster) -> None:
    while True:
        statuses = [each.get("status", {}) for each in await manager.listed(resources.MULTIKUEUE_CLUSTERS)]
        shown = [status.get("conditions", ()) for status in statuses]
        assert not any(conditions.is_true(each, "Duplicate") for each in shown), "some workers count as one cluster"
        if all(conditions.is_true(each, "Active") for each in shown):
            return
        await asyncio.sleep(2)


async def _rate(bench: Bench, prefix: str, jobs: int) -> float:
    before = footprint.cpu_seconds(bench.hub())
    rate = await bench.sustain(prefix, jobs)
    milliseconds = 1000 * (footprint.cpu_seconds(bench.hub()) - before) / jobs
    print(f"  Sustained: {rate:.1f} Jobs/s, with {milliseconds:.1f} ms of the hub's CPU for each", flush=True)
    return rate


async def _takeover(sandbox: Sandbox, leader: psutil.Process, workers: int) -> None:
    """From the leader's death until a standby has every worker ready for work. That includes the lease's expiry."""
    ports = zip(("https", "http"), control.free_ports(2), strict=True)
    flags = [f"--{scheme}-address=127.0.0.1:{port}" for scheme, port in ports]
    found_by = {"KUBECONFIG": str(sandbox.kubeconfig()), "HUB_DATABASE_URL": sandbox.database_url}
    standby = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "hub", "serve", *flags, env=os.environ | found_by, stderr=asyncio.subprocess.PIPE
    )

    async def next_line_with(text: str) -> str:
        assert standby.stderr
        while text not in (line := (await standby.stderr.readline()).decode()):
            assert line, "the standby has exited"
        return line

    try:
        await next_line_with(_WARM)
        before, began = footprint.cpu_seconds(psutil.Process(standby.pid)), time.monotonic()
        leader.kill()
        ready = set[str]()
        while len(ready) < workers:
            ready.add(json.loads(await next_line_with(_READY))["worker"])
        seconds, cpu = time.monotonic() - began, footprint.cpu_seconds(psutil.Process(standby.pid)) - before
        print(f"  From SIGKILL until a standby has all ready for work: {seconds:.1f} s, and {cpu:.1f} s of its CPU")
    finally:
        if standby.returncode is None:
            standby.kill()
        await standby.communicate()


async def _measure(bench: Bench, workers: int, jobs: int, idle_seconds: int) -> None:
    *working, shared = bench.sandbox.workers
    await _set_aside(bench, shared)
    await bench.sustain("warm-up", _WARM_UP_JOBS)
    print(f"With {len(working)} workers", flush=True)
    with_few = await _rate(bench, "few", jobs)

    print(f"With {workers}, of which {workers - len(working)} share one API server and get no Job", flush=True)
    further, memory = [f"extra{number}" for number in range(workers - len(working))], footprint.mebibytes(bench.hub())
    began, kubeconfig = time.monotonic(), bench.sandbox.hub_kubeconfig(shared).read_bytes()
    await in_batches(partial(_register, bench.manager, name, kubeconfig) for name in further)
    await _list_workers(bench.manager, [*further, *working])
    await _until_all_are_active(bench.manager)
    print(f"  Registered and Active after {time.monotonic() - began:.0f} s", flush=True)
    server = psutil.Process(control.status(bench.sandbox).processes[f"{shared}-apiserver"])
    own, theirs = await asyncio.gather(
        *(footprint.share_of_a_core(each, idle_seconds) for each in (bench.hub(), server))
    )
    print(f"  Idle for {idle_seconds} s: {own:.1%} of a core. The shared API server takes {theirs:.1%}")
    memory, files = footprint.mebibytes(bench.hub()) - memory, bench.hub().num_fds()
    print(f"  For each further worker: {memory / len(further):.2f} MiB. Open files in all: {files}", flush=True)
    print(f"  That is {await _rate(bench, 'many', jobs) / with_few:.0%} of the rate with {len(working)}", flush=True)
    await _takeover(bench.sandbox, bench.hub(), workers)


def main(
    workers: Annotated[int, typer.Option(min=4, max=1000)] = 1000,
    jobs: Annotated[int, typer.Option(min=1, max=1000, help="For each rate.")] = 500,
    idle_seconds: Annotated[int, typer.Option(min=1, help="Each watch is renewed once in 120.")] = 120,
) -> None:
    print(f"A manager, 4 API servers for workers, Postgres and the hub, all on {footprint.machine()}")
    on(_SHAPE, partial(_measure, workers=workers, jobs=jobs, idle_seconds=idle_seconds))


if __name__ == "__main__":
    typer.run(main)
