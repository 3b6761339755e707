"""Finds out how the jobs and submissions stand that others wait for."""

from collections.abc import Collection, Iterator

from hub.api.resources import Key
from hub.controllers.runtime.controller import Context
from hub.jobs.dependencies import Target
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.lifecycle.dependencies.standing import Standing, meant_by
from hub.pacing import Pace
from hub.store.backlog.standings import standings

_NAMES_AT_ONCE = 1000
_STATEMENT_SECONDS = 20


class Targets:
    def __init__(self, context: Context) -> None:
        self._config = context.replica.config
        self._database = context.replica.database
        self._manager = context.replica.manager
        self._manager_jobs = context.manager_jobs

    async def standings(self, namespace: str, targets: Collection[Target]) -> dict[Target, Standing | None]:
        names, stored, pace = sorted({target.name for target in targets}), {}, Pace()
        for start in range(0, len(names), _NAMES_AT_ONCE):
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                stored.update(await standings(transaction, namespace, names[start : start + _NAMES_AT_ONCE]))
        found = {}
        for target in targets:
            namesakes = stored.get(target.name, [])
            namesakes = [*namesakes, *self._unrecorded(Key(namespace, target.name), namesakes)]
            found[target] = meant_by(target, namesakes, self._manager_jobs.kinds)
            await pace.keep()
        return found

    async def has_successor(self, namespace: str, ended: Standing) -> bool:
        """Asks the manager itself, since the watch may lag for longer than the grace."""
        kind = self._manager_jobs.kinds.get(ended.kind)
        if kind is None or kind is POD:
            return False
        manifest = await self._manager.get(kind.resource, Key(namespace, ended.name))
        return manifest is not None and self._is_new(Job.of(kind, manifest), [ended])

    def _unrecorded(self, key: Key, stored: Collection[Standing]) -> Iterator[Standing]:
        """Without these, an older job of the name would count while the cycle has yet to get to the new one."""
        cached = filter(None, (jobs.get(key) for jobs in self._manager_jobs.jobs.values()))
        return (Standing.of_unrecorded(job) for job in cached if self._is_new(job, stored))

    def _is_new(self, job: Job, known: Collection[Standing]) -> bool:
        is_known = any(each.source_uid == job.meta.uid for each in known)
        return job.asks_for_a_queue(self._config) and not (is_known or job.meta.deleting)
