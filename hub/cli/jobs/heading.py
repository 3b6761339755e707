"""What `hub explain` and `hub history` both begin with, and how they lay it out."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from hub.api import quantity
from hub.api.wording import counted
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Report, note, print_table, shown

if TYPE_CHECKING:
    from hub.cli.reader import Reader


def report_on(reader: "Reader", job: str, subresource: str, **query: object) -> Report:
    """Whoever asks about a Deployment wants to hear of the Pod that is not ready."""
    from hub.cli.jobs.parents import pod_of_parent

    if pod := pod_of_parent(reader, job, ready=False):
        note(f"chose {pod}")
    return reader.on_job(pod or job, subresource, **query)


def print_heading(workload: Report, interruption: Report | None) -> None:
    """A hub of an earlier release sends none of what is read with `get`."""
    kind = "Pod group" if workload["jobKind"] == "Pod" and workload["pods"] > 1 else workload["jobKind"]
    name = f"{kind or 'Workload'} {workload['namespace']}/{workload['jobName'] or workload['name']}"
    state = f"{figures.verb(workload['state'])} {shown(figures.state(workload['state']))}"
    typer.echo(f"{shown(name)} {state}: {shown(workload['message'])}\n")
    if deadline := workload.get("drainBy"):
        field("Deadline", when(deadline))
        field("", workload["drainMessage"])
    if interruption:
        _print_interruption(interruption)
    by = f" by {workload['submitter']}" if workload["submitter"] else ""
    field("Submitted", f"{figures.span(workload['submittedAt'])} ago{by}")
    if since := workload.get("waitingSince"):
        field("In line", f"for {figures.span(since)}")
    queues = " -> ".join(filter(None, (workload["localQueue"], workload["clusterQueue"])))
    field("Queue", f"{queues or 'none'}, priority {figures.priority(workload)}")
    field("Requests", _requests(workload))


def _print_interruption(stop: Report) -> None:
    where = f", after {figures.duration(int(stop['ranSeconds']))} on {stop['worker']}" if stop["worker"] else ""
    times = f". It has had to stop {stop['count']} times" if stop["count"] > 1 else ""
    name = "Preempted" if stop["outcome"] == "preempted" else "Stopped"
    field(name, f"{figures.moment(stop['at'])} UTC, {figures.span(stop['at'])} ago{where}{times}")
    field("", why_stopped(stop))


def why_stopped(stop: Report) -> str:
    if by := stop["preemptor"]:
        return f"It gave way to {by['kind']} {by['namespace']}/{by['name']}. {stop['message']}"
    return str(stop["message"])


def _requests(workload: Report) -> str:
    amounts = quantity.amounts(workload["requests"]).items()
    requests = ", ".join(f"{resource} {quantity.readable(resource, amount)}" for resource, amount in amounts)
    pods, asked = workload["pods"], workload.get("requestedPods", 0)
    fewer = f" (it asked for {asked})" if pods < asked else ""
    return f"{requests or 'nothing'}, in {counted(pods, 'pod')}{fewer}"


def when(time: str) -> str:
    return f"{figures.moment(time)} UTC, {figures.from_now(time)}"


def field(name: str, value: str) -> None:
    typer.echo(f"{name and f'{name}:':11}{shown(value)}")


def section(title: str, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    if listed := list(rows):
        typer.echo(f"\n{title}:")
        print_table(columns, listed, indent="  ")
