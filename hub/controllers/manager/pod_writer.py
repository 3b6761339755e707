"""Makes each queued Pod on the manager follow its record: gated while it waits, and started once it may run.

One that runs on a worker shows the status of its copy. A Pod cannot run twice, so one that has run and is evicted
is deleted. The finalizer keeps a deleted Pod until nothing of it can run, here or on a worker.
"""

from functools import partial
from typing import NamedTuple

from hub import clock
from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.controllers.manager.events import Events
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.virtual_nodes.nodes import VirtualNodes
from hub.controllers.workers.connections import Connections
from hub.errors import ClusterError
from hub.jobs.pod_groups.member import TERMINATION_TARGET, Member
from hub.jobs.pod_groups.mirror import ended_status, mirrored_status, waiting_status
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods import topology
from hub.jobs.pods.gates import gates_without
from hub.jobs.start import steer
from hub.kube.patches import replacing, without_finalizer
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import ENDED, FINISHED, Attempt, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.status.notices import Notice
from hub.lifecycle.transitions.observation import Rejection
from hub.lifecycle.transitions.pods import pod_slots
from hub.turns import in_batches

# What does not change a Pod's phase or readiness is gathered for this long.
_PROGRESS_SECONDS = 1
_EXCESS = Notice(True, "ExcessPodDeleted", f"Its group has all the Pods that {keys.POD_GROUP_COUNT} allows")
_UNKNOWN_ATTEMPT = Cause(Reason.SUPERSEDED, "The attempt that started it is over")


class _Worker(NamedTuple):
    """What the worker of a live attempt is known to have."""

    job: PodJob | None
    is_being_created: bool


class PodWriter:
    def __init__(self, context: Context, rejections: RejectionReporter, queue: WorkQueue[Key]) -> None:
        self._manager = context.replica.manager
        self._config_cache = context.replica.config_cache
        self._pods = context.manager_jobs.pods
        self._workload_cache = context.workload_cache
        self._connections = context.use(Connections)
        self._events = context.use(Events)
        self._virtual_nodes = context.use(VirtualNodes)
        self._rejections = rejections
        self._queue = queue

    async def write(self, key: Key) -> None:
        for job in self._pods.jobs(key):
            known = self._workload_cache.get(key)
            if known and known.source_uid == job.meta.uid:
                await self._follow(known, job)
            else:
                # It has finished, or it has no record yet, or none any more.
                due = (each for each in job.members if job.result or each.meta.deleting)
                await in_batches(partial(self._let_go, member) for member in due)

    async def _follow(self, workload: Workload, job: PodJob) -> None:
        rules = self._config_cache.request_rules(workload.key.namespace)
        startable = {member.meta.uid for member in pod_slots.startable(workload, job, rules)}
        excess = {member.meta.uid for member in job.excess}

        async def follow(member: Member) -> None:
            # By now the record may be another, since a large group takes many calls.
            if self._workload_cache.get(workload.key) is not workload:
                self._queue.add(workload.key)
            elif member.meta.uid in excess:
                await self._manager.delete(PODS, member.meta)
                self._events.tell(PODS, member.meta, _EXCESS)
            elif workload.state in ENDED:
                await self._conclude(workload, member)
            elif member.meta.deleting:
                await self._follow_deletion(workload, job, member)
            elif not member.has_ended:
                await self._follow_attempt(workload, job, member, may_start=member.meta.uid in startable)

        await in_batches(partial(follow, member) for member in job.members)

    async def _follow_attempt(self, workload: Workload, job: PodJob, member: Member, *, may_start: bool) -> None:
        attempt = workload.live_attempt
        is_stopped_here = attempt and attempt.is_local and workload.state is State.STOPPING
        if member.started_by and (attempt is None or attempt.id != member.started_by or is_stopped_here):
            await self._evict(member, workload.eviction.cause if workload.eviction else _UNKNOWN_ATTEMPT)
        elif attempt is None or attempt.started_at is None:
            return
        elif not attempt.is_local:
            await self._show_copy(workload, attempt, job, member, may_start=may_start)
        elif may_start and attempt.id not in self._rejections:
            await self._run_here(workload, attempt, job, member)

    async def _run_here(self, workload: Workload, attempt: Attempt, job: PodJob, member: Member) -> None:
        assert workload.reservation
        pod, (_, pod_set_info) = member.manifest(), workload.reservation.grants()[member.role]
        steer(pod, pod_set_info)
        pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | _started(attempt, job)
        # No gate can be added to a Pod, so the webhook gives it the one for a topology, in case it gets one.
        lifted = {keys.ADMISSION_GATE, topology.GATE} - set(pod_set_info.scheduling_gates)
        pod["spec"]["schedulingGates"] = gates_without(member.gates, *lifted)
        try:
            await self._patch(member, replacing(member.manifest(), pod))
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._rejections.report(attempt.id, Rejection(f"The manager did not start Pod {member.meta.name}: {error}"))

    async def _show_copy(
        self, workload: Workload, attempt: Attempt, job: PodJob, member: Member, *, may_start: bool
    ) -> None:
        worker = self._worker(workload, attempt)
        if worker is None or worker.job is None:
            return
        copy = worker.job.copy_of(member)
        if not member.started_by:
            if copy is None or copy.meta.deleting or not (may_start or copy.is_released):
                return
            notes = _started(attempt, job) | {keys.REMOTE_UID: copy.meta.uid}
            member = await self._patch(member, {"metadata": {"annotations": notes}})
        if copy and not copy.meta.deleting:
            if copy.phase != "Pending":  # First, since a tool asks for the log as soon as it sees the phase.
                member = await self._virtual_nodes.bind(member, attempt.worker)
            await self._mirror(workload.key, member, copy)
        elif (copy is None or copy.has_ended) and workload.state is State.RUNNING and not worker.job.meta.deleting:
            await self._delete(member, Cause(Reason.REMOTE_JOB_DELETED, f"It was deleted on worker {attempt.worker}"))

    async def _mirror(self, key: Key, member: Member, copy: Member) -> None:
        status = mirrored_status(member.manifest(), copy.status())
        is_news = (copy.phase, copy.is_ready) != (member.phase, member.is_ready)
        if status != member.status() and (is_news or self._queue.has_waited(key, _PROGRESS_SECONDS)):
            await self._write_status(member, status)

    async def _evict(self, member: Member, cause: Cause) -> None:
        if not member.can_wait_again:
            await self._delete(member, cause)
            return
        member = await self._write_status(member, waiting_status(member.manifest(), clock.now()))
        await self._patch(member, {"metadata": {"annotations": {keys.ATTEMPT: None, keys.REMOTE_UID: None}}})

    async def _delete(self, member: Member, cause: Cause) -> None:
        """Its conditions say why, in Kueue's words and in those of Kubernetes."""
        status, verdict = member.status(), Verdict(True, cause.reason.as_kueue_eviction()[0], cause.message)
        for type_ in (TERMINATION_TARGET, "DisruptionTarget"):
            status["conditions"] = conditions.with_condition(status.get("conditions", ()), type_, verdict, clock.now())
        if not conditions.is_true(member.status().get("conditions", ()), TERMINATION_TARGET):
            await self._write_status(member, status)
        await self._manager.delete(PODS, member.meta)

    async def _follow_deletion(self, workload: Workload, job: PodJob, member: Member) -> None:
        attempt = workload.live_attempt
        # The record must have the job's end first, and a group counts its successes until then.
        if job.result or job.meta.deleting or (member.has_succeeded and not job.is_serving):
            return
        if attempt and attempt.is_local and member.is_active:
            return
        if attempt and not attempt.is_local:
            worker = self._worker(workload, attempt)
            copy = worker.job.copy_of(member) if worker and worker.job else None
            if worker is None or worker.is_being_created or (copy and not copy.has_ended):
                return
        await self._let_go(member)

    async def _conclude(self, workload: Workload, member: Member) -> None:
        if workload.state in FINISHED and member.is_runnable and not (member.is_active and not member.is_for_workers):
            # It could not be started, or the manager was restored to a time before its end.
            phase, cause = workload.state.capitalize(), workload.cause
            status = ended_status(member.manifest(), phase, cause.reason, cause.message, clock.now())
            if stored := (workload.final_status or {}).get(member.meta.uid):
                status = {"conditions": status["conditions"], **stored}
            member = await self._write_status(member, status)
        if workload.state in FINISHED or member.meta.deleting:
            await self._let_go(member)

    async def _let_go(self, member: Member) -> None:
        is_only_shown = member.is_for_workers and member.meta.deleting
        if is_only_shown and member.is_active and member.meta.finalizers != (keys.MANAGED,):
            # Someone else's finalizer may be waiting for it to end.
            status = ended_status(member.manifest(), "Failed", Reason.DELETED, "It was deleted", clock.now())
            member = await self._write_status(member, status)
        if is_only_shown and member.is_in_grace:
            await self._manager.delete(PODS, member.meta, grace_seconds=0)  # It is on a Node that has no kubelet.
        elif member.is_held:
            await self._patch(member, without_finalizer(member.meta, keys.MANAGED))

    def _worker(self, workload: Workload, attempt: Attempt) -> _Worker | None:
        session = self._connections.session(attempt.worker)
        if session is None or session.blind_to(workload.job_kind):
            return None
        job = session.job_of(workload)
        return _Worker(job if isinstance(job, PodJob) else None, attempt.id in session.starting)

    async def _write_status(self, member: Member, status: Json) -> Member:
        changes = replacing(member.status(), status)
        return await self._patch(member, {"status": changes}, "status") if changes else member

    async def _patch(self, member: Member, changes: Json, subresource: str = "") -> Member:
        pod = await self._manager.patch(PODS, member.meta, changes, subresource)
        return self._pods.informer.wrote(pod) or Member.of(pod)


def _started(attempt: Attempt, job: PodJob) -> dict[str, str]:
    return {keys.ATTEMPT: attempt.id} | ({keys.GROUP_UID: job.meta.uid} if job.group else {})
