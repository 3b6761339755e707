"""How fast the backlog is filled, and whether its length slows dispatch. It uses the commands, as a user would."""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness import footprint
from benchmarks.harness.bench import Bench, job
from benchmarks.harness.write_count import once_quiet
from hub.api.model import Json

SHORT = 1000
# The rate is taken between these two completions: after the start-up, and before a short backlog runs dry.
_FROM, _UNTIL = 100, 800
_DISTINCT = 100_000
_CLOSED = "closed"


def _manifest(name: str, namespace: str, seed: str) -> Json:
    manifest = job(name, namespace)
    manifest["metadata"]["labels"]["seed"] = f"s{seed}"
    manifest["spec"]["template"]["spec"]["containers"][0]["args"] = ["train", f"--seed={seed}"]
    return manifest


async def run_hub(bench: Bench, *words: object) -> float:
    """The seconds that the command took, with Python's start."""
    began = time.monotonic()
    command = ["-m", "hub", *map(str, words), f"--kubeconfig={bench.sandbox.kubeconfig()}"]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.DEVNULL)
    assert await process.wait() == 0, f"hub {words[0]} failed"
    return time.monotonic() - began


async def _submitting(bench: Bench, folder: Path) -> None:
    await bench.add_queue(_CLOSED, nodes=0)
    for form, separator, dump in (("yaml", "---\n", yaml.safe_dump), ("jsonl", "\n", json.dumps)):
        text, file = dump(_manifest(f"{form}-NUMBER", _CLOSED, "NUMBER")), folder / f"distinct.{form}"
        file.write_text(separator.join(text.replace("NUMBER", str(number)) for number in range(_DISTINCT)))
        rate = _DISTINCT / await run_hub(bench, "submit", "-f", file, "--name", form)
        print(f"  Submitting {_DISTINCT} distinct manifests from a .{form} file: {rate:.0f} a second", flush=True)
    rows = folder / "seeds.csv"
    rows.write_text("\n".join(["seed", *map(str, range(_DISTINCT))]))
    for form, value, seed in (("count", _DISTINCT, "$(INDEX)"), ("params", rows, "$(seed)")):
        file = folder / f"{form}.json"
        file.write_text(json.dumps(_manifest(form, _CLOSED, seed)))
        rate = _DISTINCT / await run_hub(bench, "submit", "-f", file, f"--{form}", value, "--name", form)
        print(f"  Submitting {_DISTINCT} jobs by --{form}: {rate:.0f} a second", flush=True)


async def dispatch_rate(bench: Bench, folder: Path, name: str, count: int) -> float:
    file = folder / f"{name}.json"
    file.write_text(json.dumps(_manifest(name, "default", "$(INDEX)")))
    seconds = await run_hub(bench, "submit", "-f", file, "--count", count, "--name", name)
    for number in range(_UNTIL + 1):
        await bench.completed(f"{name}-{number}")
    times = sorted(at for each, at in bench.completed_at.items() if each.startswith(name))
    rate = (_UNTIL - _FROM) / (times[_UNTIL] - times[_FROM])
    print(f"  {count} queued by --count in {seconds:.1f} s. Dispatch: {rate:.2f} Jobs/s", flush=True)
    return rate


async def measure_backlog(bench: Bench, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        await _submitting(bench, Path(folder))
        short = await dispatch_rate(bench, Path(folder), "short", SHORT)
        await bench.completed(f"short-{SHORT - 1}")
        await once_quiet(bench.sandbox)
        long = await dispatch_rate(bench, Path(folder), "long", count)
    print(f"  That is {long / short:.0%} of the rate with {SHORT}. Hub: {footprint.mebibytes(bench.hub()):.0f} MiB")
    began = await bench.restart_hub()
    highest = max(int(name[5:]) for name in bench.started if name.startswith("long-"))
    # Further on than the window, so the new hub has created it.
    await bench.completed(fresh := f"long-{highest + 150}")
    first = min(at for at in bench.started.values() if at > began)
    print(
        f"  From a restart until a Job starts: {first - began:.1f} s, and 150 on: {bench.started[fresh] - began:.1f} s"
    )
    for words in (["backlog", "list"], ["backlog", "jobs"], ["explain", f"long-{count - 1}"], ["status"]):
        print(f"  hub {' '.join(words)}: {await run_hub(bench, *words):.1f} s")
    print(
        f"  hub backlog cancel: {await run_hub(bench, 'backlog', 'cancel', '--submission', 'long'):.1f} s", flush=True
    )
