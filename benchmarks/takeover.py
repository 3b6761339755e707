"""How long work stands still when the leader is stopped, killed or frozen, with many Jobs on the manager.

The time runs from the signal until a Job that is submitted right after it starts on a worker.
"""

import asyncio
import os
import signal
import statistics
import sys
import time
from typing import Annotated

import typer

from benchmarks.harness.bench import PLAIN, Bench, on
from hub.sandbox import control

_SIGNALS = {"SIGTERM": signal.SIGTERM, "SIGKILL": signal.SIGKILL, "SIGSTOP": signal.SIGSTOP}
_WARM = "listed the manager's jobs"
_SETTLE_SECONDS = 3


async def _takeover(bench: Bench, signum: int, name: str) -> float:
    """The sandbox's own hub serves the webhooks, so it is the one that takes over."""
    sandbox = bench.sandbox
    ports = zip(("https", "http"), control.free_ports(2), strict=True)
    flags = [f"--{scheme}-address=127.0.0.1:{port}" for scheme, port in ports]
    found_by = {"KUBECONFIG": str(sandbox.kubeconfig()), "HUB_DATABASE_URL": sandbox.database_url}
    await asyncio.to_thread(control.stop_process, sandbox, "hub")
    leader = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "hub", "serve", *flags, env=os.environ | found_by, stderr=asyncio.subprocess.PIPE
    )
    try:
        assert leader.stderr
        while b"ready for work" not in (line := await leader.stderr.readline()):
            assert line, "the leader has exited"
        lists = sandbox.log("hub").read_text().count(_WARM)
        await asyncio.to_thread(control.start_process, sandbox, "hub")
        while sandbox.log("hub").read_text().count(_WARM) == lists:  # noqa: ASYNC110 - a log file has no event.
            await asyncio.sleep(0.1)
        await bench.submit(f"before-{name}")
        await bench.completed(f"before-{name}")
        await asyncio.sleep(_SETTLE_SECONDS)
        began = time.monotonic()
        leader.send_signal(signum)
        await bench.submit(name)
        await bench.completed(name)
        return bench.started[name] - began
    finally:
        if leader.returncode is None:
            leader.kill()
        await leader.wait()


def main(
    jobs: Annotated[int, typer.Option(min=0, help="Finished Jobs on the manager.")] = 5000,
    rounds: Annotated[int, typer.Option(min=1)] = 5,
) -> None:
    async def measure(bench: Bench) -> None:
        await bench.run_all((f"finished-{number}" for number in range(jobs)), submitters=16)
        print(f"From the signal until a new Job starts, with {jobs} finished Jobs, of {rounds} takeovers each")
        for label, signum in _SIGNALS.items():
            times = [await _takeover(bench, signum, f"{label.lower()}-{number}") for number in range(rounds)]
            print(f"  {label}: median {statistics.median(times):.1f} s, longest {max(times):.1f} s", flush=True)

    on(PLAIN, measure)


if __name__ == "__main__":
    typer.run(main)
