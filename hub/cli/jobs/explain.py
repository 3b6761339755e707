"""`hub explain` and `hub history`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.options import Context, Format, Job, Kubeconfig, Namespace, Output
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, note, print_data, print_table, shown

if TYPE_CHECKING:
    from hub.cli.reader import Reader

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

    report = _report_on(Reader(kubeconfig, context, namespace), job, "explanation")
    if print_data(report, output):
        return
    workload, line, wide = report["workload"], report["line"], output is Format.WIDE
    _print_heading(workload)
    if line:
        _field("Position", f"{line['position']} of {line['of']} in ClusterQueue {workload['clusterQueue']}")
    _print_times(workload)
    if attempt := report["attempt"]:
        _field("Attempt", f"{attempt['number']}, on {attempt['worker']}")
    _section("Quota", ("resource", "flavor", "requested", "free", "short"), map(_quota_row, report["quota"]))
    workers = ([w["name"], Coloured(w["message"], "green" if w["fits"] else None)] for w in report["workers"])
    _section("Workers", ("worker", "verdict"), workers)
    _print_containers(report, wide=wide)
    _section("Events there", ("time (utc)", "reason", "object", "message"), map(_event_row, report["events"]))
    if report.get("hubExec"):  # An older hub has none.
        typer.echo(f"\nFor a shell, through the hub:\n  {shown(report['hubExec'])}")
    if report["exec"]:
        typer.echo(f"\nFor a shell, with your own context for that cluster:\n  {shown(report['exec'])}")
    for text in report["notes"]:
        note(text)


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

    report = _report_on(Reader(kubeconfig, context, namespace), job, "history", all=every)
    if print_data(report, output):
        return
    for number, item in enumerate(reversed(report["items"])):
        typer.echo("\n" if number else "", nl=False)
        _print_heading(item["workload"])
        steps = (
            [figures.moment(t["at"]), figures.state(t["state"]), t["reason"], t["worker"], t["message"]]
            for t in item["transitions"]
        )
        _section("Timeline", ("time (utc)", "state", "reason", "worker", "message"), steps)
        wide = output is Format.WIDE
        columns = ("attempt", "worker", "started (utc)", "ran", "outcome", "exit codes", *("id", "message") * wide)
        _section("Attempts", columns, (_attempt_row(attempt)[: len(columns)] for attempt in item["attempts"]))
    if report["namesakes"] and not every:
        note("earlier jobs had this name; see them with --all")


def _report_on(reader: "Reader", job: str, subresource: str, **query: object) -> Report:
    """Whoever asks about a Deployment wants to hear of the Pod that is not ready."""
    from hub.cli.jobs.parents import pod_of_parent

    if pod := pod_of_parent(reader, job, ready=False):
        note(f"chose {pod}")
    return reader.on_job(pod or job, subresource, **query)


def _print_heading(workload: Report) -> None:
    kind = "Pod group" if workload["jobKind"] == "Pod" and workload["pods"] > 1 else workload["jobKind"]
    name = f"{kind or 'Workload'} {workload['namespace']}/{workload['jobName'] or workload['name']}"
    typer.echo(f"{shown(name)} is {shown(figures.state(workload['state']))}: {shown(workload['message'])}\n")
    by = f" by {workload['submitter']}" if workload["submitter"] else ""
    _field("Submitted", f"{figures.span(workload['submittedAt'])} ago{by}")
    queues = " -> ".join(filter(None, (workload["localQueue"], workload["clusterQueue"])))
    _field("Queue", f"{queues or 'none'}, priority {workload['priority']}")
    requests = ", ".join(f"{resource} {amount}" for resource, amount in workload["requests"].items())
    _field("Requests", f"{requests or 'nothing'}, in {workload['pods']} pod{'s' * (workload['pods'] != 1)}")


def _print_times(workload: Report) -> None:
    """A hub of an earlier release sends none of these."""
    if limit := workload.get("timeLimitSeconds"):
        _field("May run", f"for {figures.duration(limit)}")
    if not (basis := workload.get("estimateBasis")):
        return
    start, reserved, worker = workload["estimatedStart"], workload["reservedStart"], workload["reservedWorker"]
    latest = reserved and f"by {_when(reserved)}, at the latest{f', on {worker}' if worker else ''}"
    if basis == "ReservedStart":
        _field("Starts", latest)
    else:
        age = f" (estimated {figures.span(workload['estimatedAt'])} ago)" if workload["estimatedAt"] else ""
        _field("Starts", (f"about {_when(start)}" if start else "unknown") + age)
    _field("", workload["estimateMessage"])
    if latest and basis != "ReservedStart":
        _field("Reserved", latest)


def _when(time: str) -> str:
    return f"{figures.moment(time)} UTC, {figures.from_now(time)}"


def _print_containers(report: Report, *, wide: bool) -> None:
    listed = sorted(report["containers"], key=lambda container: not container["troubled"])
    rows = map(_container_row, listed if wide else listed[:_FEW_CONTAINERS])
    title = "Pods, as they were when the job left the worker" if report["kept"] else "Pods"
    _section(title, ("pod", "container", "node", "state", "exit", "restarts", "message"), rows)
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


def _attempt_row(attempt: Report) -> list[Cell]:
    times = [figures.moment(attempt["startedAt"]), figures.span(attempt["startedAt"], attempt["endedAt"])]
    outcome = figures.state(attempt["outcome"]) if attempt["outcome"] else None
    codes = ",".join(map(str, attempt["exitCodes"] or ())) or None
    return [attempt["number"], attempt["worker"], *times, outcome, codes, attempt["id"], attempt["message"] or None]


def _field(name: str, value: str) -> None:
    typer.echo(f"{name and f'{name}:':11}{shown(value)}")


def _section(title: str, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    if listed := list(rows):
        typer.echo(f"\n{title}:")
        print_table(columns, listed, indent="  ")
