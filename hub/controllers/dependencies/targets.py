"""One look at how the jobs and submissions of a namespace stand that others wait for."""

from collections.abc import Collection, Iterator

from hub.api.resources import Key, Resource
from hub.controllers.runtime.controller import Context
from hub.jobs.dependencies import Target
from hub.lifecycle.dependencies.standing import Standing, meant_by
from hub.pacing import Pace
from hub.store.backlog.standings import standings

_NAMES_AT_ONCE = 1000
_WORTH_A_LIST = 20
_STATEMENT_SECONDS = 20


class Targets:
    def __init__(self, context: Context, namespace: str) -> None:
        self._config = context.replica.config
        self._database = context.replica.database
        self._manager = context.replica.manager
        self._manager_jobs = context.manager_jobs
        self._namespace = namespace
        self._cached_uids: set[str] = set()

    async def standings(self, targets: Collection[Target]) -> dict[Target, Standing | None]:
        names, stored, pace = sorted({target.name for target in targets}), {}, Pace()
        for start in range(0, len(names), _NAMES_AT_ONCE):
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                stored.update(await standings(transaction, self._namespace, names[start : start + _NAMES_AT_ONCE]))
        found = {}
        for target in targets:
            namesakes = stored.get(target.name, [])
            namesakes = [*namesakes, *self._unrecorded(target.name, namesakes)]
            found[target] = meant_by(target, namesakes, self._manager_jobs.kinds)
            await pace.keep()
        return found

    async def missed_any(self, names: Collection[str]) -> bool:
        """Whether the manager has a job of such a name that its watch had not brought, which can lag for any time."""
        if not names:
            return False
        in_use = [jobs for jobs in self._manager_jobs.jobs.values() if not jobs.resource.is_custom or any(jobs)]
        for jobs in in_use:
            if not await self._uids_on_the_manager(jobs.resource, names) <= self._cached_uids:
                return True
        return False

    async def _uids_on_the_manager(self, resource: Resource, names: Collection[str]) -> set[str]:
        if len(names) < _WORTH_A_LIST:
            found = [await self._manager.get(resource, Key(self._namespace, name)) for name in names]
            return {manifest["metadata"]["uid"] for manifest in found if manifest}
        wanted, listed = set(names), self._manager.each(resource, self._namespace)
        return {manifest["metadata"]["uid"] async for manifest in listed if manifest["metadata"]["name"] in wanted}

    def _unrecorded(self, name: str, stored: Collection[Standing]) -> Iterator[Standing]:
        """Without these, an older job of the name would count while the cycle has yet to get to the new one."""
        recorded = {each.source_uid for each in stored}
        for job in filter(None, (jobs.get(Key(self._namespace, name)) for jobs in self._manager_jobs.jobs.values())):
            self._cached_uids.add(job.meta.uid)
            if job.asks_for_a_queue(self._config) and job.meta.uid not in recorded and not job.meta.deleting:
                yield Standing.of_unrecorded(job)
