"""`hub cluster cordon | uncordon | drain`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from hub.cli.fleet import times
from hub.cli.fleet.cluster.annotating import Annotations, Changes, annotate, until_drained
from hub.cli.fleet.cluster.maintenance import call_off, plan_maintenance, windows_in, with_windows
from hub.cli.options import Context, Kubeconfig, duration_of
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConfigError


def cordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker no new work. What runs there goes on."""
    from hub.api.extensions.annotations import CORDONED

    annotate(kubeconfig, context, name, lambda _: {CORDONED.key: "true"})
    typer.echo(f"Worker {name} is cordoned.")


def uncordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker work again: call off its drain, and end a maintenance window that has begun."""
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY

    now = datetime.now(UTC)

    def opened(given: Annotations) -> Changes:
        windows = windows_in(name, given, now)
        coming = [window for window in windows if now < window.start]
        return {CORDONED.key: None, DRAIN_BY.key: None} | (with_windows(coming) if coming != windows else {})

    before = annotate(kubeconfig, context, name, opened)
    typer.echo(f"Worker {name} takes work again.")
    if coming := [window for window in windows_in(name, before, now) if now < window.start]:
        note(f"its maintenance {coming[0]} stands; call it off with `hub cluster drain {name} --cancel`")


def drain(
    command: typer.Context,
    name: str,
    deadline: Annotated[str, typer.Option(metavar="DURATION", help="Such as 30m. 0s requeues its jobs now.")] = "1h",
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"The start of a maintenance window, such as {times.FORMS}.")
    ] = None,
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Its length. Then the worker opens by itself.")
    ] = None,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Call off its maintenance windows, or with --at the one at that time.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return when the worker is closed and has no jobs.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Cordon a worker, and requeue what still runs there at the deadline. Or, with --at and --for, plan maintenance."""
    now, source = datetime.now(UTC), command.get_parameter_source("deadline")
    has_deadline = source is not None and source.name != "DEFAULT"
    if cancel:
        if length is not None or wait or has_deadline:
            raise ConfigError(
                "--cancel takes only --at. To call off a drain without an end, use `hub cluster uncordon`"
            )
        call_off(kubeconfig, context, name, None if at is None else times.moment_of(at, now))
    elif at is None and length is None:
        _drain(kubeconfig, context, name, now + duration_of("--deadline", deadline), wait=wait)
    elif at is None:
        raise ConfigError("--for needs --at, the time at which what still runs there is requeued, such as now or +1h")
    elif length is None:
        raise ConfigError("--at needs --for, such as 4h. To close the worker with no end, use --deadline instead")
    elif has_deadline:
        raise ConfigError("--deadline does not go with --at: the start of the window is the deadline")
    else:
        plan_maintenance(kubeconfig, context, name, times.window_of(at, length, now), wait=wait)


def _drain(kubeconfig: str | None, context: str | None, name: str, deadline: datetime, *, wait: bool) -> None:
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY
    from hub.api.meta import timestamp

    def has_begun(given: Annotations) -> bool:
        if DRAIN_BY.key not in given:
            raise ClusterError(f"the drain of worker {name} was called off")
        return True

    annotate(kubeconfig, context, name, lambda _: {CORDONED.key: "true", DRAIN_BY.key: timestamp(deadline)})
    typer.echo(f"Worker {name} is cordoned. What still runs there at {timestamp(deadline)} is requeued.")
    if wait:
        until_drained(kubeconfig, context, name, has_begun)
