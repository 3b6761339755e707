"""How long a restarted hub takes until a new Job starts: the present code's, and a release's on the same objects."""

import asyncio
import compileall
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
import typer

from benchmarks.harness import footprint
from benchmarks.harness.bench import Bench
from hub.sandbox import control
from hub.sandbox.layout import LOOPBACK, MANAGER, Sandbox

PRESENT = "The present code"
_ROOT = Path(__file__).parents[1]


@contextmanager
def source_trees(release: str | None) -> Iterator[dict[str, Path]]:
    """By title. A release runs with today's libraries, and like the present code from compiled modules."""
    with tempfile.TemporaryDirectory() as directory:
        trees = {PRESENT: _ROOT}
        if release:
            archive = subprocess.run(["git", "-C", _ROOT, "archive", release], capture_output=True)
            if archive.returncode:
                raise typer.BadParameter(f"Git has no revision {release}: {archive.stderr.decode().strip()}")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(directory, filter="data")
            trees[f"Release {release}"] = Path(directory)
        for root in trees.values():
            compileall.compile_dir(root / "hub", quiet=1)
        yield trees


async def measure_restarts(bench: Bench, trees: dict[str, Path], restarts: int) -> None:
    """The trees take turns, so that a change in the machine's speed affects them alike."""
    seconds: dict[str, list[float]] = {title: [] for title in trees}
    await asyncio.to_thread(control.stop_process, bench.sandbox, "hub")
    try:
        for _ in range(restarts):
            for title, root in trees.items():
                taken, cpu = await _until_a_job_starts(bench, root)
                seconds[title].append(taken)
                print(f"  {title}: {taken:.1f} s from a restart until a new Job starts, {cpu:.1f} s of CPU", flush=True)
    finally:
        await asyncio.to_thread(control.start_process, bench.sandbox, "hub")
    medians = {title: statistics.median(times) for title, times in seconds.items()}
    for title, median in medians.items():
        comparison = "" if title == PRESENT else f". The present code takes {medians[PRESENT] / median:.2f} of that"
        print(f"  {title}: median {median:.1f} s{comparison}")


async def _until_a_job_starts(bench: Bench, root: Path) -> tuple[float, float]:
    """The seconds that pass, and the hub's CPU time."""
    name, began = f"restarted-{time.time_ns()}", time.monotonic()
    async with _serving(bench.sandbox, root) as hub:
        await bench.submit(name)
        await bench.completed(name)
        return bench.started[name] - began, footprint.cpu_seconds(hub)


@asynccontextmanager
async def _serving(sandbox: Sandbox, root: Path) -> AsyncIterator[psutil.Process]:
    """That tree's hub in the place of the sandbox's own, from when it serves its webhooks."""
    environment = os.environ | {
        "PYTHONPATH": str(root),
        "KUBECONFIG": str(sandbox.kubeconfig(MANAGER)),
        "HUB_DATABASE_URL": sandbox.database_url_of(MANAGER),
    }
    command = ["-P", "-m", "hub", "serve", *sandbox.hub_flags_on(MANAGER)]
    with sandbox.log("hub").open("ab") as log:
        hub = await asyncio.create_subprocess_exec(sys.executable, *command, env=environment, stdout=log, stderr=log)
    try:
        while not await _is_ready(sandbox):
            assert hub.returncode is None, f"the hub of {root} has exited; see {sandbox.log('hub')}"
            await asyncio.sleep(0.05)
        yield psutil.Process(hub.pid)
    finally:
        with suppress(ProcessLookupError):
            hub.terminate()
        await hub.wait()


async def _is_ready(sandbox: Sandbox) -> bool:
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://{LOOPBACK}:{sandbox.queue_port(MANAGER, 'http')}/readyz") as answer:
            return answer.ok
    return False
