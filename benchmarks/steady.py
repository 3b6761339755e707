"""Whether the hub slows down or grows while Jobs come at a steady rate for a long time.

The Jobs have a time to live, since the hub caches every Job for as long as the manager has it.
"""

import asyncio
import time
from typing import Annotated

import typer

from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, Latency, on

_TIME_TO_LIVE_SECONDS = 60


async def _submit_steadily(bench: Bench, rate: float, seconds: float, submitted: dict[str, float]) -> None:
    """By the clock, whether or not the hub keeps up."""
    began = time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for number in range(round(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            submitted[name := f"steady-{number}"] = time.monotonic()
            tasks.create_task(bench.submit(name))


async def _measure(bench: Bench, rate: float, minutes: int, step: int) -> None:
    bench.additions["default"] = {"spec": {"ttlSecondsAfterFinished": _TIME_TO_LIVE_SECONDS}}
    hub = bench.hub()
    submitted: dict[str, float] = {}
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_submit_steadily(bench, rate, 60 * minutes, submitted))
        for minute in range(step, minutes + 1, step):
            began, done_before, cpu_before = time.monotonic(), _cleaned_up(bench), footprint.cpu_seconds(hub)
            await asyncio.sleep(60 * step)
            done, cpu = _cleaned_up(bench) - done_before, footprint.cpu_seconds(hub) - cpu_before
            recent = {name: moment for name, moment in submitted.items() if moment >= began and name in bench.started}
            print(
                f"Minute {minute:3}: {done / (time.monotonic() - began):.2f} Jobs/s, "
                f"{len(submitted) - _cleaned_up(bench)} under way, {footprint.mebibytes(hub):.1f} MiB, "
                f"{1000 * cpu / done:.1f} ms of CPU a Job; submit to start: {Latency.between(recent, bench.started)}",
                flush=True,
            )


def _cleaned_up(bench: Bench) -> int:
    """Jobs that are Complete on the manager, and gone from their worker."""
    return sum(bench.stand_in.deleted[name].is_set() for name in bench.completed_at)


def main(
    rate: Annotated[float, typer.Option(min=0.1, help="Jobs a second. The default is a million a day.")] = 11.6,
    minutes: Annotated[int, typer.Option(min=1, max=170)] = 60,
    step: Annotated[int, typer.Option(min=1, help="Minutes from one line of figures to the next.")] = 5,
) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {footprint.machine()}")
    on(PLAIN, lambda bench: _measure(bench, rate, minutes, step))


if __name__ == "__main__":
    typer.run(main)
