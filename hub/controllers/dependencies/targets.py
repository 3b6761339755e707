"""One look at how the jobs and submissions of a namespace stand that others wait for."""

from collections.abc import Collection, Iterable, Iterator

from hub.api.resources import Key
from hub.controllers.runtime.controller import Context
from hub.jobs.dependencies import Target
from hub.lifecycle.dependencies.standing import Standing, meant_by
from hub.pacing import Pace
from hub.store.backlog.standings import standings

_NAMES_AT_ONCE = 1000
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

    async def missed_any(self, names: Iterable[str]) -> bool:
        """Whether the manager has a job of such a name that its watch had not brought, which can lag for any time."""
        in_use = [jobs for jobs in self._manager_jobs.jobs.values() if not jobs.resource.is_custom or any(jobs)]
        for name in names:
            for jobs in in_use:
                manifest = await self._manager.get(jobs.resource, Key(self._namespace, name))
                if manifest and manifest["metadata"]["uid"] not in self._cached_uids:
                    return True
        return False

    def _unrecorded(self, name: str, stored: Collection[Standing]) -> Iterator[Standing]:
        """Without these, an older job of the name would count while the cycle has yet to get to the new one."""
        recorded = {each.source_uid for each in stored}
        for job in filter(None, (jobs.get(Key(self._namespace, name)) for jobs in self._manager_jobs.jobs.values())):
            self._cached_uids.add(job.meta.uid)
            if job.asks_for_a_queue(self._config) and job.meta.uid not in recorded and not job.meta.deleting:
                yield Standing.of_unrecorded(job)
