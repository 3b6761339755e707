"""Creates, releases, edits and removes the copies of a job's Pods on one worker, while its attempt stands.

A copy is made with a gate. Once the attempt is committed as running, the manager's Pod is told that copy's UID,
and only then is the copy released. So a Pod that names a copy never gets another, whatever becomes of the first.
Where the hub may not patch Pods, the create has to wait for that commit, and starts the copy.
"""

from collections import defaultdict
from functools import partial

from hub import clock
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.api.text import one_line
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.dispatch.steps.job_creation import NAME_TIMEOUT, not_taken
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups import subdomain
from hub.jobs.pod_groups.member import Member, gates_of
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pod_groups.remote_pod import difference, pod_edit_patch, release_patch, remote_pod
from hub.jobs.pods.references import ObjectRef
from hub.kube.patches import patched
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.status.notices import Notice
from hub.lifecycle.transitions.pods import pod_slots
from hub.scheduling.config.demand import needs_of
from hub.turns import in_batches

_LOOK_AGAIN_SECONDS = 0.5


class PodDispatcher:
    def __init__(
        self, context: Context, session: WorkerSession, rejections: RejectionReporter, queue: WorkQueue[Key]
    ) -> None:
        self._origin = context.origin
        self._config_cache = context.replica.config_cache
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache
        self._dirty_set = context.dirty_set
        self._notices = context.topics.notice
        self._collector = context.use(GarbageCollector)
        self._reference_copier = context.use(ReferenceCopier)
        self._fleet_limits = context.use(FleetLimits)
        self._session = session
        self._rejections = rejections
        self._queue = queue
        self._compared: dict[Key, dict[str, str]] = {}
        """By a Pod's UID: its version when its copy was last found to have all its edits, or had refused them."""

    def forget(self, key: Key) -> None:
        self._compared.pop(key, None)

    async def dispatch(self, workload: Workload, attempt: Attempt) -> None:
        job = self._manager_jobs.job_of(workload)
        if not isinstance(job, PodJob) or job.meta.deleting:
            return  # The cycle is about to stop it, unless the brake holds.
        if remote := self._remote(workload):
            await self._session.jobs.pods.delete(_unwanted(job, remote), job.members)
        if isinstance(workload.phase, Running) or self._session.can_release(workload):
            await self._create_missing(workload, attempt, job)
        if isinstance(workload.phase, Running) and (remote := self._remote(workload)):
            started = [each for each in job.members if each.is_runnable and each.started_by == attempt.id]
            pairs = [(each, copy) for each in started if (copy := remote.copy_of(each)) and copy.is_runnable]
            await self._release_all(workload, attempt, job, [pair for pair in pairs if not pair[1].is_released])
            await in_batches(partial(self._forward, workload, *pair) for pair in pairs if pair[1].is_released)

    def _remote(self, workload: Workload) -> PodJob | None:
        remote = self._session.job_of(workload)
        return remote if isinstance(remote, PodJob) else None

    def _stands(self, workload: Workload, attempt: Attempt) -> bool:
        """A large group takes many calls, during which it may be refused or evicted."""
        committed = self._workload_cache.get(workload.key)
        is_live = committed and committed.live_attempt and committed.live_attempt.id == attempt.id
        return bool(committed and is_live and not committed.eviction and attempt.id not in self._rejections)

    def _refuse(self, attempt: Attempt, why: str, *, passing: bool = False) -> None:
        self._rejections.report(attempt.id, not_taken(attempt, why, passing=passing))

    def _manifest(self, workload: Workload, attempt: Attempt, member: Member) -> Json:
        assert workload.reservation
        _, pod_set_info = workload.reservation.grants()[member.role]
        return remote_pod(member, self._origin, attempt.id, pod_set_info, queued=attempt.queued)

    async def _create_missing(self, workload: Workload, attempt: Attempt, job: PodJob) -> None:
        session, remote = self._session, self._remote(workload)
        startable = pod_slots.startable(workload, job, self._config_cache.request_rules(workload.key.namespace))
        if not (missing := [member for member in startable if not (remote and remote.copy_of(member))]):
            return
        if obstacle := session.lacks(POD) or (None if remote else session.name_blocker(workload)):
            self._refuse(attempt, obstacle, passing=True)
            return
        # While these calls are under way, the absence of Pods does not mean that none runs.
        session.starting.update([] if session.can_release(workload) else [attempt.id])
        try:
            await in_batches(partial(self._create, workload, attempt, job, member) for member in missing)
        finally:
            if attempt.id in session.starting:
                session.starting.discard(attempt.id)
                self._dirty_set.attempt_changed(attempt.id)

    async def _create(self, workload: Workload, attempt: Attempt, job: PodJob, member: Member) -> None:
        session, manifest = self._session, self._manifest(workload, attempt, member)
        starts = not session.can_release(workload)
        if starts:
            manifest = patched(manifest, release_patch(gates_of(manifest)))
        if not self._stands(workload, attempt):
            return
        if session.jobs.pods.informer.get(member.meta.key):
            self._await_name(workload, attempt, member)
            return
        create = partial(self._reference_copier.create_in_namespace, session, PODS, manifest)
        try:
            # A create that starts the Pod leaves no moment in which to look at what the worker made of it.
            created = await create(dry_run=starts)
            if changed := difference(manifest, created):
                self._refuse(attempt, changed)
                return
            if starts and not self._stands(workload, attempt):
                return
            created = await create() if starts else created
        except ConflictError:
            found = await session.cluster.get(PODS, member.meta.key)
            if found is None or session.is_ours(found):
                self._await_name(workload, attempt, member)
                return
            self._refuse(attempt, f"it already has another Pod named {member.meta.key}")
            return
        except ClusterError as error:
            # Giving up costs nothing until some Pod has been let run.
            if not error.refused and (starts or job.running_attempt):
                raise
            session.doubt(error)
            self._refuse(attempt, str(error), passing=not error.refused)
            return
        session.jobs.pods.wrote(created)
        if starts:
            await self._copy_references(attempt, job, [(member, created)])

    def _await_name(self, workload: Workload, attempt: Attempt, member: Member) -> None:
        """An earlier Pod of that name is going, or the watch has yet to show a create whose answer was lost."""
        if clock.now() > max(attempt.assigned_at, member.meta.created_at) + NAME_TIMEOUT:
            self._refuse(attempt, f"an earlier Pod named {member.meta.key} is still there", passing=True)
            return
        self._collector.queue.add(self._session.name)
        self._queue.add_after(workload.key, _LOOK_AGAIN_SECONDS)

    async def _release_all(
        self, workload: Workload, attempt: Attempt, job: PodJob, pairs: list[tuple[Member, Member]]
    ) -> None:
        for member, copy in pairs:
            # The answer to the create may have been lost, or have gone to an earlier leader.
            if changed := difference(self._manifest(workload, attempt, member), copy.manifest()):
                self._refuse(attempt, changed)
                return
        await self._copy_references(attempt, job, [(member, copy.manifest()) for member, copy in pairs])
        await in_batches(partial(self._release, workload, attempt, copy) for _, copy in pairs)

    async def _copy_references(self, attempt: Attempt, job: PodJob, pairs: list[tuple[Member, Json]]) -> None:
        """Each Pod owns the copies of what it names, so they stay until the last of those has gone."""
        users: dict[ObjectRef, list[Job]] = defaultdict(list)
        services: dict[str, tuple[list[Job], Json]] = {}
        takes_copies = self._fleet_limits.of(attempt.worker).copies
        for member, copy in pairs:
            user = Job.of(POD, copy)
            if service := subdomain.service_to_make(member):
                services.setdefault(service["metadata"]["name"], ([], service))[0].append(user)
            if takes_copies:
                for reference in dict.fromkeys(
                    (*needs_of(job, (member.pod_set,)), *subdomain.copied_if_it_exists(member))
                ):
                    users[reference].append(user)
        try:
            for its_users, service in services.values():
                await self._reference_copier.make_service(self._session, its_users, service)
            await self._reference_copier.copy_for(self._session, users)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._refuse(attempt, str(error))

    async def _release(self, workload: Workload, attempt: Attempt, copy: Member) -> None:
        if not self._stands(workload, attempt):
            return
        try:
            self._session.jobs.pods.wrote(await self._session.cluster.patch(PODS, copy.meta, release_patch(copy.gates)))
        except ClusterError as error:
            if isinstance(error, ConflictError | NotFoundError) or not error.refused:
                raise
            self._session.doubt(error)
            self._refuse(attempt, str(error))

    async def _forward(self, workload: Workload, member: Member, copy: Member) -> None:
        """A refused edit is no reason to stop the Pod. It is reported once."""
        compared = self._compared.setdefault(workload.key, {})
        if compared.get(member.meta.uid) == member.meta.resource_version or not self._session.can_release(workload):
            return
        if patch := pod_edit_patch(member, copy):
            try:
                self._session.jobs.pods.wrote(await self._session.cluster.patch(PODS, copy.meta, patch))
            except ClusterError as error:
                if not error.is_rejection:
                    raise
                message = f"Worker {self._session.name} refused an edit to Pod {member.meta.name}: {error}"
                self._notices.publish((workload, Notice(True, "EditRefused", one_line(message))))
        compared[member.meta.uid] = member.meta.resource_version


def _unwanted(job: PodJob, remote: PodJob) -> list[Member]:
    """A copy that has ended stays for its log, as long as the manager's Pod does."""
    wanted = set[str]()
    for member in job.members:
        if (copy := remote.copy_of(member)) and not member.meta.deleting and (copy.has_ended or not member.has_ended):
            wanted.add(copy.meta.uid)
    return [copy for copy in remote.members if copy.meta.uid not in wanted]
