"""`hub rerun`."""

from typing import Annotated

import typer

from hub.cli.changes.selection import Jobs, Selection, Selector, Submission
from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.terminal.output import note, print_error, warn


def rerun(
    jobs: Jobs = None,
    selector: Selector = None,
    submission: Submission = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those that failed.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run jobs that have ended again, under the same names, also after they have left the manager. Safe to repeat."""
    from hub.cli.reader import Reader
    from hub.cli.remote import with_manager
    from hub.cli.rerun import rerunning

    selection, where = Selection.of(jobs, selector, submission), Reader(kubeconfig, context, namespace).namespace
    result = with_manager(
        kubeconfig, context, lambda manager: rerunning.rerun(manager, where, selection, failed=failed)
    )
    for warning in result.warnings:
        warn(warning)
    for skipped in result.skipped:
        if skipped.is_error:
            print_error(skipped.text)
        else:
            note(skipped.text)
    typer.echo(result.summary)
    if any(skipped.is_error for skipped in result.skipped):
        raise typer.Exit(1)
