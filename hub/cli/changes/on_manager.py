"""Changes jobs on the manager as the user, so that its RBAC, its policies and its audit log all apply."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Resource
from hub.cli.changes.outcome import Remark, listing
from hub.cli.user_writes import AS_THE_USER
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.kube.client import Cluster

_CALLS_AT_ONCE = 8
_MOST_REFUSALS_SHOWN = 10

Edit = Callable[[Json], Json | None]
"""From an entry of the hub's answer to a merge patch, or to None for a deletion."""


class Changed(NamedTuple):
    entries: list[Json]
    """One for each job that was changed."""
    remarks: list[Remark]


def deletion(entry: Json) -> None:
    return None


def relabelling(priority_class: str) -> Edit:
    return lambda entry: {"metadata": {"labels": {keys.PRIORITY_CLASS: priority_class}}}


def job_of(entry: Json) -> tuple[str, str]:
    """Each Pod of a group has an entry. An older hub names only the object."""
    return entry["resource"]["kind"], entry.get("job") or entry["name"]


async def change(manager: Cluster, namespace: str, entries: Iterable[Json], edit: Edit) -> Changed:
    """Those that have not started go first, or they would start in the place of those that are stopped."""
    changed: dict[tuple[str, str], Json] = {}
    refused: dict[str, dict[str, None]] = defaultdict(dict)
    gone: dict[str, None] = {}
    remaining = iter(sorted(entries, key=lambda entry: entry.get("started", False)))

    async def work() -> None:
        for entry in remaining:
            try:
                await _change_one(manager, namespace, entry, edit(entry))
                changed[job_of(entry)] = entry
            except (NotFoundError, ConflictError):
                gone[job_of(entry)[1]] = None
            except ClusterError as error:
                if not error.refused:
                    raise ClusterError(f"{error}. Some jobs may have been changed; repeat the command") from None
                refused[str(error).replace(f'"{entry["name"]}" ', "")][job_of(entry)[1]] = None

    workers = [asyncio.create_task(work()) for _ in range(_CALLS_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    remarks = [Remark(f"{listing([*jobs], len(jobs))}: not changed: {why}", True) for why, jobs in refused.items()]
    if others := sum(map(len, list(refused.values())[_MOST_REFUSALS_SHOWN:])):
        remarks[_MOST_REFUSALS_SHOWN:] = [Remark(f"the manager refused to change {others:,} more", True)]
    if gone:
        remarks.append(Remark(f"{listing([*gone], len(gone))}: not changed, having just left the manager"))
    return Changed(list(changed.values()), remarks)


async def _change_one(manager: Cluster, namespace: str, entry: Json, patch: Json | None) -> None:
    path, guard = Resource(**entry["resource"]).path(namespace, entry["name"]), {"uid": entry["uid"]}
    if patch is None:
        await manager.call("DELETE", path, {"propagationPolicy": "Background", "preconditions": guard})
    else:
        guarded = patch | {"metadata": patch["metadata"] | guard}
        await manager.call("PATCH", path, guarded, query=AS_THE_USER, content_type="application/merge-patch+json")
