"""Changes jobs on the manager as the user, so that its RBAC, its policies and its audit log all apply."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Resource
from hub.cli.changes.outcome import Remark, listing
from hub.cli.user_writes import AS_THE_USER
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.kube.client import Cluster

_CALLS_AT_ONCE = 8
_MOST_REFUSALS_SHOWN = 10


@dataclass(frozen=True)
class Target:
    """An object that the hub has named for the user to change. Each Pod of a group is one."""

    resource: Resource
    name: str
    uid: str
    job_name: str
    has_started: bool
    hold: str | None
    resume: Json
    """The patch that undoes its owner's suspension."""

    @classmethod
    def of(cls, entry: Json) -> Self:
        """An older hub names only the object."""
        return cls(
            resource=Resource(**entry["resource"]),
            name=entry["name"],
            uid=entry["uid"],
            job_name=entry.get("job") or entry["name"],
            has_started=entry.get("started", False),
            hold=entry.get("hold"),
            resume=entry.get("resume", {}),
        )

    @property
    def job(self) -> tuple[str, str]:
        return self.resource.kind, self.job_name


Edit = Callable[[Target], Json | None]
"""Gives a merge patch, or None for a deletion."""


class Changed(NamedTuple):
    targets: list[Target]
    """One for each job that was changed."""
    remarks: list[Remark]


def deletion(target: Target) -> None:
    return None


def relabelling(priority_class: str) -> Edit:
    return lambda target: {"metadata": {"labels": {keys.PRIORITY_CLASS: priority_class}}}


async def change(manager: Cluster, namespace: str, targets: Iterable[Target], edit: Edit) -> Changed:
    """Those that have not started go first, or they would start in the place of those that are stopped."""
    changed: dict[tuple[str, str], Target] = {}
    refused: dict[str, dict[str, None]] = defaultdict(dict)
    gone: dict[str, None] = {}
    remaining = iter(sorted(targets, key=lambda target: target.has_started))

    async def work() -> None:
        for target in remaining:
            try:
                await _change_one(manager, namespace, target, edit(target))
                changed[target.job] = target
            except (NotFoundError, ConflictError):
                gone[target.job_name] = None
            except ClusterError as error:
                if not error.refused:
                    raise ClusterError(f"{error}. Some jobs may have been changed; repeat the command") from None
                refused[str(error).replace(f'"{target.name}" ', "")][target.job_name] = None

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


async def _change_one(manager: Cluster, namespace: str, target: Target, patch: Json | None) -> None:
    path, guard = target.resource.path(namespace, target.name), {"uid": target.uid}
    if patch is None:
        await manager.call("DELETE", path, {"propagationPolicy": "Background", "preconditions": guard})
    else:
        guarded = patch | {"metadata": patch["metadata"] | guard}
        await manager.call("PATCH", path, guarded, query=AS_THE_USER, content_type="application/merge-patch+json")


def targets_in(status: Json) -> list[Target]:
    return [Target.of(entry) for entry in status["created"]]
