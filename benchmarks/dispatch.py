"""How fast the hub moves one-pod Jobs from the manager to three plain workers and back.

First single Jobs, for the time from submit to start; then a burst, for Jobs per second from
submit to Complete on the manager. The hub runs with its default settings.
"""

import asyncio
import statistics
import time
from typing import Annotated

import psutil
import typer

from benchmarks.bench import Bench, on_three_workers
from benchmarks.write_count import count_writes
from hub.sandbox import control

_WARM_UP_JOBS = 5
_QUIET_SECONDS = 3


async def _singles(bench: Bench, count: int) -> None:
    latencies = []
    for number in range(_WARM_UP_JOBS + count):
        name, submitted = f"single-{number}", time.monotonic()
        await bench.submit(name)
        await bench.completed(name)
        latencies.append(1000 * (bench.started[name] - submitted))
        await asyncio.sleep(0.1)
    measured = latencies[_WARM_UP_JOBS:]
    median, p90 = statistics.median(measured), statistics.quantiles(measured, n=10)[-1]
    print(f"Submit to start, {count} single Jobs: median {median:.0f} ms, 90th percentile {p90:.0f} ms")


async def _burst(bench: Bench, count: int, submitters: int) -> None:
    sandbox = bench.sandbox
    hub = psutil.Process(control.status(sandbox).processes["hub"])
    await asyncio.sleep(_QUIET_SECONDS)
    writes_before, cpu_before = await count_writes(sandbox), sum(hub.cpu_times()[:2])
    began = time.monotonic()
    accepted = await bench.run_all((f"burst-{number}" for number in range(count)), submitters)
    seconds = time.monotonic() - began
    # Cleaning up counts towards the writes and the CPU.
    writes = await count_writes(sandbox)
    while True:
        await asyncio.sleep(_QUIET_SECONDS)
        writes, earlier = await count_writes(sandbox), writes
        if writes == earlier:
            break
    writes -= writes_before
    cpu = sum(hub.cpu_times()[:2]) - cpu_before
    print(f"Burst of {count} Jobs from {submitters} submitters: {accepted / seconds:.1f} Jobs/s")
    print(f"Submissions refused: {count - accepted}")
    print(f"Hub: {1000 * cpu / count:.1f} ms of CPU per Job, {hub.memory_info().rss / 2**20:.0f} MiB resident")
    print(f"API writes per Job, all clusters: {writes.total() / count:.2f}")
    for what, number in sorted(writes.items()):
        print(f"  {number / count:6.3f}  {what}")


def main(
    singles: Annotated[int, typer.Option(min=2)] = 50,
    burst: Annotated[int, typer.Option(min=1)] = 1000,
    submitters: Annotated[int, typer.Option(min=1)] = 16,
) -> None:
    async def measure(bench: Bench) -> None:
        await _singles(bench, singles)
        await _burst(bench, burst, submitters)

    on_three_workers(measure)


if __name__ == "__main__":
    typer.run(main)
