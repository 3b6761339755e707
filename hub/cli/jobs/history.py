"""`hub history`."""

from typing import Annotated

import typer

from hub.cli.jobs.gpu_use import print_gpu_use
from hub.cli.jobs.heading import print_heading, report_on, section, why_stopped
from hub.cli.options import Context, Job, Kubeconfig, Namespace, Output
from hub.cli.terminal import figures
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import Cell, Report, note, print_data


def history(
    job: Job,
    every: Annotated[bool, typer.Option("--all", help="Also earlier jobs of that name.")] = False,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what has happened to a job, also after it was deleted."""
    from hub.cli.reader import Reader

    report = report_on(Reader(kubeconfig, context, namespace), job, "history", all=every)
    if print_data(report, output):
        return
    for number, item in enumerate(reversed(report["items"])):
        typer.echo("\n" if number else "", nl=False)
        _print_story(item, wide=output is Format.WIDE)
    if report["namesakes"] and not every:
        note("earlier jobs had this name; see them with --all")


def _print_story(item: Report, *, wide: bool) -> None:
    """A hub of an earlier release sends no interruptions, and folds nothing."""
    attempts = item["attempts"]
    stops = [each["interruption"] for each in attempts if each.get("interruption")]
    print_heading(item["workload"], stops[-1] | {"count": len(stops)} if stops else None)
    print_gpu_use(item.get("gpuUse"))
    steps = item["timeline" if "timeline" in item and not wide else "transitions"]
    section("Timeline", ("time (utc)", "state", "reason", "worker", "message"), map(_step_row, steps))
    columns = ["attempt", "worker", "started (utc)", "ran", "outcome", "exit codes"]
    if wide:
        columns += ["id", "message"]
    elif stops:
        columns.append("why it stopped")
    section("Attempts", columns, (_attempt_row(attempt, wide=wide)[: len(columns)] for attempt in attempts))


def _step_row(step: Report) -> list[Cell]:
    count = step.get("count", 1)
    repeats = f" ({count} times, the last at {figures.moment(step['lastAt'])})" if count > 1 else ""
    cells: list[Cell] = [figures.moment(step["at"]), figures.state(step["state"]), step["reason"], step["worker"]]
    return [*cells, step["message"] + repeats]


def _attempt_row(attempt: Report, *, wide: bool) -> list[Cell]:
    times = [figures.moment(attempt["startedAt"]), figures.span(attempt["startedAt"], attempt["endedAt"])]
    outcome = figures.state(attempt["outcome"]) if attempt["outcome"] else None
    codes = ",".join(map(str, attempt["exitCodes"] or ())) or None
    why = why_stopped(stop) if (stop := attempt.get("interruption")) else None
    more = [attempt["id"], why or attempt["message"] or None] if wide else [why]
    return [attempt["number"], attempt["worker"], *times, outcome, codes, *more]
