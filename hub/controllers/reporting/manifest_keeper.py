"""Stores each job's manifest, so that `hub rerun` works after the job has left the manager.

It decides nothing, so it writes apart from the cycle's commit, a second's worth at a time, and the bytes that the
cache already has. What a leader had not written when it ended, the next one finds on the manager.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import structlog

from hub import clock
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import DatabaseError, RowRefusedError
from hub.jobs.resubmission.rerun import can_run_again
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.store.backlog import manifests

log = structlog.get_logger()

_GATHER_SECONDS = 1
# A job that ends before its manifest is stored may be run again at once, so that cuts the gathering short.
_LEAST_GATHER_SECONDS = 0.25
_RETRY_SECONDS = 10
_STATEMENT_SECONDS = 10
_BYTES_AT_ONCE = 2**20
_JOBS_AT_ONCE = 1000
# A job is created as the first, and started as the second.
_UNEDITED_GENERATIONS = 2


class ManifestKeeper(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_enabled = self._config.history.manifests.enable
        self._unsaved: dict[str, bytes] = {}
        """By the workload's id."""
        self._wanted_now = asyncio.Event()
        if self._is_enabled:
            context.on_each_change(self._changed)

    def _changed(self, change: WorkloadChange) -> None:
        old, new, _ = change
        has_just_ended = new.ended_at is not None and (old is None or old.ended_at is None)
        is_news = old is None or _is_edited(old, new)
        job = self._manager_jobs.job_of(new) if is_news or has_just_ended else None
        if job and (is_news or job.meta.generation > _UNEDITED_GENERATIONS) and can_run_again(job):
            self._unsaved[new.id] = job.encoded
        if has_just_ended and new.id in self._unsaved:
            self._wanted_now.set()

    async def run(self) -> None:
        while True:
            try:
                return await (self._keep() if self._is_enabled else self._delete_all())
            except (DatabaseError, RowRefusedError) as error:
                log.warning("cannot keep the manifests of jobs up to date", error=str(error))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _keep(self) -> None:
        await self._catch_up()
        while True:
            self._wanted_now.clear()
            for batch in _batches(self._unsaved.copy()):
                await self._save(batch)
            soonest = clock.monotonic() + _LEAST_GATHER_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._wanted_now.wait()
                    await asyncio.sleep(soonest - clock.monotonic())

    async def _save(self, batch: dict[str, bytes]) -> None:
        await self._lease.confirmed()
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            await manifests.save(transaction, batch)
        for workload_id, manifest in batch.items():
            if self._unsaved[workload_id] is manifest:  # Else it was edited meanwhile.
                del self._unsaved[workload_id]

    async def _catch_up(self) -> None:
        jobs = [job for of_a_kind in self._manager_jobs.jobs.values() for job in of_a_kind if can_run_again(job)]
        for first in range(0, len(jobs), _JOBS_AT_ONCE):
            by_uid = {job.meta.uid: job for job in jobs[first : first + _JOBS_AT_ONCE]}
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                lacking = await manifests.lacking(transaction, by_uid)
            for workload_id, uid in sorted(lacking.items()):
                self._unsaved.setdefault(workload_id, by_uid[uid].encoded)

    async def _delete_all(self) -> None:
        """Those from before the setting was switched off."""
        has_more = True
        while has_more:
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                has_more = await manifests.delete_some(transaction)
            await asyncio.sleep(_GATHER_SECONDS)


def _batches(unsaved: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
    batch, size = {}, 0
    for workload_id, manifest in unsaved.items():
        batch[workload_id] = manifest
        if (size := size + len(manifest)) > _BYTES_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _is_edited(old: Workload, new: Workload) -> bool:
    dependencies = [each.verdict.dependencies if each.verdict else "" for each in (old, new)]
    return old.demand != new.demand or dependencies[0] != dependencies[1]
