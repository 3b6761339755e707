"""How fast one-pod Jobs get from the manager to three workers and back: with the hub, a bare forwarder, and Kueue.

Each gets a fresh sandbox and the same work. First single Jobs, for the time from submit to start. Then many, for
the sustained rate: until every Workload is closed and every remote Job is gone. The hub has its default settings.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, Latency, on
from benchmarks.harness.write_count import once_quiet
from hub.errors import HubError
from hub.sandbox import control, kueue_manifests
from hub.sandbox.layout import Shape


class Contender(StrEnum):
    HUB = "hub"
    FORWARDER = "forwarder"
    HUB_ON_KUEUE = "hub-on-kueue-workers"
    KUEUE_LIFTED = "kueue-lifted"
    KUEUE = "kueue"


@dataclass(frozen=True)
class Work:
    singles: int
    jobs: int
    submitters: int


@dataclass(frozen=True)
class Figures:
    latency: Latency
    rate: float
    cpu_milliseconds: float


async def _measure(bench: Bench, work: Work) -> Figures:
    sandbox, count = bench.sandbox, work.jobs
    async with _manager_process(bench) as process:
        latency = await bench.latency("single", work.singles)
        print(f"  Submit to start, {work.singles} single Jobs: {latency}", flush=True)
        before, _ = await once_quiet(sandbox)
        cpu_before = footprint.cpu_by_part(sandbox, process)
        rate = await bench.sustain("many", count, work.submitters)
        cpu = footprint.cpu_by_part(sandbox, process) - cpu_before
        after, _ = await once_quiet(sandbox)
        memory = footprint.mebibytes(process)
    print(f"  {count} Jobs from {work.submitters} submitters, until all is cleaned up: {rate:.2f} Jobs/s")
    print(f"  Its memory: {memory:.0f} MiB")
    print(f"  Calls to conversion webhooks per Job: {(after.conversions - before.conversions) / count:.1f}")
    _print_per_job("API writes per Job", after.writes - before.writes, 1 / count)
    _print_per_job("CPU per Job, in ms", cpu, 1 / count)
    return Figures(latency, rate, cpu[footprint.CONTENDER] / count)


@asynccontextmanager
async def _manager_process(bench: Bench) -> AsyncIterator[psutil.Process]:
    if bench.sandbox.shape.hub or bench.sandbox.shape.manager_kueue:
        yield bench.hub()
        return
    command = ["-m", "benchmarks.forwarder", str(bench.sandbox.directory)]
    forwarder = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    try:
        assert forwarder.stdout
        assert await forwarder.stdout.readline(), "the forwarder has exited"
        yield psutil.Process(forwarder.pid)
    finally:
        forwarder.kill()
        await forwarder.wait()


def _print_per_job(title: str, amounts: Counter[str], scale: float) -> None:
    print(f"  {title}: {amounts.total() * scale:.2f}")
    for what, amount in amounts.most_common():
        print(f"    {amount * scale:7.2f}  {what}", flush=True)


def _shapes(kueue: str | None, lifted: str | None, manifests: Path | None) -> dict[Contender, Shape]:
    shapes = {Contender.HUB: PLAIN, Contender.FORWARDER: replace(PLAIN, hub=False)}
    if not (kueue or lifted or manifests):
        return shapes
    if not (kueue and manifests):
        raise typer.BadParameter("comparing with Kueue takes both --kueue and --kueue-manifests")
    try:
        kueue_manifests.read(manifests)
        managers = {Contender.KUEUE_LIFTED: lifted, Contender.KUEUE: kueue}
        binaries = {contender: control.kueue_binary(given) for contender, given in managers.items() if given}
    except HubError as error:
        raise typer.BadParameter(str(error)) from None
    queued = replace(PLAIN, workers=0, kueue_workers=3, kueue=kueue, kueue_manifests=str(manifests))
    shapes[Contender.HUB_ON_KUEUE] = queued
    return shapes | {name: replace(queued, hub=False, manager_kueue=binary) for name, binary in binaries.items()}


def _compare(figures: dict[Contender, Figures]) -> None:
    for ours in filter(figures.__contains__, (Contender.HUB, Contender.HUB_ON_KUEUE)):
        for other in filter(figures.__contains__, (Contender.FORWARDER, Contender.KUEUE_LIFTED, Contender.KUEUE)):
            rate = figures[ours].rate / figures[other].rate
            latency = figures[ours].latency.median / figures[other].latency.median
            cpu = figures[ours].cpu_milliseconds / figures[other].cpu_milliseconds
            print(f"{ours} against {other}, times: {rate:.2f} the Jobs/s, {latency:.3f} the latency, {cpu:.3f} the CPU")


def main(
    singles: Annotated[int, typer.Option(min=2)] = 50,
    jobs: Annotated[int, typer.Option("--jobs", "--burst", min=1)] = 1000,
    submitters: Annotated[int, typer.Option(min=1)] = 16,
    kueue: Annotated[str | None, typer.Option(metavar="BINARY", help="A stock Kueue controller.")] = None,
    kueue_lifted: Annotated[
        str | None, typer.Option(metavar="BINARY", help="The same without its limit of requests to a worker.")
    ] = None,
    kueue_manifests: Annotated[Path | None, typer.Option(metavar="FILE", help="That release's manifests.")] = None,
    only: Annotated[list[Contender] | None, typer.Option(help="Can be repeated.")] = None,
) -> None:
    shapes, work, figures = _shapes(kueue, kueue_lifted, kueue_manifests), Work(singles, jobs, submitters), {}
    if missing := [contender for contender in only or () if contender not in shapes]:
        raise typer.BadParameter(f"{missing[0]} needs Kueue's binaries and manifests; see --help")
    print(f"A manager, 3 workers, Postgres and the submitters, all on {footprint.machine()}")
    for contender in only or shapes:
        print(f"\n{contender}", flush=True)
        figures[contender] = on(shapes[contender], lambda bench: _measure(bench, work))
    print()
    _compare(figures)


if __name__ == "__main__":
    typer.run(main)
