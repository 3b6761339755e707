"""Gives each pod of a running job a stand-in on the manager, and passes a user's deletion of one on to the worker.

A stand-in goes with its remote pod, except that a finished job keeps those that had ended, as it would in one cluster.
"""

import asyncio
from contextlib import suppress
from functools import partial

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.api.text import one_line
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.opening import open_when_possible
from hub.controllers.virtual_nodes.node import is_virtual, node_name
from hub.controllers.virtual_nodes.nodes import VirtualNodes
from hub.controllers.virtual_nodes.observed_pods import ObservedPod, ObservedPods
from hub.controllers.virtual_nodes.removal import withdraw
from hub.controllers.virtual_nodes.stand_in import PodOutline, stand_in
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError, ForbiddenError
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups.mirror import mirrored_status
from hub.kube.informer import Informer
from hub.kube.patches import replacing
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.status.notices import Notice

_FIRST_LIST_SECONDS = 5
# What does not change a pod's phase or readiness is gathered for this long.
_PROGRESS_SECONDS = 1


class StandIns(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes = context.use(VirtualNodes)
        self._shown = Informer(
            self._manager,
            PODS,
            PodOutline.of,
            self._stand_in_changed,
            index=lambda pod: [pod.attempt, (pod.node,)],
            labels=keys.STAND_IN,
        )
        self._is_listed = asyncio.Event()
        self._observed = ObservedPods(context, self._remote_changed)
        self._deleted: dict[Key, PodOutline] = {}
        """Stand-ins that someone has deleted, until that is passed on. One that is deleted by force is gone by then."""
        self._warned: set[tuple[str, str]] = set()
        self._queue = context.work_queue("stand-in pod", self._follow, 8, spare=2)
        context.on_each_change(self._workload_changed)

    async def run(self) -> None:
        await self._nodes.is_guarded.wait()
        await open_when_possible(self._shown, "cannot list the stand-in pods")
        self._is_listed.set()
        await self._shown.follow_forever()

    async def begin(self, session: WorkerSession, tasks: asyncio.TaskGroup) -> None:
        """Returns once it has seen the worker's pods, so that jobs which ended meanwhile are not removed unseen."""
        if session.access.sees(PODS):
            has_listed = asyncio.Event()
            tasks.create_task(self._serve(session, has_listed))
            with suppress(TimeoutError):
                await asyncio.wait_for(has_listed.wait(), _FIRST_LIST_SECONDS)

    async def _serve(self, session: WorkerSession, has_listed: asyncio.Event) -> None:
        def listed() -> None:
            has_listed.set()
            self._look_at((node_name(session.name),))

        await self._is_listed.wait()
        await self._observed.watch(session, listed)

    # What is heard.

    def _look_at(self, indexed_by: str | tuple[str]) -> None:
        for pod in self._shown.lookup(indexed_by):
            self._queue.add(pod.meta.key, Priority.ROUTINE)

    def _stand_in_changed(self, old: PodOutline | None, new: PodOutline | None) -> None:
        if new and new.meta.deleting and (old is None or old.grace_seconds != new.grace_seconds):
            self._deleted[new.meta.key] = new
        if pod := new or old:
            self._queue.add(pod.meta.key, Priority.URGENT if old else Priority.ROUTINE)

    def _remote_changed(self, key: Key, is_of_a_job: bool) -> None:
        if is_of_a_job or self._shown.get(key):
            self._queue.add(key)

    def _workload_changed(self, change: WorkloadChange) -> None:
        old, new = change.old, change.new
        if not (change.is_transition or new.closed) or new.job_kind == POD.name:
            return
        for attempt in {each.attempt.id: each.attempt for each in (old, new) if each and each.attempt}.values():
            self._look_at(attempt.id)
            for key in (key for key, pod in self._deleted.items() if pod.attempt == attempt.id):
                self._queue.add(key)
            self._observed.observe_again(attempt)
        if old and old.live_attempt and not new.live_attempt:
            self._warned = {each for each in self._warned if each[0] != old.live_attempt.id}

    def _owner(self, key: Key, kind: str, uid: str) -> Job | None:
        """The manager's job as it is now, unless it is being deleted."""
        job = self._manager_jobs.jobs[kind].get(key)
        return job if job and job.meta.uid == uid and not job.meta.deleting else None

    def _owner_of(self, shown: PodOutline) -> Job | None:
        owner, kind = shown.meta.controller, self._manager_jobs.kinds.of(shown.meta.controller)
        if owner is None or kind is None or kind is POD:
            return None
        return self._owner(Key(shown.meta.namespace, owner.name), kind.name, owner.uid)

    # What is done.

    async def _follow(self, key: Key) -> None:
        await self._pass_deletion_on(key)
        shown, seen = self._shown.get(key), self._observed.get(key)
        if shown and not is_virtual(shown.node):
            return  # Someone has put the label on a pod of their own.
        if shown and shown.grace_seconds == 0:
            return  # It is about to go, which brings another turn.
        if shown is None and seen and self._is_worth_showing(seen):
            shown = await self._create(seen)
        own = seen if shown and seen and shown.stands_for(seen.pod) else None
        if shown and own:
            shown = await self._mirror(shown, own)
        if shown and not self._stays(shown, own, is_replaced=seen is not own):
            if own and own.is_gone:
                await self._manager.delete(PODS, shown.meta, grace_seconds=0)
            else:
                await withdraw(self._manager, shown.meta)
        elif shown and own and not shown.meta.deleting and own.pod.grace_seconds and not own.pod.has_ended:
            await self._manager.delete(PODS, shown.meta, grace_seconds=own.pod.grace_seconds)
        if seen and seen.is_gone and (own or shown is None):
            self._observed.forget(seen)

    def _is_worth_showing(self, seen: ObservedPod) -> bool:
        pod, job = seen.pod, self._owner(seen.job.meta.key, seen.job.kind.name, seen.job.meta.uid)
        if job is None or seen.is_dismissed:
            return False
        if seen.is_gone or seen.watch.grace_seconds(pod) is not None:
            return bool(job.result and pod.has_ended)
        return self._observed.workload_of(pod) is not None

    def _stays(self, shown: PodOutline, own: ObservedPod | None, *, is_replaced: bool) -> bool:
        if shown.meta.controller is None or keys.REMOTE_UID not in shown.meta.annotations:
            return False  # Something might adopt it, or its withdrawal was cut short.
        job = self._owner_of(shown)
        if own and not own.is_gone:
            is_stopping = own.watch.grace_seconds(own.pod) is not None and not own.pod.has_ended
            # The deletion of its job reaches the worker by another way, and the stand-in shows how far that is.
            is_due_to_stop = job is None and not own.pod.has_ended
            return not shown.meta.deleting or is_stopping or is_due_to_stop or shown.meta.key in self._deleted
        if is_replaced:
            return False
        if shown.has_ended and (job is None or job.result):
            return not shown.meta.deleting  # From here on it is the garbage collector's.
        return job is not None and self._observed.is_out_of_sight(shown)

    async def _pass_deletion_on(self, key: Key) -> None:
        if (deleted := self._deleted.get(key)) is None:
            return
        seen = self._observed.get(key)
        if seen is None and not deleted.has_ended and self._observed.is_out_of_sight(deleted):
            return
        if seen and deleted.stands_for(seen.pod) and not deleted.is_disrupted:
            # The manager clears ended pods away by itself, and an operator might run one again that went missing.
            if deleted.has_ended:
                seen.is_dismissed = True
            elif not seen.is_gone:
                await self._delete_remote(seen, deleted.grace_seconds or 0)
        if self._deleted.get(key) is deleted:
            del self._deleted[key]

    async def _delete_remote(self, seen: ObservedPod, grace_seconds: int) -> None:
        # Not from the cache, which may lag. The garbage collector deletes the stand-ins of a job that has gone,
        # and whether that job's work stops is for the cycle and its brake to decide.
        job = await self._manager.metadata(seen.job.kind.resource, seen.job.meta.key)
        if job is None or job.uid != seen.job.meta.uid or job.deleting:
            return
        try:
            await seen.watch.delete(seen.pod, grace_seconds)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._warn(seen, "PodNotDeleted", f"Worker {seen.worker} did not delete pod {seen.pod.meta.name}: {error}")

    async def _create(self, seen: ObservedPod) -> PodOutline | None:
        manifest = partial(stand_in, seen.pod, seen.job, seen.worker)
        try:
            try:
                return self._wrote(await self._manager.create(PODS, manifest()))
            except ForbiddenError:
                return self._wrote(await self._manager.create(PODS, manifest(with_requests=True)))
        except ClusterError as error:
            if error.is_rejection:
                self._warn(seen, "PodNotShown", f"The manager refused a stand-in for pod {seen.pod.meta.name}: {error}")
            if seen.is_gone and (error.refused or isinstance(error, ConflictError)):
                return None
            raise

    async def _mirror(self, shown: PodOutline, seen: ObservedPod) -> PodOutline:
        pod, remote = shown.manifest(), seen.pod
        changes = replacing(pod["status"], mirrored_status(pod, remote.manifest()["status"]))
        is_news = seen.is_gone or (remote.phase, remote.is_ready) != (shown.phase, shown.is_ready)
        if not (changes and (is_news or self._queue.has_waited(shown.meta.key, _PROGRESS_SECONDS))):
            return shown
        return self._wrote(await self._manager.patch(PODS, shown.meta, {"status": changes}, "status"))

    def _wrote(self, manifest: Json) -> PodOutline:
        return self._shown.wrote(manifest) or PodOutline.of(manifest)

    def _warn(self, seen: ObservedPod, reason: str, message: str) -> None:
        """Once in an attempt."""
        workload, said = self._observed.workload_of(seen.pod), (seen.pod.attempt, reason)
        if workload and workload.live_attempt and said not in self._warned:
            self._warned.add(said)
            self._topics.notice.publish((workload, Notice(True, reason, one_line(message))))
