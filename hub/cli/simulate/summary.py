"""The figures of each queue, as a table or as JSON."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.text import one_line
from hub.cli.simulate.result import Result, span
from hub.cli.terminal.output import shown

_COLUMNS = ("FINISHED", "PREEMPTED", "WAIT p50", "p95", "MAX", "MEAN USE OF NOMINAL")


def print_json(results: Sequence[Result]) -> None:
    reports = [
        {"seconds": result.length.total_seconds(), "queues": [_row(result, name) for name in result.by_queue]}
        for result in results
    ]
    compared = [
        {"name": result.name, "meanWaitSeconds": _rounded(result.overall.mean_wait)} | report
        for result, report in zip(results, reports, strict=True)
    ]
    print(json.dumps({"policies": compared} if len(results) > 1 else reports[0], indent=2))


def print_table(results: Sequence[Result]) -> None:
    compares = len(results) > 1
    subject_columns = ["QUEUE", "POLICY"] if compares else ["QUEUE"]
    table = Table(*subject_columns, *_COLUMNS, box=None, pad_edge=False)
    for name in sorted({name for result in results for name in result.by_queue}):
        for result in (result for result in results if name in result.by_queue):
            subject = [one_line(name), one_line(result.name)] if compares else [one_line(name)]
            table.add_row(*map(Text, (*subject, *_cells(_row(result, name)))))
    console = Console(highlight=False, markup=False, emoji=False, width=None if Console().is_terminal else 200)
    console.print(table)
    for result in results:
        console.print(f"\nUnder {shown(result.name)}:" if compares else "")
        for line in _remarks(result):
            console.print(f"  {shown(line)}" if compares else shown(line))


def _row(result: Result, name: str) -> Json:
    figures, queue = result.by_queue[name], result.experiment.scenario.policy.cluster_queues[name]
    ticks = result.length // timedelta.resolution or 1
    usage = [
        {
            "flavor": flavor,
            "resource": resource,
            "mean": used / ticks / UNIT,
            "nominal": queue.quotas[flavor, resource].nominal / UNIT,
        }
        for (flavor, resource), used in sorted(figures.used.items())
    ]
    waits = {"median": figures.wait(0.5), "p95": figures.wait(0.95), "max": figures.wait(1)}
    return {
        "name": name,
        "submitted": figures.submitted,
        "finished": figures.finished,
        **({"outOfTime": figures.out_of_time} if figures.out_of_time else {}),
        "preemptions": figures.preempted,
        "waitSeconds": {key: _rounded(wait) for key, wait in waits.items()},
        "usage": usage,
        "stuck": figures.stuck,
    }


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


def _cells(row: Json) -> tuple[str, ...]:
    usage = "\n".join(
        one_line(
            f"{u['mean'] / u['nominal']:.0%} {u['resource']} ({u['flavor']})"
            if u["nominal"]
            else f"{u['mean']:.3g} {u['resource']} ({u['flavor']}), all borrowed"
        )
        for u in row["usage"]
    )
    waits = map(span, row["waitSeconds"].values())
    return (f"{row['finished']}/{row['submitted']}", str(row["preemptions"]), *waits, usage)


def _remarks(result: Result) -> Iterator[str]:
    yield f"Simulated time: {span(result.length.total_seconds())}"
    yield f"Mean wait: {span(result.overall.mean_wait)}"
    for name, figures in result.by_queue.items():
        if figures.out_of_time:
            yield f"In {name}, {figures.out_of_time} ended at their time limit"
        if figures.finished < figures.submitted:
            yield f"In {name}, {figures.submitted - figures.finished} never ran: {figures.stuck}"
