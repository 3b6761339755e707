"""`hub waste`."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer

from hub.cli.accounting.period import FirstDay, LastDay, Month, days_of
from hub.cli.accounting.usage import Resource, note_nothing_used
from hub.cli.jobs.gpu_use import print_idle
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output
from hub.cli.terminal import figures, money
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import Cell, Report, print_data, print_table

_READINESS = {"ready": "became ready", "not_ready": "never or not yet ready", "unknown": "unknown"}


class Order(StrEnum):
    WASTED = "wasted"
    COST = "cost"


def waste(
    first: FirstDay = None,
    last: LastDay = None,
    month: Month = None,
    resource: Resource = None,
    sort: Annotated[Order, typer.Option(help="List the jobs that wasted, or that cost, the most.")] = Order.WASTED,
    limit: Annotated[int, typer.Option(min=0, max=1000, help="How many jobs to list.")] = 10,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what was spent on attempts that came to nothing, on pods that were not ready, and on idle GPUs."""
    from hub.cli.reader import Reader

    days, reader = days_of(first, last, month), Reader(kubeconfig, context, namespace)
    report = reader.report("waste", everywhere=everywhere, resource=resource, sort=sort, limit=limit, **days)
    idle = reader.report("idle", everywhere=everywhere, **{day: report[day] for day in days})
    if print_data(report | {"idle": idle}, output):
        return
    if report["outcomes"]:
        _print_report(report, sort, wide=output is Format.WIDE)
    else:
        note_nothing_used(report, None if everywhere else reader.namespace)
    print_idle(idle)


def _print_report(report: Report, sort: Order, *, wide: bool) -> None:
    total = report["total"]
    summary = f"From {report['from']} to {report['to']}"
    if total["cost"] is not None:
        cost, wasted, held = (money.shown(total[key], exact=wide) for key in ("cost", "wastedCost", "heldCost"))
        summary += f": {wasted} of a cost of {cost} was wasted, {held} of it before pods were ready"
    typer.echo(f"{summary}.")
    _print_outcomes(report["outcomes"], wide=wide)
    _print_readiness(report["readiness"], wide=wide)
    _print_jobs(report["jobs"], sort, wide=wide)
    money.note_unpriced(total)


def _print_outcomes(items: list[Report], *, wide: bool) -> None:
    sums = {"hours": "hours", "wastedHours": "wasted hours", "cost": "cost", "wastedCost": "wasted cost"}
    sums |= {"lostHours": "lost hours", "lostCost": "lost cost"} | ({"unpricedHours": "unpriced hours"} if wide else {})
    rows = [
        [each["resource"], figures.state(each["outcome"]), *_figures(each, sums, wide=wide)]
        for each in _by_resource(items)
    ]
    _print_part(["resource", "outcome", *sums.values()], rows)


def _print_readiness(items: list[Report], *, wide: bool) -> None:
    def row(item: Report) -> list[Cell]:
        hours, *held = _figures(item, ("hours", "heldHours", "heldCost"), wide=wide)
        is_known = item["readiness"] != "unknown"
        return [item["resource"], _READINESS[item["readiness"]], hours, *(cell if is_known else None for cell in held)]

    _print_part(["resource", "pods", "hours", "hours before ready", "their cost"], [*map(row, _by_resource(items))])


def _print_jobs(jobs: list[Report], sort: Order, *, wide: bool) -> None:
    sums = {"gpuHours": "gpu hours", "wastedGpuHours": "wasted"}
    if wide or not all(job["gpuHours"] for job in jobs):
        sums |= {"cpuHours": "cpu hours", "wastedCpuHours": "wasted"}
    sums |= {"cost": "cost", "wastedCost": "wasted"}

    def row(job: Report) -> list[Cell]:
        names = [job["jobName"], job["namespace"], job["submitter"], figures.state(job["state"])]
        remark = "(partly unpriced)" if job["isPartlyUnpriced"] and job["cost"] is not None else ""
        return [*names, *_figures(job, sums, wide=wide), remark]

    title = "most wasteful jobs" if sort is Order.WASTED else "costliest jobs"
    _print_part([title, "namespace", "user", "state", *sums.values(), ""], [*map(row, jobs)])


def _by_resource(items: list[Report]) -> list[Report]:
    return sorted(items, key=lambda each: (figures.devices_first(each["resource"]), -each["hours"]))


def _figures(item: Report, fields: Iterable[str], *, wide: bool) -> list[Cell]:
    return [
        f"{item[field]:.{6 if wide else 2}f}"
        if field.lower().endswith("hours")
        else money.shown(item[field], exact=wide)
        for field in fields
    ]


def _print_part(columns: list[str], rows: list[list[Cell]]) -> None:
    if rows:
        typer.echo()
        print_table(columns, rows)
