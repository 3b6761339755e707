"""What size does to the hub: many pending Jobs in the API, many workers, and a very long backlog."""

import asyncio
import base64
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.backlog import measure_backlog
from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, on
from benchmarks.harness.write_count import once_quiet
from benchmarks.kept_back import measure_kept_back
from hub.api import conditions, resources
from hub.api.meta import Meta, new_object
from hub.api.resources import Key
from hub.sandbox import fleet_objects

_SINGLES = 50
_IDLE_SECONDS = 30
_BUSY = 0.5
_CROWDED = "crowded"


class Part(StrEnum):
    PENDING = "pending"
    WORKERS = "workers"
    BACKLOG = "backlog"
    KEPT_BACK = "kept-back"


async def _pending(bench: Bench, count: int) -> None:
    prefix = f"run{int(time.time())}"
    if await bench.manager.get(resources.NAMESPACES, Key("", _CROWDED)) is None:
        print(f"  Submit to start, with none pending: {await bench.latency(f'{prefix}-alone', _SINGLES)}", flush=True)
        await bench.add_queue(_CROWDED, nodes=0)
        began = time.monotonic()
        accepted = await bench.submit_all((f"pending-{number}" for number in range(count)), 16, _CROWDED)
        print(f"  Submitted {len(accepted)} Jobs to a queue without quota in {time.monotonic() - began:.0f} s")
        (writes, _, _), quiet_at = await once_quiet(bench.sandbox)
        print(f"  Quiet after {quiet_at - began:.0f} s and {writes.total() / count:.1f} writes a Job", flush=True)
    await once_quiet(bench.sandbox)
    print(f"  Submit to start in another queue: {await bench.latency(f'{prefix}-beside', _SINGLES)}", flush=True)
    await _at_rest(bench)
    began = await bench.restart_hub()
    await bench.submit(name := f"{prefix}-restarted")
    await bench.completed(name)
    print(f"  From a restart until a new Job starts: {bench.started[name] - began:.1f} s", flush=True)
    await once_quiet(bench.sandbox)
    await _at_rest(bench)


async def _at_rest(bench: Bench) -> float:
    while await footprint.share_of_a_core(bench.hub(), 3) > _BUSY:
        print("  Still at work")
    share, memory = await footprint.share_of_a_core(bench.hub(), _IDLE_SECONDS), footprint.mebibytes(bench.hub())
    print(f"  Idle for {_IDLE_SECONDS} s: {share:.1%} of a core, {memory:.0f} MiB", flush=True)
    return memory


async def _workers(bench: Bench, count: int) -> None:
    """The further workers are more names for the sandbox's three. Each has its own client, watches and caches."""
    sandbox, manager = bench.sandbox, bench.manager
    await bench.latency("few", 2)
    print(f"  With {len(sandbox.workers)} workers:")
    before, names = await _at_rest(bench), [f"extra{number}" for number in range(count - len(sandbox.workers))]
    for number, name in enumerate(names):
        kubeconfig = base64.b64encode(sandbox.hub_kubeconfig(sandbox.workers[number % 3]).read_bytes()).decode()
        source = {"clusterSource": {"kubeConfig": {"location": name}}}
        await manager.create(
            *fleet_objects.named(resources.SECRETS, name, "kueue-system", data={"kubeconfig": kubeconfig})
        )
        await manager.create(
            resources.MULTIKUEUE_CLUSTERS, new_object(resources.MULTIKUEUE_CLUSTERS, name, spec=source)
        )
    listing = await manager.get(resources.MULTIKUEUE_CONFIGS, Key("", fleet_objects.NAME))
    assert listing
    await manager.patch(resources.MULTIKUEUE_CONFIGS, Meta.of(listing), {"spec": {"clusters": sandbox.workers + names}})
    while True:
        workers = (await manager.call("GET", resources.MULTIKUEUE_CLUSTERS.path()))["items"]
        if all(conditions.is_true(each.get("status", {}).get("conditions", ()), "Active") for each in workers):
            break
        await asyncio.sleep(1)
    await asyncio.sleep(20)  # For the connections that only the first checks needed to close.
    print(f"  With {len(workers)}, which share three API servers:")
    after = await _at_rest(bench)
    print(f"  For each further worker: {(after - before) / len(names):.2f} MiB")
    print(f"  Submit to start: {await bench.latency('many', _SINGLES)}")


def main(
    only: Annotated[list[Part] | None, typer.Option(help="Can be repeated.")] = None,
    pending: Annotated[int, typer.Option(min=1)] = 20_000,
    workers: Annotated[int, typer.Option(min=4, max=1000)] = 100,
    backlog: Annotated[int, typer.Option(min=1000)] = 1_000_000,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keeps the sandbox with the pending Jobs, or uses it again.")
    ] = None,
) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {footprint.machine()}")
    for part in only or Part:
        print(f"\n{part}", flush=True)
        if part is Part.PENDING:
            on(PLAIN, lambda bench: _pending(bench, pending), keep)
        elif part is Part.WORKERS:
            on(PLAIN, lambda bench: _workers(bench, workers))
        elif part is Part.BACKLOG:
            on(PLAIN, lambda bench: measure_backlog(bench, backlog))
        else:
            on(PLAIN, lambda bench: measure_kept_back(bench, backlog))


if __name__ == "__main__":
    typer.run(main)
