"""Finds the chosen jobs on the manager. The hub does not change those: the user does, with their own rights."""

from collections.abc import Iterable
from dataclasses import asdict

from hub.api import keys
from hub.api.aggregated.backlog import Action, Why
from hub.api.extensions.annotations import Hold
from hub.api.model import Json
from hub.api.selectors import selects
from hub.controllers.backlog.changes.amendment import Amendment, AmendmentResult
from hub.controllers.runtime.controller import Context
from hub.jobs.job import Job
from hub.lifecycle.model.records import State
from hub.pacing import Pace


class ManagerSearch:
    def __init__(self, context: Context) -> None:
        self._config_cache = context.replica.config_cache
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache

    async def chosen(self, amendment: Amendment) -> list[Job]:
        """Whatever the names."""
        chosen, selector, pace, found = amendment.chosen, amendment.selector, Pace(), []
        for job in [job for job in self._manager_jobs.all_jobs() if job.meta.namespace == chosen.namespace]:
            await pace.keep()
            labels = job.meta.labels
            is_of_the_submission = chosen.submission in ("", labels.get(keys.SUBMISSION))
            if (chosen.only_submitted or chosen.submission) and not (job.backlog_id and is_of_the_submission):
                continue
            if job.kind.name in chosen.kinds and selects(selector, labels) and self._is_queued(job):
                found.append(job)
        return [job for job in found if not job.meta.deleting and chosen.workload_id in ("", *self._ids_of(job))]

    async def to_change(self, amendment: Amendment, jobs: Iterable[Job], result: AmendmentResult) -> list[Json]:
        """One entry for each object, since a group of Pods has several."""
        entries: list[Json] = []
        pace = Pace()
        for job in jobs:
            await pace.keep()
            if why := self._why_not(amendment, job):
                result.remark(why, names=(job.meta.name,))
            elif amendment.action is not Action.RELEASE or self._is_to_be_released(job, result):
                facts = {
                    "resource": asdict(job.kind.resource),
                    "job": job.meta.name,
                    "started": self._has_started(job),
                    "hold": job.hold.value,
                    "resume": job.kind.suspending(False) if job.suspended_by_user else {},
                }
                entries += ({"name": each.name, "uid": each.uid, **facts} for each in job.objects)
        return entries

    def _why_not(self, amendment: Amendment, job: Job) -> Why | None:
        if job.result:
            return Why.FINISHED
        if keys.SUSPENDING_PARENT in job.meta.annotations and amendment.action is Action.CANCEL:
            return Why.OF_A_SERVICE
        return Why.STARTED if amendment.action is Action.PRIORITIZE and self._has_started(job) else None

    def _is_to_be_released(self, job: Job, result: AmendmentResult) -> bool:
        seen, is_held = self._manager_jobs.objects.get(job.workload_key), job.hold is not Hold.NONE
        if seen and not seen.active:
            result.remark(Why.DEACTIVATED, names=(job.meta.name,))
        elif not (is_held or job.suspended_by_user):
            result.remark(Why.NOT_ON_HOLD, names=(job.meta.name,))
        return is_held or job.suspended_by_user

    def _has_started(self, job: Job) -> bool:
        workload = self._workload_cache.get(job.workload_key)
        return bool(workload and workload.live_attempt and workload.state is not State.STOPPING)

    def _ids_of(self, job: Job) -> tuple[str | None, ...]:
        workload = self._workload_cache.get(job.workload_key)
        return job.backlog_id, workload.id if workload else None

    def _is_queued(self, job: Job) -> bool:
        """A child has its parent's labels, and goes with its parent."""
        has_a_record = self._workload_cache.get(job.workload_key) is not None
        return has_a_record or self._manager_jobs.is_queued(job, self._config_cache)
