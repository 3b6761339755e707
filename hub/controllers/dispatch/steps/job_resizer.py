"""Gives the running copies of elastic jobs on one worker the size that the cycle has committed.

Under Kueue a copy also stays within what its workload slices have been admitted with. A hub on the worker needs
none: it queues the difference itself, and keeps the new pods gated meanwhile.
"""

from hub.api.resources import Key
from hub.api.text import one_line
from hub.controllers.dispatch.steps.slice_keeper import SliceKeeper
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs import elastic
from hub.jobs.job import Job
from hub.kube.patches import patched, replacing
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.slices import Slices, binding
from hub.lifecycle.status.notices import Notice
from hub.lifecycle.transitions.observation import Rejection
from hub.lifecycle.transitions.resizing import held_sizes, next_size, told_sizes


class JobResizer:
    def __init__(self, context: Context, session: WorkerSession, rejections: RejectionReporter) -> None:
        self._manager_jobs = context.manager_jobs
        self._notices = context.topics.notice
        self._session = session
        self._rejections = rejections
        self._slice_keeper = SliceKeeper(session)
        self._refused: set[Key] = set()

    async def resize(self, workload: Workload, attempt: Attempt, remote: Job) -> Job:
        job, reservation = self._manager_jobs.job_of(workload), workload.reservation
        if job is None or reservation is None or remote.result:
            return remote
        if not (reservation.was_resized or elastic.is_elastic(job)):
            return remote
        slices = self._session.slices_of(workload)
        try:
            if not (attempt.queued or slices.current) or elastic.gates_its_pods(remote):
                remote = await self._resize(workload, job, remote, None)
            elif slices.current and slices.current.is_slice and elastic.has_gates(remote):
                await self._slice_keeper.step(slices, remote, told_sizes(workload), held_sizes(workload))
                remote = await self._resize(workload, job, remote, self._session.slices_of(workload))
        except ClusterError as error:
            if error.is_rejection:
                self._report(workload, attempt, error)
            raise
        self.forget(workload.key)
        return remote

    async def _resize(self, workload: Workload, job: Job, remote: Job, slices: Slices | None) -> Job:
        sizes, generation = next_size(workload, remote, slices.room(remote) if slices else None)
        present, current = remote.sizes(), slices.current if slices else None
        moves_on = current is not None and current.is_admitted and current.meta.key != remote.prebuilt_key
        is_due = moves_on or sizes != present or generation > elastic.shrunk_for(remote)
        if not (is_due and elastic.can_take(remote, job, sizes)):
            return remote
        manifest = elastic.resized(remote, job, sizes, generation)
        if current and moves_on:
            manifest = patched(manifest, binding(current))
        elif current and any(pods > present[name] for name, pods in sizes.items()):
            await self._slice_keeper.keep_size(current, remote)
        patch = replacing(remote.manifest(), manifest)
        stored = await self._session.cluster.patch(remote.kind.resource, remote.meta, patch)
        return self._session.jobs.wrote(remote.kind, stored) or Job.of(remote.kind, stored)

    def _report(self, workload: Workload, attempt: Attempt, error: ClusterError) -> None:
        """A queue that refuses may have replaced the job's Workload already, so there the job starts again.

        Elsewhere a refusal is no reason to stop it. It is reported once, and the call is tried again.
        """
        self._session.doubt(error)
        refused = f"Worker {attempt.worker} refused the job's new size"
        if attempt.queued:
            self._rejections.report(attempt.id, Rejection(one_line(f"{refused}, so it starts again: {error}"), True))
        elif workload.key not in self._refused:
            self._refused.add(workload.key)
            message = one_line(f"{refused}, so it runs on as it is: {error}")
            self._notices.publish((workload, Notice(True, "EditRefused", message)))

    def forget(self, key: Key) -> None:
        self._refused.discard(key)
