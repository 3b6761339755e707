"""The commands."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from hub.cli.changes.outcome import Outcome
from hub.cli.changes.selection import Jobs, Selection, Selector, Submission
from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.terminal import figures
from hub.cli.terminal.output import note, print_error
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

T = TypeVar("T")


def cancel(
    jobs: Jobs = None,
    selector: Selector = None,
    submission: Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Cancel jobs, whether they wait or run. Their history and logs stay."""
    from hub.cli.changes import changing

    change = partial(changing.cancel, selection=Selection.of(jobs, selector, submission))
    _tell(_as_the_user(change, namespace, kubeconfig, context))


def hold(
    jobs: Jobs = None,
    selector: Selector = None,
    submission: Submission = None,
    stop: Annotated[bool, typer.Option("--stop", help="Also stop those that have started.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep jobs from starting until `hub release`."""
    from hub.cli.changes import changing

    change = partial(changing.hold, selection=Selection.of(jobs, selector, submission), stop=stop)
    _tell(_as_the_user(change, namespace, kubeconfig, context))


def release(
    jobs: Jobs = None,
    selector: Selector = None,
    submission: Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Queue jobs again that are on hold, or that you have suspended."""
    from hub.cli.changes import changing

    change = partial(changing.release, selection=Selection.of(jobs, selector, submission))
    _tell(_as_the_user(change, namespace, kubeconfig, context))


def prioritize(
    priority_class: Annotated[
        str, typer.Option("--class", metavar="NAME", help="A WorkloadPriorityClass. `hub status` lists yours.")
    ],
    jobs: Jobs = None,
    selector: Selector = None,
    submission: Submission = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Give jobs that have not started another priority class."""
    from hub.cli.changes import changing

    selection = Selection.of(jobs, selector, submission)
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", priority_class):
        raise ConfigError(f"{priority_class[:100]!r} is not the name of a priority class")
    change = partial(changing.prioritize, selection=selection, priority_class=priority_class)
    _tell(_as_the_user(change, namespace, kubeconfig, context))


def limit(
    most: Annotated[str, typer.Argument(metavar="N", help="How many of its jobs may run at a time, or none.")],
    submission: Annotated[str, typer.Option("--submission", "-s", metavar="NAME")],
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Change a submission's cap, which `hub submit --max-running` sets."""
    from hub.cli.changes import changing

    name = Selection.of(None, None, submission).submission
    if most.lower() != "none" and not re.fullmatch(r"[1-9][0-9]{0,8}", most):
        advice = "; `hub hold` keeps all of its jobs waiting" if most == "0" else ""
        raise ConfigError(f"the cap must be from 1 to 999999999, or none, not {most[:100]!r}{advice}")
    cap = None if most.lower() == "none" else int(most)
    _as_the_user(partial(changing.limit, submission=name, max_running=cap), namespace, kubeconfig, context)
    capped = f"runs at most {figures.jobs(cap)} at a time. Those that have started run on" if cap else "has no cap"
    typer.echo(f"Submission {name} now {capped}.")


def _as_the_user(
    change: Callable[["Cluster", str], Awaitable[T]], namespace: str | None, kubeconfig: str | None, context: str | None
) -> T:
    from hub.cli.reader import Reader, patiently
    from hub.cli.remote import with_manager

    chosen = Reader(kubeconfig, context, namespace).namespace
    return patiently(lambda: with_manager(kubeconfig, context, lambda manager: change(manager, chosen)))


def _tell(outcome: Outcome) -> None:
    typer.echo(outcome.summary)
    for remark in outcome.remarks:
        if remark.is_error:
            print_error(remark.text)
        else:
            note(remark.text)
    if outcome.failed:
        raise typer.Exit(1)
