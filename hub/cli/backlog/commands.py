"""`hub backlog`."""

from enum import StrEnum
from typing import Annotated

import typer

from hub.api.aggregated import operations
from hub.api.aggregated.backlog import Action
from hub.cli.changes.outcome import backlog_summary
from hub.cli.fleet.operations import order
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output
from hub.cli.terminal import figures
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import note, print_data, print_table
from hub.errors import ConfigError

app = typer.Typer(help="Jobs from `hub submit` that are not on the manager yet.", no_args_is_help=True)


class JobState(StrEnum):
    WAITING = "waiting"
    SUSPENDED = "suspended"
    HELD = "held"
    REFUSED = "refused"
    CANCELLED = "cancelled"


_Job = Annotated[str | None, typer.Argument(metavar="[JOB]", help="The name of one job.")]
_Submission = Annotated[str | None, typer.Option("--submission", "-s", metavar="NAME", help="All of its jobs.")]
_Limit = Annotated[int, typer.Option(min=1, max=10_000, help="The most lines to show.")]
_IN_BACKLOG = ("waiting", "suspended", "held", "refused", "cancelled")
_COUNTS = (*_IN_BACKLOG, "active", "succeeded", "failed", "deleted", "forgotten")
_USUAL = ("waiting", "active", "succeeded", "failed", "total")


@app.command("list")
def list_submissions(
    submission: Annotated[str | None, typer.Argument(metavar="[SUBMISSION]", help="Only this one.")] = None,
    limit: _Limit = 50,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the submissions, the newest first, and how far each has come."""
    from hub.cli.reader import Reader

    reader = Reader(kubeconfig, context, namespace)
    report = reader.report("submissions", everywhere=everywhere, submission=submission, limit=limit)
    if print_data(report, output):
        return
    items = report["items"]
    counts = [
        name
        for name in (*_COUNTS, "total", "reruns", "maxRunning")
        if name in _USUAL or output is Format.WIDE or any(each.get(name) for each in items)
    ]
    place = ["namespace"] if everywhere else []
    fields = [*place, "submission", "jobKind", "submitter"]
    rows = (
        [*map(each.get, (*fields, *counts)), figures.span(each["submittedAt"]), each["message"] or None]
        for each in items
    )
    if items:
        titles = ["cap" if name == "maxRunning" else name for name in counts]
        print_table([*place, "submission", "kind", "submitter", *titles, "age", "message"], rows)
    _footnote(report, "submission", None if everywhere else reader.namespace)


@app.command()
def jobs(
    submission: _Submission = None,
    states: Annotated[list[JobState] | None, typer.Option("--state", help="Default: all but cancelled.")] = None,
    limit: _Limit = 50,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the jobs in the backlog, in the order of their turns."""
    from hub.cli.reader import Reader

    reader, state = Reader(kubeconfig, context, namespace), ",".join(states or ())
    report = reader.report("backlog", everywhere=everywhere, submission=submission, state=state, limit=limit)
    if print_data(report, output):
        return
    place = ["namespace"] if everywhere else []
    fields = [*place, "jobName", "submission", "localQueue", "priority"]
    rows = (
        [*(each[name] for name in fields), figures.state(each["state"]), each["message"] or None]
        for each in report["items"]
    )
    if report["items"]:
        print_table([*place, "name", "submission", "queue", "priority", "state", "message"], rows)
    _footnote(report, "such job", None if everywhere else reader.namespace)


@app.command()
def cancel(
    job: _Job = None,
    submission: _Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Cancel a job or a submission. Those of its jobs that are on the manager and have not finished are deleted."""
    _change(Action.CANCEL, job, submission, "", namespace, kubeconfig, context)


@app.command()
def prioritize(
    priority_class: Annotated[str, typer.Option("--class", metavar="NAME", help="A WorkloadPriorityClass.")],
    job: _Job = None,
    submission: _Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Give a job or a submission another priority class, also those of its jobs that wait on the manager."""
    _change(Action.PRIORITIZE, job, submission, priority_class, namespace, kubeconfig, context)


@app.command()
def retry(
    job: _Job = None,
    submission: _Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put jobs that the manager refused back in their places."""
    _change(Action.RETRY, job, submission, "", namespace, kubeconfig, context)


@app.command()
def release(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Let a restored backlog go on. First cancel what has run since the backup."""
    released = order(kubeconfig, context, operations.RELEASE_BACKLOG)["jobs"]
    typer.echo(f"Released {figures.jobs(released)}." if released else "Nothing in the backlog is held.")


def _change(
    action: Action,
    job: str | None,
    submission: str | None,
    priority_class: str,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    from hub.cli.backlog.changes import BacklogChange
    from hub.cli.reader import Reader, patiently
    from hub.cli.remote import with_manager

    if not (job or submission):
        raise ConfigError("name a job, or give --submission NAME")
    change = BacklogChange(
        action, Reader(kubeconfig, context, namespace).namespace, job or "", submission or "", priority_class
    )
    in_backlog, on_manager = patiently(lambda: with_manager(kubeconfig, context, change.make))
    typer.echo(backlog_summary(action, in_backlog, on_manager))


def _footnote(report: dict[str, object], what: str, namespace: str | None) -> None:
    if report["more"]:
        note("there are more; see them with --limit")
    elif not report["items"]:
        note(f"the backlog has no {what}{f' in the namespace {namespace}' if namespace else ''}")
