"""Whether a long submission that a dependency or its cap keeps back costs memory, or slows another queue."""

import asyncio
import json
import tempfile
from pathlib import Path

from benchmarks.backlog import SHORT, dispatch_rate, run_hub
from benchmarks.harness import footprint
from benchmarks.harness.bench import Bench, job
from benchmarks.harness.stand_in import ENDLESS
from benchmarks.harness.write_count import once_quiet
from hub.api import keys
from hub.api.meta import Meta
from hub.api.resources import JOBS, WORKLOADS

_CAP = 10
_NODES = 1
_IDLE_SECONDS = 10


async def _beside(bench: Bench, folder: Path, name: str) -> None:
    """A new hub each time, so that its memory is not that of earlier runs or of the upload."""
    print(f"  {name}", flush=True)
    await bench.restart_hub()
    await dispatch_rate(bench, folder, name, SHORT)
    await bench.completed(f"{name}-{SHORT - 1}")
    await once_quiet(bench.sandbox)
    share, memory = await footprint.share_of_a_core(bench.hub(), _IDLE_SECONDS), footprint.mebibytes(bench.hub())
    running = sum(each.startswith("sweep-") for each in bench.started)
    print(f"  Hub: {memory:.0f} MiB, and {share:.1%} of a core when idle. Jobs of the sweep started: {running}")
    # Finished Jobs stay for some minutes, and would count towards the next run's memory.
    for resource in (JOBS, WORKLOADS):
        for manifest in await bench.manager.listed(resource, "default"):
            await bench.manager.delete(resource, Meta.of(manifest))
    await once_quiet(bench.sandbox)


async def measure_kept_back(bench: Bench, count: int) -> None:
    await bench.add_queue(ENDLESS, _NODES)
    gate, point = job("gate", ENDLESS), job("sweep", ENDLESS)
    point["metadata"]["annotations"] = {keys.AFTER_ANY: "gate"}
    with tempfile.TemporaryDirectory() as name:
        folder, there = Path(name), ("--namespace", ENDLESS)
        await _beside(bench, folder, "before")

        for manifest, flags in ((gate, ()), (point, ("--count", count, "--max-running", _CAP))):
            (file := folder / "kept.json").write_text(json.dumps(manifest))
            await run_hub(bench, "submit", "-f", file, "--name", manifest["metadata"]["name"], *flags, *there)
        await _beside(bench, folder, "blocked")

        await run_hub(bench, "cancel", "gate", *there)
        while f"sweep-{_CAP - 1}" not in bench.started:  # noqa: ASYNC110 - nothing announces it.
            await asyncio.sleep(0.1)
        await _beside(bench, folder, "capped")

        await run_hub(bench, "cancel", "--submission", "sweep", *there)
        await _beside(bench, folder, "cancelled")
