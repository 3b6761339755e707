"""Printing idle jobs, and what one job has made of its GPUs."""

import typer

from hub.cli.jobs.heading import field, section
from hub.cli.terminal import figures, money
from hub.cli.terminal.output import Cell, Report, note

_JOB = ("namespace", "job", "user", "worker", "gpus")
_IDLE = ("idle gpu-hours", "idle cost")


def print_idle(report: Report) -> None:
    """The report `idle`."""
    idle, least_used = report["items"], report["leastUsed"]
    rule = f"all GPUs below {report['thresholdPercent']:g}% for {figures.duration(int(report['afterSeconds']))}"
    if not report["sampled"]:
        note("GPU use is not sampled, since no worker has the annotation federation.hub/prometheus")
    elif not idle:
        typer.echo(f"\nNo running job is known to be idle ({rule}).")
    rows = ([*_job(job), figures.span(job["idleSince"]), _memory(job["memoryGib"]), *_idle(job)] for job in idle)
    section(f"Idle now ({rule})", (*_JOB, "idle for", "memory", *_IDLE), rows)
    if more := report["count"] - len(idle):
        typer.echo(f"  and {more:,} more")
    rows = ([*_job(job), job["number"], f"{job['meanUtilization']:.0f}%", *_idle(job)] for job in least_used)
    section("Most idle GPU-hours", (*_JOB, "attempt", "mean use", *_IDLE), rows)


def print_gpu_use(use: Report | None) -> None:
    """Nothing for a job without samples."""
    if use is None:
        return
    cost = f", which cost {money.shown(use['idleCost'], exact=False)}" if use["idleCost"] else ""
    memory = f", with up to {_memory(use['peakMemoryGib'])} on one GPU" if use["peakMemoryGib"] else ""
    idle = f"{use['idleGpuHours']:.2f} of {use['gpuHours']:.2f} sampled GPU-hours were idle{cost}"
    field("GPU use", f"{use['meanUtilization']:.0f}% on average{memory}. {idle}")
    if since := use["idleSince"]:
        field("Idle", f"for {figures.span(since)}, on all of its GPUs")


def _job(job: Report) -> list[Cell]:
    return [job["namespace"], job["jobName"], job["submitter"], job["worker"], job["gpus"]]


def _idle(job: Report) -> list[Cell]:
    return [f"{job['idleGpuHours']:.2f}", money.shown(job["idleCost"], exact=False)]


def _memory(gib: float | None) -> str | None:
    return None if gib is None else figures.amount("memory", gib)
