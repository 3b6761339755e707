"""`hub wait`."""

from typing import Annotated

import typer

from hub.cli.changes.selection import Jobs, Selection, Submission
from hub.cli.options import Context, Kubeconfig, Namespace, duration_of
from hub.cli.terminal.output import note
from hub.errors import ConfigError


def wait(
    jobs: Jobs = None,
    submission: Submission = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 2h; 0 looks once. Default: no limit.")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Wait for jobs or a submission to end, and exit as the job did.

    Otherwise the exit status is 1 if a job of the submission failed, 124 at the time-out,
    and 125 for a job that was cancelled or refused, or cannot start.
    """
    from hub.cli.jobs.polling import OutOfTimeError, Poller
    from hub.cli.jobs.running import waiting
    from hub.cli.reader import Reader

    if bool(jobs) == (submission is not None):
        raise ConfigError("name jobs, or give --submission" + (", but not both" if jobs else ""))
    selection = Selection.of(jobs, None, submission)
    seconds = None if timeout is None else duration_of("--timeout", timeout).total_seconds()
    poller = Poller(Reader(kubeconfig, context, namespace), seconds)
    try:
        if selection.submission:
            raise typer.Exit(waiting.until_submission_is_over(poller, selection.submission))
        awaited = [waiting.AwaitedJob(poller, name) for name in selection.jobs]
        # All first, so that a misspelt name shows at once, and each name means the job that has it now.
        for job in awaited:
            job.look()
        statuses = [job.until_over() for job in awaited]
    except OutOfTimeError:
        note(f"stopped waiting after {timeout}; nothing was cancelled")
        raise typer.Exit(waiting.TIMED_OUT) from None
    raise typer.Exit(next(filter(None, statuses), 0))
