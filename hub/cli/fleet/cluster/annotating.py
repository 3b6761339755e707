"""Changing a worker's annotations with the user's own rights, and waiting until the hub has drained it."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import typer

from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.api.text import one_line
from hub.cli.remote import with_manager
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

Annotations = Mapping[str, str]
Changes = dict[str, str | None]


def until_drained(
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


def annotate(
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
