"""`hub explain`."""

import typer

from hub.cli.jobs.gpu_use import print_gpu_use
from hub.cli.jobs.heading import field, print_heading, report_on, section, when
from hub.cli.options import Context, Job, Kubeconfig, Namespace, Output
from hub.cli.terminal import figures
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import Cell, Coloured, Report, note, print_data, shown

_FEW_CONTAINERS = 20


def explain(
    job: Job,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a job waits and when it may start, or how its pods are doing on the worker."""
    from hub.cli.reader import Reader

    report = report_on(Reader(kubeconfig, context, namespace), job, "explanation")
    if print_data(report, output):
        return
    workload, line, wide = report["workload"], report["line"], output is Format.WIDE
    print_heading(workload, report.get("interruption"))
    for warning in report.get("warnings", ()):
        field("Warning", warning)
    for number, sentence in enumerate(report.get("advice", ())):
        field("" if number else "Budget", sentence)
    if line:
        field("Position", f"{line['position']} of {line['of']} in ClusterQueue {workload['clusterQueue']}")
    _print_times(workload)
    if attempt := report["attempt"]:
        field("Attempt", f"{attempt['number']}, on {attempt['worker']}")
    print_gpu_use(report.get("gpuUse"))
    section("Quota", ("resource", "flavor", "requested", "free", "short"), map(_quota_row, report["quota"]))
    workers = ([w["name"], Coloured(w["message"], "green" if w["fits"] else None)] for w in report["workers"])
    section("Workers", ("worker", "verdict"), workers)
    _print_containers(report, wide=wide)
    section("Events there", ("time (utc)", "reason", "object", "message"), map(_event_row, report["events"]))
    if report.get("hubExec"):  # An older hub has none.
        typer.echo(f"\nFor a shell, through the hub:\n  {shown(report['hubExec'])}")
    if report["exec"]:
        typer.echo(f"\nFor a shell, with your own context for that cluster:\n  {shown(report['exec'])}")
    for text in report["notes"]:
        note(text)


def _print_times(workload: Report) -> None:
    """A hub of an earlier release sends none of these."""
    if limit := workload.get("timeLimitSeconds"):
        field("May run", f"for {figures.duration(limit)}")
    if workload["reason"] in ("BudgetSpent", "InvalidBudget"):
        return  # Its message says what it waits for, and until when.
    if not (basis := workload.get("estimateBasis")) or workload["state"] == "suspended":
        return
    start, reserved, worker = workload["estimatedStart"], workload["reservedStart"], workload["reservedWorker"]
    latest = reserved and f"by {when(reserved)}, at the latest{f', on {worker}' if worker else ''}"
    if basis == "ReservedStart":
        field("Starts", latest)
    else:
        age = f" (estimated {figures.span(workload['estimatedAt'])} ago)" if workload["estimatedAt"] else ""
        field("Starts", (f"about {when(start)}" if start else "unknown") + age)
    field("", workload["estimateMessage"])
    if latest and basis != "ReservedStart":
        field("Reserved", latest)


def _print_containers(report: Report, *, wide: bool) -> None:
    listed = sorted(report["containers"], key=lambda container: not container["troubled"])
    rows = map(_container_row, listed if wide else listed[:_FEW_CONTAINERS])
    title = "Pods, as they were when the job left the worker" if report["kept"] else "Pods"
    section(title, ("pod", "container", "node", "state", "exit", "restarts", "message"), rows)
    if len(listed) > _FEW_CONTAINERS and not wide:
        typer.echo(f"  and {len(listed) - _FEW_CONTAINERS} more; see them with -o wide")
    if not listed and not report["notes"] and report["attempt"] and not report["attempt"]["endedAt"]:
        typer.echo("\nIt has no pods yet.")


def _quota_row(entry: Report) -> list[Cell]:
    short = f"{entry['short']}; the queue can have at most {entry['most']}"
    short = short if entry["flavor"] else "the queue has no quota for it"
    cells = [entry[name] for name in ("resource", "flavor", "requested", "free")]
    return [*cells, None if entry["fits"] else Coloured(short, "red")]


def _container_row(container: Report) -> list[Cell]:
    state = Coloured(container["reason"], "red" if container["troubled"] else None)
    where = [container[name] for name in ("pod", "name", "node")]
    return [*where, state, container["exitCode"], container["restarts"], container["message"] or None]


def _event_row(event: Report) -> list[Cell]:
    reason = Coloured(event["reason"], "red" if event["type"] == "Warning" else None)
    repeats = f" ({event['count']} times)" if event["count"] > 1 else ""
    return [figures.moment(event["at"]), reason, event["object"], event["message"] + repeats]
