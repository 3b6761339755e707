"""Frees the names of jobs that are to run again, by deleting the finished jobs that still have them."""

import asyncio
from collections.abc import Sequence

from hub.api.meta import Meta
from hub.api.resources import Key, Resource
from hub.cli.rerun.plan import EndedJob
from hub.cli.rerun.result import Rerun
from hub.errors import ClusterError
from hub.kube.client import Cluster

CALLS_AT_ONCE = 8
_WORTH_A_LIST = 20
_GONE_SECONDS = 30
_POLL_SECONDS = 0.25
TAKEN = "another job of that name is on the manager; delete it, or wait until it has ended"


async def with_free_names(manager: Cluster, namespace: str, jobs: Sequence[EndedJob], result: Rerun) -> list[EndedJob]:
    """Those whose names are free now. The others go into the result."""
    holders, calls = await _holders(manager, namespace, jobs), asyncio.Semaphore(CALLS_AT_ONCE)
    hindered: dict[EndedJob, str] = {}

    async def delete(job: EndedJob, holder: Meta) -> None:
        if holder.deleting:
            return
        if holder.uid != job.finished_uid:
            hindered[job] = TAKEN
            return
        try:
            async with calls:
                await manager.delete(job.resource, holder)
        except ClusterError as error:
            if not error.refused:
                raise
            without_name = str(error).replace(f'"{job.name}" ', "")  # So that it is said once for all.
            hindered[job] = f"the finished job must go first: {without_name}"

    await asyncio.gather(*(delete(*each) for each in holders.items()))
    going, deadline = [job for job in holders if job not in hindered], asyncio.get_running_loop().time() + _GONE_SECONDS
    while going := [job for job, holder in (await _holders(manager, namespace, going)).items() if holder.deleting]:
        if asyncio.get_running_loop().time() > deadline:
            hindered |= dict.fromkeys(going, "a finalizer keeps the earlier job on the manager; try again later")
            break
        await asyncio.sleep(_POLL_SECONDS)
    for job, why in hindered.items():
        result.skip(why, [job.name])
    return [job for job in jobs if job not in hindered]


async def _holders(manager: Cluster, namespace: str, jobs: Sequence[EndedJob]) -> dict[EndedJob, Meta]:
    if len(jobs) < _WORTH_A_LIST:
        found = await asyncio.gather(*(manager.metadata(job.resource, Key(namespace, job.name)) for job in jobs))
        return {job: holder for job, holder in zip(jobs, found, strict=True) if holder}
    listed: dict[tuple[Resource, str], Meta] = {}
    for resource in {job.resource for job in jobs}:
        async for item in manager.each(resource, namespace):
            listed[resource, item["metadata"]["name"]] = Meta.of(item)
    return {job: holder for job in jobs if (holder := listed.get((job.resource, job.name)))}
