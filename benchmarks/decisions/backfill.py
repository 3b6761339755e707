"""The waits under each queueing policy, on traces of real GPU clusters.

It is made for Microsoft's ITP trace (github.com/microsoft/elasticflow-traces, MIT licence, from the ElasticFlow paper,
ASPLOS 2023), and takes any trace that `hub simulate` does. Each job declares a limit of 1 to 3 times its duration.
"""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hub.api import quantity
from hub.api.extensions import annotations
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, MULTIKUEUE_CONFIGS, RESOURCE_FLAVORS
from hub.config import Config
from hub.errors import ConfigError
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.simulator import trace
from hub.scheduling.simulator.entries import streams_of
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.fleet import SimulatedFleet
from hub.scheduling.simulator.load import DescribedWorker
from hub.scheduling.simulator.replay import Replay, Stream
from hub.scheduling.simulator.scenario import Scenario, scenario_of

GPU = "nvidia.com/gpu"
_QUEUE = "all"
_NODE, _WORKERS, _LARGE = 8, 4, 32
_MEAN_USE = 0.55


class Queueing(StrEnum):
    BEST_EFFORT = "BestEffortFIFO"
    STRICT = "StrictFIFO"
    BACKFILL = "Backfill"


class Layout(StrEnum):
    QUOTA = "quota"
    """GPUs are only counted."""
    WORKERS = "workers"
    """Four workers with nodes of 8 GPUs, and the default placement, which spreads."""
    PACKED = "packed"
    """The same, with the strategy Pack and pack-nodes."""


def jobs_in(file: Path, seed: int, most_overestimate: float = 3) -> list[Stream]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        entries = trace.parse(lines, trace.TraceRules(_QUEUE)).entries
    chance = random.Random(seed)
    limits = (math.ceil(each.runtime.total_seconds() * chance.uniform(1, most_overestimate)) for each in entries)
    limited = [replace(each, queue=_QUEUE, deadline_seconds=n) for each, n in zip(entries, limits, strict=True)]
    return streams_of(limited, scenario(Queueing.BEST_EFFORT, Layout.QUOTA, 0, 0).policy, Config())


def gpus_of(job: Stream) -> int:
    return requested(job.demand.pod_sets)[GPU] // quantity.UNIT


def size_for(jobs: Sequence[Stream]) -> int:
    """The GPUs, in steps of one node for each worker, of which the jobs use at most 55% on average.

    That is 160 for cluster02 of the ITP trace, and 256 for cluster03.
    """
    span = max(job.start for job in jobs).total_seconds() or 1
    mean, step = sum(gpus_of(job) * job.runtime.total_seconds() for job in jobs) / span, _NODE * _WORKERS
    return math.ceil(max(mean / _MEAN_USE, *map(gpus_of, jobs)) / step) * step


def nodes_by_worker(gpus: int, largest_job: int) -> list[int]:
    """As equal as they can be, if the first is to hold the largest job."""
    nodes = gpus // _NODE
    first = min(nodes, max(math.ceil(nodes / _WORKERS), math.ceil(largest_job / _NODE)))
    others = [len(range(index, nodes - first, _WORKERS - 1)) for index in range(_WORKERS - 1)]
    return [count for count in (first, *others) if count]


def scenario(queueing: Queueing, layout: Layout, gpus: int, largest_job: int) -> Scenario:
    quota = {"name": "gpus", "resources": [{"name": GPU, "nominalQuota": gpus}]}
    spec: Json = {"resourceGroups": [{"coveredResources": [GPU], "flavors": [quota]}]}
    queue = new_object(CLUSTER_QUEUES, _QUEUE, spec=spec)
    if queueing is Queueing.BACKFILL:
        queue["metadata"]["annotations"] = {annotations.QUEUEING.key: queueing.value}
    else:
        queue["spec"]["queueingStrategy"] = queueing.value
    workers = [
        DescribedWorker.model_validate({"name": f"w{index}", "nodes": [{"count": count, "allocatable": {GPU: _NODE}}]})
        for index, count in enumerate([] if layout is Layout.QUOTA else nodes_by_worker(gpus, largest_job))
    ]
    manifests = [new_object(RESOURCE_FLAVORS, "gpus"), queue]
    if layout is Layout.PACKED:
        config = new_object(MULTIKUEUE_CONFIGS, "fleet", spec={"clusters": [worker.name for worker in workers]})
        config["metadata"]["annotations"] = {annotations.STRATEGY.key: "Pack", annotations.PACK_NODES.key: "true"}
        manifests.append(config)
    return scenario_of(manifests, Config(), workers)


def _measure(jobs: Sequence[Stream], queueing: Queueing, layout: Layout, gpus: int) -> None:
    began, setting = time.process_time(), scenario(queueing, layout, gpus, max(map(gpus_of, jobs)))
    everyone, large = Figures(), Figures()
    for story in Replay(setting.policy, Config(), jobs, fleet=SimulatedFleet(setting.workers)).run():
        everyone.add(story)
        if gpus_of(story.stream) >= _LARGE:
            large.add(story)
    waits = (everyone.mean_wait, large.wait(1), everyone.wait(1))
    hours = "".join(f"{'-' if wait is None else format(wait / 3600, '.2f'):>16}" for wait in waits)
    never = everyone.submitted - everyone.finished
    remark = f"  {never} never ran: {everyone.stuck}" if never else ""
    print(f"  {layout:9}{queueing:16}{hours}{time.process_time() - began:10.1f}{remark}", flush=True)


def _sizes(options: Sequence[str], files: Sequence[Path]) -> dict[Path, int]:
    sizes: dict[Path, int] = {}
    for option in options:
        name, _, number = option.partition("=")
        meant = [file for file in files if name in file.stem]
        if not (meant and number.isdecimal() and int(number) >= _NODE):
            raise typer.BadParameter(f"{option!r} must be part of a trace's name and its GPUs, as in cluster02=160")
        sizes |= dict.fromkeys(meant, int(number))
    return sizes


def main(
    folder: Annotated[Path, typer.Argument(exists=True, help="A folder of CSV traces, or one trace.")],
    gpus: Annotated[
        list[str] | None, typer.Option(metavar="NAME=GPUS", help="Default: so that 55% are in use on average.")
    ] = None,
    layouts: Annotated[list[Layout] | None, typer.Option("--layout", help="Default: all.")] = None,
    policies: Annotated[list[Queueing] | None, typer.Option("--policy", help="Default: all.")] = None,
    seed: Annotated[int, typer.Option(help="For the limits.")] = 0,
) -> None:
    if not (files := sorted(folder.glob("*.csv")) if folder.is_dir() else [folder]):
        raise typer.BadParameter(f"{folder} has no CSV files")
    sizes = _sizes(gpus or (), files)
    for file in files:
        try:
            jobs = jobs_in(file, seed)
        except (ConfigError, OSError, UnicodeError) as error:
            raise typer.BadParameter(f"{file}: {error}") from None
        size = sizes.get(file) or size_for(jobs)
        nodes = ", ".join(map(str, nodes_by_worker(size, max(map(gpus_of, jobs)))))
        print(f"{file.stem}: {len(jobs)} jobs on {size} GPUs, or on workers of {nodes} nodes")
        print(f"  {'Hours':25}{'mean wait':>16}{f'longest, {_LARGE}+':>16}{'longest of all':>16}{'s of CPU':>10}")
        for layout in layouts or Layout:
            for queueing in policies or Queueing:
                _measure(jobs, queueing, layout, size)


if __name__ == "__main__":
    typer.run(main)
