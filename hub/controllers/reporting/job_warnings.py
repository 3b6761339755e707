"""Keeps the webhook's warnings about each job that has not ended current, for `hub status` and `hub explain`.

A warning at submission is easily missed, and one who applies jobs from Git never sees it.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import structlog

from hub.api.resources import Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.jobs.admission.key_warnings import key_warnings
from hub.jobs.job import Job
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import WAITING
from hub.lifecycle.model.workload import Workload
from hub.pacing import Pace
from hub.scheduling.config.routing import is_open_to
from hub.scheduling.quota.never_fits import never_fits
from hub.store.rollups import job_warnings
from hub.store.rollups.job_warnings import Warnings

log = structlog.get_logger()

_STATEMENT_SECONDS = 25
_MOST_FOR_A_JOB = 5
_MOST_SHAPES = 1024
_NONE = Warnings()


class JobWarnings(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._due: dict[Key, None] = {}
        self._has_new_policy = False
        self._of_keys: dict[Key, tuple[int, tuple[str, ...]]] = {}
        """With a digest of the job as it was read, since most changes are only of its status."""
        self._warned: dict[Key, tuple[str, Warnings]] = {}
        """With the workload's id, for those that have any."""
        self._unsaved: dict[str, Warnings] = {}
        self._is_first = True
        context.topics.committed.subscribe(self._committed)

    def _committed(self, committed: Committed) -> None:
        self._due.update(dict.fromkeys(committed.keys))
        self._has_new_policy |= committed.has_new_policy

    async def review_jobs(self) -> None:
        if not self._workload_cache.reviewed.is_set():
            return
        due = self._due | {each.key: None for each in (self._workload_cache if self._has_new_policy else ())}
        self._due, self._has_new_policy, pace = {}, False, Pace()
        misfit = lru_cache(_MOST_SHAPES)(partial(never_fits, self._config_cache.policy, self._config_cache.forest))
        for key in due:
            workload = self._workload_cache.get(key)
            if workload and not workload.ended_at:
                self._note(key, workload.id, self._warnings(workload, misfit))
            else:
                self._of_keys.pop(key, None)
                self._note(key, "", _NONE)
            await pace.keep()
        if self._unsaved or self._is_first:
            await self._lease.confirmed()
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                await job_warnings.save(transaction, self._unsaved, afresh=self._is_first)
            self._unsaved, self._is_first = {}, False

    def _warnings(self, workload: Workload, misfit: Callable[[str, tuple[PodSet, ...]], str | None]) -> Warnings:
        """An error costs only this job its warnings."""
        try:
            queue = self._queue_to_fit(workload)
            why = misfit(queue, workload.pod_sets_to_run) if queue else None
            return Warnings(self._mistaken_keys(workload), why and why[0].upper() + why[1:])
        except Exception as error:
            log.warning("cannot look for mistakes in a job", workload=str(workload.key), error=repr(error))
            return _NONE

    def _queue_to_fit(self, workload: Workload) -> str | None:
        """Anyone can point a LocalQueue at another team's queue, whose quota is not theirs to know."""
        queue = self._config_cache.policy.cluster_queues.get(workload.cluster_queue or "")
        if queue is None or workload.state not in WAITING or workload.cause.reason is Reason.INTERNAL_ERROR:
            return None
        return queue.name if is_open_to(queue, self._config_cache.namespace_labels(workload.key.namespace)) else None

    def _mistaken_keys(self, workload: Workload) -> tuple[str, ...]:
        if (job := self._manager_jobs.job_of(workload)) is None or job.fault:
            return ()
        known, found = self._of_keys.get(workload.key, (None, ()))
        if known != (digest := _digest(job)):
            found = tuple(key_warnings(job.kind, job.manifest())[:_MOST_FOR_A_JOB])
            self._of_keys[workload.key] = (digest, found)
        return found

    def _note(self, key: Key, workload_id: str, warnings: Warnings) -> None:
        earlier = self._warned.pop(key, None)
        if earlier and earlier != (workload_id, warnings):
            self._unsaved[earlier[0]] = _NONE
        if warnings != _NONE:
            self._warned[key] = (workload_id, warnings)
            if earlier != self._warned[key]:
                self._unsaved[workload_id] = warnings


def _digest(job: Job) -> int:
    meta = job.meta
    return hash((meta.uid, meta.generation, frozenset(meta.labels.items()), frozenset(meta.annotations.items())))
