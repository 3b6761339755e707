"""`hub cluster cordon | uncordon | drain`. They annotate the MultiKueueCluster with the user's own rights."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.api.text import one_line
from hub.cli.fleet import times
from hub.cli.options import Context, Kubeconfig, duration_of
from hub.cli.remote import with_manager
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConfigError, InvalidObjectError

if TYPE_CHECKING:
    from hub.api.extensions.periods import Period
    from hub.kube.client import Cluster

Annotations = Mapping[str, str]
Changes = dict[str, str | None]


def cordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker no new work. What runs there goes on."""
    from hub.api.extensions.annotations import CORDONED

    _annotate(kubeconfig, context, name, lambda _: {CORDONED.key: "true"})
    typer.echo(f"Worker {name} is cordoned.")


def uncordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker work again: call off its drain, and end a maintenance window that has begun."""
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY

    now = datetime.now(UTC)

    def opened(given: Annotations) -> Changes:
        windows = _windows(name, given, now)
        coming = [window for window in windows if now < window.start]
        return {CORDONED.key: None, DRAIN_BY.key: None} | (_with_windows(coming) if coming != windows else {})

    before = _annotate(kubeconfig, context, name, opened)
    typer.echo(f"Worker {name} takes work again.")
    if coming := [window for window in _windows(name, before, now) if now < window.start]:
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
        _call_off(kubeconfig, context, name, None if at is None else times.moment_of(at, now))
    elif at is None and length is None:
        _drain(kubeconfig, context, name, now + duration_of("--deadline", deadline), wait=wait)
    elif at is None:
        raise ConfigError("--for needs --at, the time at which what still runs there is requeued, such as now or +1h")
    elif length is None:
        raise ConfigError("--at needs --for, such as 4h. To close the worker with no end, use --deadline instead")
    elif has_deadline:
        raise ConfigError("--deadline does not go with --at: the start of the window is the deadline")
    else:
        _plan_maintenance(kubeconfig, context, name, times.window_of(at, length, now), wait=wait)


def _drain(kubeconfig: str | None, context: str | None, name: str, deadline: datetime, *, wait: bool) -> None:
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY
    from hub.api.meta import timestamp

    def has_begun(given: Annotations) -> bool:
        if DRAIN_BY.key not in given:
            raise ClusterError(f"the drain of worker {name} was called off")
        return True

    _annotate(kubeconfig, context, name, lambda _: {CORDONED.key: "true", DRAIN_BY.key: timestamp(deadline)})
    typer.echo(f"Worker {name} is cordoned. What still runs there at {timestamp(deadline)} is requeued.")
    if wait:
        _until_drained(kubeconfig, context, name, has_begun)


def _plan_maintenance(kubeconfig: str | None, context: str | None, name: str, window: "Period", *, wait: bool) -> None:
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY

    def has_begun(given: Annotations) -> bool:
        now = datetime.now(UTC)
        if window.end <= now:
            raise ClusterError(f"the window has ended, and worker {name} was not seen without jobs")
        if window not in _windows(name, given, now):
            raise ClusterError(f"the maintenance of worker {name} was called off")
        return window.start <= now

    now = datetime.now(UTC)
    before = _annotate(kubeconfig, context, name, lambda given: _with_windows([*_windows(name, given, now), window]))
    typer.echo(f"Worker {name} is in maintenance {window}. What still runs there at the start is requeued.")
    if DRAIN_BY.key in before or before.get(CORDONED.key) == "true":
        note(f"it is also cordoned, and stays so until `hub cluster uncordon {name}`")
    if wait:
        _until_drained(kubeconfig, context, name, has_begun)


def _call_off(kubeconfig: str | None, context: str | None, name: str, moment: datetime | None) -> None:
    from hub.api.meta import timestamp

    def without(given: Annotations) -> Changes:
        if moment is None:
            return _with_windows([])
        windows = _windows(name, given, datetime.now(UTC))
        rest = [window for window in windows if not window.start <= moment < window.end]
        if rest == windows:
            raise ClusterError(f"worker {name} has no maintenance window at {timestamp(moment)}; see `hub status`")
        return _with_windows(rest)

    _annotate(kubeconfig, context, name, without)
    typer.echo(f"Worker {name} has no maintenance {f'at {timestamp(moment)}' if moment else 'windows'} now.")


def _windows(name: str, given: Annotations, now: datetime) -> list["Period"]:
    """Those that have not ended."""
    from hub.api.extensions.annotations import MAINTENANCE

    try:
        return [window for window in MAINTENANCE.of(given) or () if now < window.end]
    except InvalidObjectError as error:
        raise InvalidObjectError(f"{error}. Mend it, or drop it with `hub cluster drain {name} --cancel`") from None


def _with_windows(windows: list["Period"]) -> Changes:
    from hub.api.extensions import periods
    from hub.api.extensions.annotations import MAINTENANCE

    if len(set(windows)) > periods.MOST_PERIODS:
        raise ConfigError(f"a worker may have at most {periods.MOST_PERIODS} maintenance windows")
    return {MAINTENANCE.key: periods.text_of(set(windows)) or None}


def _until_drained(
    kubeconfig: str | None, context: str | None, name: str, has_begun: Callable[[Annotations], bool]
) -> None:
    from hub.api import conditions

    while True:
        worker = with_manager(kubeconfig, context, lambda manager: _worker(manager, name))
        closed = conditions.find(worker.get("status", {}).get("conditions", ()), "Closed") or {}
        if has_begun(worker["metadata"].get("annotations", {})) and closed.get("reason") == "Drained":
            typer.echo(f"Worker {name} is drained.")
            return
        time.sleep(1)


async def _worker(manager: "Cluster", name: str) -> dict[str, Any]:
    if not name or (found := await manager.get(MULTIKUEUE_CLUSTERS, Key("", name))) is None:
        raise ClusterError(f"there is no MultiKueueCluster {one_line(name)!r}")
    return found


def _annotate(
    kubeconfig: str | None, context: str | None, name: str, change: Callable[[Annotations], Changes]
) -> Annotations:
    """Returns the annotations as they were."""
    from hub.api.extensions.annotations import MAINTENANCE
    from hub.api.meta import Meta
    from hub.install.membership.changes import replanned

    @replanned
    async def patch(manager: "Cluster") -> Annotations:
        seen = Meta.of(await _worker(manager, name))
        changes = change(seen.annotations)
        # Someone else may be adding a window too.
        guarded = MAINTENANCE.key in changes
        await manager.patch(MULTIKUEUE_CLUSTERS, seen, {"metadata": {"annotations": changes}}, if_unchanged=guarded)
        return seen.annotations

    return with_manager(kubeconfig, context, patch)
