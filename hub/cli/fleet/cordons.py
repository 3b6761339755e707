"""`hub cluster cordon | uncordon | drain`. They annotate the MultiKueueCluster with the user's own rights."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.api.text import one_line
from hub.cli.options import Context, Kubeconfig, duration_of
from hub.cli.remote import with_manager
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.kube.client import Cluster


def cordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker no new work. What runs there goes on."""
    from hub.api.annotations import CORDONED

    _annotate(kubeconfig, context, name, {CORDONED.key: "true"})
    typer.echo(f"Worker {name} is cordoned.")


def uncordon(name: str, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Send a worker work again, and call off its drain."""
    from hub.api.annotations import CORDONED, DRAIN_BY

    _annotate(kubeconfig, context, name, {CORDONED.key: None, DRAIN_BY.key: None})
    typer.echo(f"Worker {name} takes work again.")


def drain(
    name: str,
    deadline: Annotated[str, typer.Option(metavar="DURATION", help="Such as 30m. 0s requeues its jobs now.")] = "1h",
    wait: Annotated[bool, typer.Option("--wait", help="Return when the worker has no jobs.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Cordon a worker, and requeue what still runs there at the deadline."""
    from hub.api import conditions
    from hub.api.annotations import CORDONED, DRAIN_BY
    from hub.api.meta import timestamp

    moment = timestamp(datetime.now(UTC) + duration_of("--deadline", deadline))
    _annotate(kubeconfig, context, name, {CORDONED.key: "true", DRAIN_BY.key: moment})
    typer.echo(f"Worker {name} is cordoned. What still runs there at {moment} is requeued.")
    while wait:
        worker = with_manager(kubeconfig, context, lambda manager: _worker(manager, name))
        if DRAIN_BY.key not in worker["metadata"].get("annotations", {}):
            raise ClusterError(f"the drain of worker {name} was called off")
        if (conditions.find(worker.get("status", {}).get("conditions", ()), "Closed") or {}).get("reason") == "Drained":
            typer.echo(f"Worker {name} is drained.")
            return
        time.sleep(1)


async def _worker(manager: "Cluster", name: str) -> dict[str, Any]:
    if not name or (found := await manager.get(MULTIKUEUE_CLUSTERS, Key("", name))) is None:
        raise ClusterError(f"there is no MultiKueueCluster {one_line(name)!r}")
    return found


def _annotate(kubeconfig: str | None, context: str | None, name: str, changes: dict[str, str | None]) -> None:
    from hub.api.meta import Meta

    async def patch(manager: "Cluster") -> None:
        seen = Meta.of(await _worker(manager, name))
        await manager.patch(MULTIKUEUE_CLUSTERS, seen, {"metadata": {"annotations": changes}}, if_unchanged=False)

    with_manager(kubeconfig, context, patch)
