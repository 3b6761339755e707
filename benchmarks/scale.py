"""What size does to the hub: many pending Jobs in the API, and a very long backlog."""

import time
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.backlog import measure_backlog
from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, on
from benchmarks.harness.write_count import once_quiet
from benchmarks.kept_back import measure_kept_back
from benchmarks.restart import measure_restarts, source_trees
from hub.api import resources
from hub.api.resources import Key

_SINGLES = 50
_IDLE_SECONDS = 15
_BUSY = 0.5
_CROWDED = "crowded"


class Part(StrEnum):
    PENDING = "pending"
    BACKLOG = "backlog"
    KEPT_BACK = "kept-back"


async def _pending(bench: Bench, count: int, trees: dict[str, Path], restarts: int) -> None:
    prefix = f"run{int(time.time())}"
    if await bench.manager.get(resources.NAMESPACES, Key("", _CROWDED)) is None:
        print(f"  Submit to start, with none pending: {await bench.latency(f'{prefix}-alone', _SINGLES)}", flush=True)
        await bench.add_queue(_CROWDED, nodes=0)
        before, _ = await once_quiet(bench.sandbox)
        began = time.monotonic()
        accepted = await bench.submit_all((f"pending-{number}" for number in range(count)), 16, _CROWDED)
        print(f"  Submitted {len(accepted)} Jobs to a queue without quota in {time.monotonic() - began:.0f} s")
        after, quiet_at = await once_quiet(bench.sandbox)
        writes = after.writes - before.writes
        print(f"  Quiet after {quiet_at - began:.0f} s and {writes.total() / count:.1f} writes a Job", flush=True)
    await once_quiet(bench.sandbox)
    print(f"  Submit to start in another queue: {await bench.latency(f'{prefix}-beside', _SINGLES)}", flush=True)
    await _at_rest(bench)
    await measure_restarts(bench, trees, restarts)


async def _at_rest(bench: Bench) -> None:
    while await footprint.share_of_a_core(bench.hub(), 3) > _BUSY:
        print("  Still at work")
    share, memory = await footprint.share_of_a_core(bench.hub(), _IDLE_SECONDS), footprint.mebibytes(bench.hub())
    print(f"  Idle for {_IDLE_SECONDS} s: {share:.1%} of a core, {memory:.0f} MiB", flush=True)


def main(
    only: Annotated[list[Part] | None, typer.Option(help="Can be repeated.")] = None,
    pending: Annotated[int, typer.Option(min=1)] = 20_000,
    restarts: Annotated[int, typer.Option(min=1)] = 3,
    release: Annotated[
        str | None, typer.Option(metavar="REVISION", help="Also restarts that Git revision's hub on the pending Jobs.")
    ] = None,
    backlog: Annotated[int, typer.Option(min=1000)] = 1_000_000,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keeps the sandbox with the pending Jobs, or uses it again.")
    ] = None,
) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {footprint.machine()}")
    for part in only or Part:
        print(f"\n{part}", flush=True)
        if part is Part.PENDING:
            with source_trees(release) as trees:
                on(PLAIN, partial(_pending, count=pending, trees=trees, restarts=restarts), keep)
        elif part is Part.BACKLOG:
            on(PLAIN, lambda bench: measure_backlog(bench, backlog))
        else:
            on(PLAIN, lambda bench: measure_kept_back(bench, backlog))


if __name__ == "__main__":
    typer.run(main)
