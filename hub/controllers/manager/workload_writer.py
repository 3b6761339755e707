"""Makes each Workload object on the manager say what the hub has committed."""

import asyncio

from hub import clock
from hub.api import keys
from hub.api.model import Json
from hub.api.resources import WORKLOADS, Key
from hub.controllers.cycle.observer import Observer
from hub.controllers.manager.budget import ManagerBudget
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.topics import Committed
from hub.controllers.runtime.work_queue import WorkQueue
from hub.errors import ClusterError
from hub.jobs.job import Job
from hub.jobs.limits import LARGEST_JOB
from hub.jobs.pods.pod_sets import size_of
from hub.kube.patches import without_finalizer
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import ENDED, FINISHED, WAITING, Demand, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.status import projection, workload_spec
from hub.lifecycle.transitions.observation import Rejection, Step
from hub.scheduling.config.routing import checks_of

# Most short waits end before they are worth a write, and the numbers in a reason change all the time.
_FIRST_REASON_SECONDS = 0.5
_NEW_MESSAGE_SECONDS = 2
_NEW_MESSAGES_PER_SECOND = 5
_READINESS_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60
_TOO_LARGE = 413


class WorkloadWriter(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._observer = context.use(Observer)
        self._budget = context.use(ManagerBudget)
        self._rejections = RejectionReporter(context)
        self._arrivals: dict[Key, Workload] = {}
        """First records that are not committed yet."""
        calls, on_fault = self._budget.calls, self._dirty_set.fault
        self.queue = WorkQueue("Workload write", self._write, calls, priority_of=self._priority, on_fault=on_fault)
        self.rewording = context.work_queue("Workload write", self._reword, 1)
        context.topics.workload_arrived.subscribe(self._arrived)
        context.topics.committed.subscribe(self._committed)

    def _arrived(self, workload: Workload) -> None:
        self._arrivals[workload.key] = workload
        self.queue.add(workload.key, Priority.URGENT)

    def _committed(self, committed: Committed) -> None:
        self._arrivals.clear()
        for key in committed.keys:
            self.queue.add(key)

    def _priority(self, key: Key) -> Priority:
        workload = self._workload_cache.get(key)
        is_clean_up = workload and self._only_repeats_the_job(workload)
        return Priority.CLEAN_UP if is_clean_up else self._budget.priority_of(key)

    def _only_repeats_the_job(self, workload: Workload) -> bool:
        """The job shows the result. Whoever made a prebuilt Workload, such as a manager, reads it there instead."""
        job = self._manager_jobs.job_of(workload) if workload.state is State.SUCCEEDED else None
        return job is not None and not job.prebuilt_key

    async def _write(self, key: Key) -> None:
        async with self._manager_jobs.writing(self, key):
            await self._follow_record(key)

    async def _follow_record(self, key: Key) -> None:
        workload, seen = self._workload_cache.get(key), self._manager_jobs.objects.get(key)
        if workload is None and seen is None and (newcomer := self._arrivals.get(key)):
            # A Workload without a status promises nothing, so it can be made while its record is being committed.
            await self._create(newcomer)
            return
        if workload is None or (seen and seen.source_uid != workload.source_uid):
            if seen and seen.meta.deleting:
                await self._let_go(seen)
            elif seen and workload is None:
                await self._expire(await self._catch_up(seen))
            return
        if seen and seen.fault and workload.state not in ENDED and not seen.meta.deleting:
            return
        try:
            await self._reconcile(workload, seen)
        except ClusterError as error:
            if seen and error.status == _TOO_LARGE and (workload.state in ENDED or seen.meta.deleting):
                await self._empty(seen)
            blocked = workload.reservation if workload.state is State.RESERVED else workload.live_attempt
            if error.refused and blocked and workload.state in (State.RESERVED, State.ADMITTED):
                rejection = Rejection(f"The manager refused the Workload: {error}", step=Step.SHOW_ADMISSION)
                self._rejections.report(blocked.id, rejection)
            raise

    async def _create(self, workload: Workload) -> WorkloadObject | None:
        job = self._manager_jobs.job_of(workload)
        if job is None or job.prebuilt_key or job.meta.deleting or workload.state in ENDED or not job.sizes():
            return None
        if size_of(job.pod_sets()) > LARGEST_JOB:
            return None  # It might be too large ever to be written again.
        # Kubernetes' garbage collector deletes it again at once if it has ever failed to find the job.
        repeats = workload.evictions.get(Reason.WORKLOAD_DELETED, 0) - 1
        if repeats > 0 and not self.queue.has_waited(workload.key, min(_LONGEST_PAUSE_SECONDS, 2**repeats)):
            return None
        manifest = workload_spec.workload_manifest(workload, job, self._config.integrations.label_keys_to_copy)
        return self._wrote(await self._manager.create(WORKLOADS, manifest))

    async def _reconcile(self, workload: Workload, seen: WorkloadObject | None) -> None:
        job = self._manager_jobs.job_of(workload)
        job_is_gone = workload.job_kind and (job is None or job.meta.deleting or workload.state is State.DELETED)
        if (seen := seen or await self._create(workload)) is None:
            return
        if seen.meta.deleting:
            if workload.reservation is None:
                await self._let_go(seen)
        elif job_is_gone:
            if workload.state in ENDED:
                await self._manager.delete(WORKLOADS, seen.meta)
        elif not (workload.job_kind or seen.meta.controller) and (claimant := self._observer.claimant(workload.key)):
            self._wrote(await self._manager.patch(WORKLOADS, seen.meta, workload_spec.handed_to(claimant, seen)))
        else:
            follows_job = job and not job.prebuilt_key and workload.state not in ENDED
            if job and follows_job and (changes := self._spec_changes(workload.demand, job, seen)):
                seen = self._wrote(await self._manager.patch(WORKLOADS, seen.meta, changes))
            if job and follows_job and (changes := workload_spec.gate_changes(job, seen)):
                seen = self._wrote(await self._manager.patch(WORKLOADS, seen.meta, changes))
            if job and (changes := workload_spec.size_changes(workload, seen, job)):
                seen = self._wrote(await self._manager.patch(WORKLOADS, seen.meta, changes))
            if job and workload.state not in ENDED and (changes := workload_spec.owner_changes(job, seen)):
                seen = self._wrote(await self._manager.patch(WORKLOADS, seen.meta, changes))
            if workload.timing.deactivation and seen.active:
                seen = self._wrote(await self._manager.patch(WORKLOADS, seen.meta, {"spec": {"active": False}}))
            seen = await self._write_status(workload, seen)
            if workload.state in FINISHED:
                await self._let_go(seen)

    def _spec_changes(self, demand: Demand, job: Job, seen: WorkloadObject) -> Json:
        """While the object shows an admission, only one WorkloadPriorityClass may replace another."""
        changes: Json = {}
        source = demand.priority_class
        may_change = not seen.has_admission or (source is not None and source.may_replace(seen.priority_class))
        new_class = seen.priority_class != source and may_change
        value = self._config_cache.priorities.values.get(source) if source else None
        if new_class or (seen.priority_class == source and seen.predates(value) and demand.own_priority == value):
            changes = workload_spec.priority_changes(demand)
        if seen.has_admission or not job.sizes() or size_of(job.pod_sets()) > LARGEST_JOB:
            return changes
        if (seen.local_queue, seen.pod_sets, seen.max_seconds) != (
            demand.local_queue,
            job.pod_sets(),
            demand.max_seconds,
        ):
            changes["spec"] = changes.get("spec", {}) | workload_spec.job_spec(demand, job)
        return changes

    async def _write_status(self, workload: Workload, seen: WorkloadObject) -> WorkloadObject:
        old, new = seen.status(), self._status(workload, seen)
        if new == old:
            return seen
        if _is_waiting(workload, seen):
            if _without_messages(new) == _without_messages(old):
                self.rewording.add(workload.key)
                return seen
            others_wait_for_it = workload.state is State.RESERVED and not (
                workload.search and self._workload_cache.policy.nominates
            )
            if not (others_wait_for_it or self.queue.has_waited(workload.key, _FIRST_REASON_SECONDS)):
                return seen
        elif _without(new, "PodsReady") == _without(old, "PodsReady") and not self.queue.has_waited(
            workload.key, _READINESS_SECONDS
        ):
            return seen
        return await self._replace_status(seen, new)

    async def _reword(self, key: Key) -> None:
        """A new message for the same reason. These share one slow work queue, however many workloads wait."""
        workload = self._workload_cache.get(key)
        seen = self._manager_jobs.object_of(workload) if workload else None
        if workload is None or seen is None or not _is_waiting(workload, seen):
            return
        if (new := self._status(workload, seen)) != seen.status() and self.rewording.has_waited(
            key, _NEW_MESSAGE_SECONDS
        ):
            await self._replace_status(seen, new)
            await asyncio.sleep(1 / _NEW_MESSAGES_PER_SECOND)

    def _status(self, workload: Workload, seen: WorkloadObject) -> Json:
        if not workload.job_kind and ((workload.state in WAITING and seen.has_admission) or seen.result):
            return seen.status()  # Someone else's word, which the cycle takes over.
        policy, with_readiness = self._workload_cache.policy, self._config_cache.config.pods_ready_rules is not None
        by = workload.eviction.preemptor if workload.eviction else None
        preemptor = self._manager_jobs.objects.get(by) if by else None
        checks, uid = checks_of(policy, workload, with_multikueue=True), preemptor.meta.uid if preemptor else None
        given = projection.Circumstances(checks, with_readiness, policy.nominates, uid)
        return projection.workload_status(workload, seen, given, clock.now())

    async def _replace_status(self, seen: WorkloadObject, status: Json) -> WorkloadObject:
        return self._wrote(await self._manager.replace_status(WORKLOADS, seen.meta, status))

    async def _catch_up(self, seen: WorkloadObject) -> WorkloadObject:
        """A restore, of the manager or the database, can leave a job's result and no record to finish its Workload."""
        job = self._manager_jobs.job(seen.meta.key)
        if job is None or job.result is None or job.meta.uid != seen.job_uid or seen.fault:
            return seen
        if seen.result is None:
            seen = await self._replace_status(seen, projection.finished_status(seen, job.result, clock.now()))
        await self._let_go(seen)
        return seen

    async def _expire(self, seen: WorkloadObject) -> None:
        """Its job stays, and so does its history in Postgres."""
        retention = self._config_cache.config.object_retention_policies.workloads.after_finished
        # A manager's copy is for that manager to delete, once it has read the result.
        if retention is not None and keys.ORIGIN not in seen.meta.labels and (finished_at := seen.finished_at()):
            seconds = (finished_at + retention - clock.now()).total_seconds()
            if seconds > 0:
                self.queue.add_after(seen.meta.key, seconds)
            else:
                await self._manager.delete(WORKLOADS, seen.meta)

    async def _let_go(self, seen: WorkloadObject) -> None:
        if seen.held:
            self._wrote(await self._manager.patch(WORKLOADS, seen.meta, without_finalizer(seen.meta, keys.IN_USE)))

    async def _empty(self, seen: WorkloadObject) -> None:
        """So close to etcd's limit, even a deletion is too large a write. Its pod templates are no longer needed."""
        pod_sets = [{"name": each.name, "count": each.count, "template": {}} for each in seen.pod_sets]
        self._wrote(await self._manager.patch(WORKLOADS, seen.meta, {"spec": {"podSets": pod_sets}}))

    def _wrote(self, manifest: Json) -> WorkloadObject:
        return self._manager_jobs.objects.wrote(manifest) or WorkloadObject.of(manifest, self._config_cache.kinds)


def _is_waiting(workload: Workload, seen: WorkloadObject) -> bool:
    """And the object has no earlier admission, which would have to go at once."""
    if workload.state is State.RESERVED:
        return not seen.has_admission or seen.shows(workload)
    return workload.state in WAITING and not seen.has_admission


def _without(status: Json, type_: str) -> Json:
    return status | {"conditions": [c for c in status.get("conditions", ()) if c["type"] != type_]}


def _without_messages(status: Json) -> Json:
    return status | {
        field: [entry | {"message": ""} for entry in status.get(field, ())]
        for field in ("conditions", "admissionChecks")
    }
