"""Planning a worker's maintenance windows, and calling them off."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import typer

from hub.cli.fleet.cluster.annotating import Annotations, Changes, annotate, until_drained
from hub.cli.terminal.output import note
from hub.errors import ClusterError, ConfigError, InvalidObjectError

if TYPE_CHECKING:
    from hub.api.extensions.periods import Period


def plan_maintenance(kubeconfig: str | None, context: str | None, name: str, window: "Period", *, wait: bool) -> None:
    from hub.api.extensions.annotations import CORDONED, DRAIN_BY

    def has_begun(given: Annotations) -> bool:
        now = datetime.now(UTC)
        if window.end <= now:
            raise ClusterError(f"the window has ended, and worker {name} was not seen without jobs")
        if window not in windows_in(name, given, now):
            raise ClusterError(f"the maintenance of worker {name} was called off")
        return window.start <= now

    now = datetime.now(UTC)
    before = annotate(kubeconfig, context, name, lambda given: with_windows([*windows_in(name, given, now), window]))
    typer.echo(f"Worker {name} is in maintenance {window}. What still runs there at the start is requeued.")
    if DRAIN_BY.key in before or before.get(CORDONED.key) == "true":
        note(f"it is also cordoned, and stays so until `hub cluster uncordon {name}`")
    if wait:
        until_drained(kubeconfig, context, name, has_begun)


def call_off(kubeconfig: str | None, context: str | None, name: str, moment: datetime | None) -> None:
    from hub.api.meta import timestamp

    def without(given: Annotations) -> Changes:
        if moment is None:
            return with_windows([])
        windows = windows_in(name, given, datetime.now(UTC))
        rest = [window for window in windows if not window.start <= moment < window.end]
        if rest == windows:
            raise ClusterError(f"worker {name} has no maintenance window at {timestamp(moment)}; see `hub status`")
        return with_windows(rest)

    annotate(kubeconfig, context, name, without)
    typer.echo(f"Worker {name} has no maintenance {f'at {timestamp(moment)}' if moment else 'windows'} now.")


def windows_in(name: str, given: Annotations, now: datetime) -> list["Period"]:
    """Those that have not ended."""
    from hub.api.extensions.annotations import MAINTENANCE

    try:
        return [window for window in MAINTENANCE.of(given) or () if now < window.end]
    except InvalidObjectError as error:
        raise InvalidObjectError(f"{error}. Mend it, or drop it with `hub cluster drain {name} --cancel`") from None


def with_windows(windows: list["Period"]) -> Changes:
    from hub.api.extensions import periods
    from hub.api.extensions.annotations import MAINTENANCE

    if len(set(windows)) > periods.MOST_PERIODS:
        raise ConfigError(f"a worker may have at most {periods.MOST_PERIODS} maintenance windows")
    return {MAINTENANCE.key: periods.text_of(set(windows)) or None}
