"""How far estimated starts are from the real ones, on the traces of `backfill.py`, and what a forecast costs.

A trace is replayed twice. The first replay gives the real starts. The second stops as each of a seeded sample of
the jobs that have to wait arrives, and makes the forecast that the leader would make then.
"""

import gc
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.decisions.backfill import GPU, Layout, Queueing, gpus_of, jobs_in, scenario, size_for
from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.config import Config
from hub.controllers.reporting.estimator import RUN_SECONDS
from hub.errors import ConfigError
from hub.scheduling.estimates.estimate import Estimates
from hub.scheduling.estimates.forecast import Forecast
from hub.scheduling.estimates.present import Present
from hub.scheduling.estimates.run_times import History
from hub.scheduling.simulator.fleet import SimulatedFleet
from hub.scheduling.simulator.replay import START, Replay, Stream
from hub.scheduling.simulator.simulation import Simulation

_MINUTE, _NEAR_MINUTES = timedelta(minutes=1), 10
_COLUMNS = ("waited", "sampled", "timed", "median wait", "error", "p90", "worst", "within 10", "later", "kept")
# GPUs in the fleet, and jobs that run or wait.
_SIZES = ((256, 200), (4_000, 3_000), (16_000, 25_000))
_SHAPES = ((1, 1), (1, 1), (1, 2), (1, 4), (1, 8), (2, 8))


class Measured(NamedTuple):
    estimates: Estimates
    copy_seconds: float
    run_seconds: float
    longest_step: float


def _simulation(jobs: Sequence[Stream], queueing: Queueing, layout: Layout, gpus: int) -> Simulation:
    setting = scenario(queueing, layout, gpus, max(map(gpus_of, jobs)))
    return Replay(setting.policy, Config(), jobs, fleet=SimulatedFleet(setting.workers)).simulation


def _forecast(simulation: Simulation, until: Key | None = None) -> Measured:
    """With the leader's limits. It can stop early, once one workload has its estimate."""
    began, cache = time.process_time(), simulation.scheduler_cache
    present = Present.of(simulation.policy, cache, simulation.workloads.get, simulation.now)
    forecast = Forecast(present, History(), Config().admission_fair_sharing)
    copying = [time.process_time() - began, *_timed(forecast.prepare(simulation.fleet.snapshot(cache.worker_usage)))]
    longest, spent, found = max(copying), 0.0, forecast.estimates.by_key
    for seconds in _timed(forecast.run()):
        longest, spent = max(longest, seconds), spent + seconds
        if spent > RUN_SECONDS or until in found:
            break
    return Measured(forecast.estimates, sum(copying), spent, longest)


def _timed(steps: Iterator[None]) -> Iterator[float]:
    began = time.process_time()
    for _ in steps:
        yield time.process_time() - began
        began = time.process_time()


def _accuracy(jobs: Sequence[Stream], queueing: Queueing, layout: Layout, sample: int, seed: int) -> None:
    gpus = size_for(jobs)
    starts: dict[Key, datetime] = {}
    reserved: dict[Key, datetime] = {}
    for _, new, at in _simulation(jobs, queueing, layout, gpus).run():
        if new.admitted_at and at > new.submitted_at:
            starts.setdefault(new.key, new.admitted_at)
        if new.reserved_start and not new.reserved_start.is_open_ended:
            reserved.setdefault(new.key, new.reserved_start.at)
    chosen = set(random.Random(seed).sample(sorted(starts), min(sample, len(starts))))
    simulation, waits, errors = _simulation(jobs, queueing, layout, gpus), [], []
    for old, new, at in simulation.run():
        if old is None and new.key in chosen:
            waits.append((starts[new.key] - at) / _MINUTE)
            if (estimate := _forecast(simulation, new.key).estimates.by_key.get(new.key)) and estimate.start:
                errors.append((starts[new.key] - estimate.start) / _MINUTE)
    if len(errors) < 2:
        print(f"  {layout:9}{queueing:16}{len(starts)} waited, and {len(errors)} got a time")
        return
    kept, off = sum(starts.get(key, at) <= at for key, at in reserved.items()), list(map(abs, errors))
    figures = (
        *map(str, (len(starts), len(chosen), len(errors))),
        *(f"{each:.0f}" for each in (statistics.median(waits), statistics.median(off))),
        f"{statistics.quantiles(off, n=10, method='inclusive')[-1]:.0f}",
        f"{max(off):.0f}",
        f"{sum(each <= _NEAR_MINUTES for each in off) / len(errors):.0%}",
        f"{sum(error > 0 for error in errors) / len(errors):.0%}",
        f"{kept} of {len(reserved)}" if reserved else "-",
    )
    print(f"  {layout:9}{queueing:16}" + "".join(f"{each:>12}" for each in figures), flush=True)


def _cost(like: Stream, queueing: Queueing, gpus: int, count: int) -> None:
    """All jobs arrive at once, with limits of 10 minutes to a day. The forecast is made as the first one ends."""
    chance, jobs = random.Random(0), []
    for pods, each in chance.choices(_SHAPES, k=count):
        requests, seconds = ((GPU, each * UNIT),), chance.randrange(600, 86400)
        pod_set = replace(like.demand.pod_sets[0], count=pods, requests=requests, charges=requests)
        demand = replace(like.demand, pod_sets=(pod_set,), deadline_seconds=seconds)
        jobs.append(replace(like, demand=demand, runtime=timedelta(seconds=seconds), start=timedelta()))
    simulation = _simulation(jobs, queueing, Layout.WORKERS, gpus)
    next(change for change in simulation.run() if change.at > START)
    waiting = len(simulation.scheduler_cache.spots)
    found, copying, running, longest = _forecast(simulation)
    print(
        f"  {queueing:16}{gpus // 8:5} nodes, {len(simulation.workloads) - waiting:5} run, {waiting:5} wait: "
        f"{copying:.2f} s to copy and {running:.2f} s to run, in steps of at most {longest * 1000:.0f} ms; "
        f"{len(found.by_key)} get an estimate",
        flush=True,
    )


def main(
    folder: Annotated[Path, typer.Argument(exists=True, help="A folder of CSV traces, or one trace.")],
    layouts: Annotated[list[Layout] | None, typer.Option("--layout", help="Default: quota.")] = None,
    policies: Annotated[list[Queueing] | None, typer.Option("--policy", help="Default: all.")] = None,
    sample: Annotated[int, typer.Option(min=0, help="How many waiting jobs to estimate. With 0, none.")] = 100,
    overestimate: Annotated[float, typer.Option(min=1, max=100, help="Limits are 1 to so many times too long.")] = 1,
    seed: Annotated[int, typer.Option(help="For the sample and the limits.")] = 0,
    cost: Annotated[bool, typer.Option(help="Also time forecasts for large fleets.")] = True,
) -> None:
    if not (files := sorted(folder.glob("*.csv")) if folder.is_dir() else [folder]):
        raise typer.BadParameter(f"{folder} has no CSV files")
    for file in files:
        try:
            jobs = jobs_in(file, seed, overestimate)
        except (ConfigError, OSError, UnicodeError) as error:
            raise typer.BadParameter(f"{file}: {error}") from None
        if not sample:
            continue
        print(f"{file.stem}: {len(jobs)} jobs on {size_for(jobs)} GPUs")
        print(f"  {'Minutes':25}" + "".join(f"{column:>12}" for column in _COLUMNS))
        for layout in layouts or [Layout.QUOTA]:
            for queueing in policies or Queueing:
                _accuracy(jobs, queueing, layout, sample, seed)
    if cost:
        print("One forecast, on four workers with nodes of 8 GPUs")
        for gpus, count in _SIZES:
            for queueing in policies or Queueing:
                _cost(jobs[0], queueing, gpus, count)


if __name__ == "__main__":
    gc.set_threshold(100_000, 10, 20)  # As in `hub serve`.
    typer.run(main)
