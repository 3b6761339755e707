"""What the sandbox's processes take of the machine."""

import asyncio
import os
import platform
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from hub.sandbox import control
from hub.sandbox.layout import Sandbox

CONTENDER = "the contender"


def machine() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{os.cpu_count()} cores, {model[1] if model else platform.machine()}"


def mebibytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 2**20


def cpu_seconds(process: psutil.Process) -> float:
    """With its children, since Postgres works in those."""
    seconds = sum(process.cpu_times()[:4])
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def cpu_by_part(sandbox: Sandbox, contender: psutil.Process) -> Counter[str]:
    """Milliseconds so far. The same program on all workers counts as one part."""
    seconds = [
        ("submitters and stand-in", sum(psutil.Process().cpu_times()[:2])),
        (CONTENDER, cpu_seconds(contender)),
    ]
    for name, running in control.status(sandbox).processes.items():
        if running and running != contender.pid:
            seconds.append((re.sub(r"^[a-z]+\d+-", "workers' ", name), cpu_seconds(psutil.Process(running))))
    parts = Counter[str]()
    for part, amount in seconds:
        parts[part] += round(1000 * amount)
    return parts


async def share_of_a_core(process: psutil.Process, seconds: float) -> float:
    before = cpu_seconds(process)
    await asyncio.sleep(seconds)
    return (cpu_seconds(process) - before) / seconds
