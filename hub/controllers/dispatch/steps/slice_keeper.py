"""Keeps the workload slices of a running elastic job on one Kueue worker, one write at a time."""

from hub.api import keys
from hub.api.crds.conversion import STORED, convert
from hub.api.model import Json
from hub.controllers.workers.session import WorkerSession
from hub.jobs.elastic import Sizes
from hub.jobs.job import Job
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.objects.slices import Slices, at_size, successor_of


class SliceKeeper:
    def __init__(self, session: WorkerSession) -> None:
        self._session = session

    async def step(self, slices: Slices, remote: Job, told: Sizes, held: Sizes) -> None:
        """Each write comes back through the cache, which leads to the next step."""
        session, bound, successor = self._session, slices.bound, slices.successor
        for spent in slices.spent:
            await session.delete_remote_workload(spent)
        if bound is None or bound is not slices.current or not bound.is_admitted:
            return
        wanted = slices.request(told)
        if successor and (wanted is None or successor.ending):
            # If it has got quota meanwhile, the job runs on that.
            await session.cluster.delete(session.workloads.resource, successor.meta, if_unchanged=True)
        elif successor and wanted and wanted != successor.sizes:
            await self._resize(successor, wanted)
        elif wanted and not successor:
            await self._ask_for(bound, wanted)
        elif lowered := slices.lowered(held, remote):
            await self._resize(bound, lowered)

    async def keep_size(self, current: RemoteWorkload, remote: Job) -> None:
        """Before the job grows into it. A lower count that is still on its way names an older version, and fails."""
        await self._patch(current, {"metadata": {"annotations": {keys.KEPT_FOR: remote.meta.resource_version}}})

    async def _ask_for(self, bound: RemoteWorkload, sizes: Sizes) -> None:
        session, resource = self._session, self._session.workloads.resource
        if found := await session.cluster.get(resource, bound.meta.key):
            manifest = successor_of(bound, convert(found, STORED)["spec"], sizes)
            session.workloads.wrote(await session.cluster.create(resource, convert(manifest, resource.version)))

    async def _resize(self, workload: RemoteWorkload, sizes: Sizes) -> None:
        if found := await self._session.cluster.get(self._session.workloads.resource, workload.meta.key):
            await self._patch(workload, {"spec": at_size(found["spec"], sizes)})

    async def _patch(self, workload: RemoteWorkload, changes: Json) -> None:
        workloads = self._session.workloads
        workloads.wrote(await self._session.cluster.patch(workloads.resource, workload.meta, changes))
