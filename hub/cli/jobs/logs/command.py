"""The options of `hub logs`, and printing what there is now."""

from typing import Annotated

import typer

from hub.cli.jobs.logs.selection import LogSelection, name_of, why_no_log
from hub.cli.options import Context, Job, Kubeconfig, Namespace, duration_of
from hub.cli.terminal.output import Report, note, print_error
from hub.errors import ClusterError


def logs(
    job: Job,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for it to start, and go on to its end.")] = False,
    pod: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    container: Annotated[str | None, typer.Option("--container", "-c", metavar="NAME", help="Default: all.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")] = None,
    tail: Annotated[int, typer.Option(min=-1, metavar="LINES", help="Of each container. -1 means all.")] = -1,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 5m. A kept log is shown whole.")
    ] = None,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="From before a container's restart.")] = False,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="A log that was kept has none.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Let control characters through, such as colours.")] = False,
    all_containers: Annotated[bool, typer.Option("--all-containers", hidden=True)] = True,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print a job's logs from whichever worker has it, or the tails that were kept."""
    from hub.cli.jobs.parents import pod_of_parent
    from hub.cli.reader import Reader

    options = {"tail": None if tail < 0 else tail, "previous": previous, "timestamps": timestamps, "follow": follow}
    if since is not None:
        options["seconds"] = max(1, round(duration_of("--since", since).total_seconds()))
    reader = Reader(kubeconfig, context, namespace)
    job = pod_of_parent(reader, job, pod) or job
    selection = LogSelection(reader, job, pod, container, attempt, dict(options), raw)
    if follow:
        from hub.cli.jobs.logs.following import follow_logs

        is_whole = follow_logs(selection)
    else:
        is_whole = _print_all(selection, selection.reader.on_job(job, "containers", attempt=attempt))
    if not is_whole:
        raise typer.Exit(1)


def _print_all(selection: LogSelection, report: Report) -> bool:
    selection.check(report)
    printed = failed = 0
    for container in selection.among(report):
        if not container["hasLog"]:
            note(why_no_log(container))
            continue
        if report["kept"] and container["message"]:
            note(f"{name_of(container)}: {container['message']}")
        lines = selection.lines(report, container)
        try:
            selection.reader.read(*selection.request(report, container), lines.write)
            printed += 1
        except ClusterError as error:
            print_error(f"{name_of(container)}: {error}")
            failed += 1
        lines.close()
    return printed > 0 and not failed
