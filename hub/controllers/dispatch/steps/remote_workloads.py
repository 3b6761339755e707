"""Makes a queued worker hold a copy of each Workload that is offered to it, and of no other.

A copy without a job runs nothing, so creating or deleting one too late does no harm.
"""

from functools import partial

from hub import clock
from hub.api.crds.conversion import convert
from hub.api.model import Json
from hub.api.resources import WORKLOADS, Key
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError
from hub.jobs import elastic
from hub.jobs.remote.remote_job import remote_job
from hub.lifecycle.model.records import Attempt, Nomination, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.remote_workload import RemoteWorkload, quota_returned, workload_copy
from hub.lifecycle.objects.slices import as_first_slice
from hub.lifecycle.transitions.observation import Rejection


class RemoteWorkloadReconciler:
    def __init__(self, context: Context, session: WorkerSession, rejections: RejectionReporter) -> None:
        self._origin = context.origin
        self._manager_jobs = context.manager_jobs
        self._create_there = partial(context.use(ReferenceCopier).create_in_namespace, session)
        self._session = session
        self._rejections = rejections

    def _nomination(self, workload: Workload | None) -> Nomination | None:
        return next((n for n in workload.nominations if n.worker == self._session.name), None) if workload else None

    async def act(self, key: Key, workload: Workload | None) -> None:
        session, nomination = self._session, self._nomination(workload)
        remote_workload = session.workloads.get(key)
        attempt = workload.live_attempt if workload and workload.state is not State.STOPPING else None
        await self._act_on_later_slices(key, workload, attempt)
        if remote_workload is None:
            if workload and nomination and nomination.id not in self._rejections:
                await self._create(workload, nomination)
        elif remote_workload.attempt is None or remote_workload.meta.deleting:
            if nomination and not remote_workload.meta.deleting:
                self._refused(nomination, f"it has a Workload {key} of the hub's origin that the hub did not make")
        elif workload and remote_workload.attempt in (nomination and nomination.id, attempt and attempt.id):
            if nomination and remote_workload.has_quota and remote_workload.eviction:
                await self._return_quota(nomination, remote_workload)
            else:
                await self._pass_on_priority(workload, remote_workload)
        elif workload and any(remote_workload.attempt == other.id for other in workload.nominations):
            if nomination:
                self._refused(nomination, "the same cluster has it already, under another name")
        elif not session.may_run(remote_workload.attempt):
            await session.delete_remote_workload(remote_workload)

    async def _act_on_later_slices(self, key: Key, workload: Workload | None, attempt: Attempt | None) -> None:
        """Those of a running attempt are otherwise the business of its `SliceKeeper`."""
        for later in self._session.workloads.lookup(key):
            if later.meta.key == key or later.meta.deleting:
                continue
            if workload and attempt and later.attempt == attempt.id:
                await self._pass_on_priority(workload, later)
            elif not self._session.may_run(later.attempt):
                await self._session.delete_remote_workload(later)

    async def _create(self, workload: Workload, nomination: Nomination) -> None:
        session = self._session
        job, original = self._manager_jobs.job_of(workload), self._manager_jobs.object_of(workload)
        if job is None or original is None or workload.reservation is None:
            return
        if session.jobs.occupant(workload):
            # An earlier attempt's job would take the new copy for its own, and start.
            self._refused(nomination, "an earlier job of that name is still there", passing=True)
            return
        to_follow = remote_job(job, self._origin, nomination.id, workload.reservation.grants())
        manifest = workload_copy(original.meta, workload.demand, job.kind, to_follow)
        if elastic.is_elastic(job) and session.can_release(workload) and session.access.may("patch", WORKLOADS):
            as_first_slice(manifest)
        resource = session.workloads.resource
        try:
            session.workloads.wrote(await self._create_there(resource, convert(manifest, resource.version)))
        except ConflictError:
            found = await session.cluster.get(resource, workload.key)
            if found is None or session.is_ours(found):
                raise  # The watch is about to report it.
            self._refused(nomination, f"it already has another Workload named {workload.key}")
        except ClusterError as error:
            session.doubt(error)
            self._refused(nomination, str(error), passing=not error.refused)

    async def _return_quota(self, nomination: Nomination, remote_workload: RemoteWorkload) -> None:
        """Kueue leaves that to the job's controller, so a copy that is evicted before it has a job would keep it."""
        session, resource = self._session, self._session.workloads.resource
        found = await session.cluster.get(resource, remote_workload.meta.key)
        if not (
            found
            and (remote_workload := RemoteWorkload.of(found)).attempt == nomination.id
            and remote_workload.has_quota
            and remote_workload.eviction
        ):
            return
        changes = {"status": quota_returned(found["status"], remote_workload.eviction, clock.now())}
        try:
            session.workloads.wrote(await session.cluster.patch(resource, remote_workload.meta, changes, "status"))
        except ClusterError as error:
            if not error.refused:
                raise
            self._refused(nomination, f"it evicted it: {remote_workload.eviction.message}")

    async def _pass_on_priority(self, workload: Workload, remote_workload: RemoteWorkload) -> None:
        session, resource = self._session, self._session.workloads.resource
        changes = remote_workload.priority_changes(workload.demand)
        if changes and not remote_workload.ending and session.access.may("patch", WORKLOADS):
            patch: Json = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind, "spec": changes}
            session.workloads.wrote(
                await session.cluster.patch(resource, remote_workload.meta, convert(patch, resource.version))
            )

    def _refused(self, nomination: Nomination, why: str, *, passing: bool = False) -> None:
        message = f"Worker {nomination.worker} did not take the Workload: {why}"
        self._rejections.report(nomination.id, Rejection(message, passing))
