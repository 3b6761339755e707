"""The latest state of each remote pod that is to have a stand-in, from a watch on each worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hub.api.resources import Key
from hub.controllers.runtime.controller import Context
from hub.controllers.virtual_nodes.pod_watch import PodWatch
from hub.controllers.virtual_nodes.stand_in import PodOutline
from hub.controllers.workers.session import WorkerSession
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload


@dataclass
class ObservedPod:
    """It outlasts the pod until it is shown, since a short job is soon removed."""

    pod: PodOutline
    job: Job
    worker: str
    watch: PodWatch
    is_gone: bool
    is_dismissed: bool
    """It was stopped by a deletion, or its stand-in was deleted after its end. It gets no other."""


class ObservedPods:
    def __init__(self, context: Context, on_change: Callable[[Key, bool], None]) -> None:
        """`on_change` hears of a pod's key, and whether that pod is of one of the manager's jobs."""
        self._workload_cache = context.workload_cache
        self._manager_jobs = context.manager_jobs
        self._on_change = on_change
        self._watches: dict[str, PodWatch] = {}
        self._by_key: dict[Key, ObservedPod] = {}

    def get(self, key: Key) -> ObservedPod | None:
        return self._by_key.get(key)

    def forget(self, observed: ObservedPod) -> None:
        """Unless there is news of its name meanwhile."""
        key = observed.pod.meta.key
        if self._by_key.get(key) is observed:
            del self._by_key[key]

    async def watch(self, session: WorkerSession, on_listed: Callable[[], None]) -> None:
        """For as long as the session lasts."""
        worker = session.name
        self._watches[worker] = watch = PodWatch(session, partial(self._changed, worker))
        try:
            await watch.run(on_listed)
        finally:
            del self._watches[worker]
            self._by_key = {key: each for key, each in self._by_key.items() if each.watch is not watch or each.is_gone}

    def observe_again(self, attempt: Attempt) -> None:
        """Its record has changed, and may only now claim its pods."""
        if watch := self._watches.get(attempt.worker):
            for pod in watch.pods.lookup(attempt.id):
                self._observe(attempt.worker, pod, is_gone=False)

    def workload_of(self, pod: PodOutline) -> Workload | None:
        """The open one of whose latest attempt it is. Anyone can put an attempt's label on a pod of their own."""
        workload = self._workload_cache.by_attempt(pod.attempt)
        if workload is None or workload.key.namespace != pod.meta.namespace or workload.job_kind == POD.name:
            return None
        return workload if workload.attempt and workload.attempt.id == pod.attempt else None

    def is_out_of_sight(self, stand_in: PodOutline) -> bool:
        """Its remote pod may well be there, on a worker that is not watched now."""
        workload = self.workload_of(stand_in)
        attempt = workload.live_attempt if workload else None
        watch = self._watches.get(attempt.worker) if attempt else None
        return bool(attempt and not (watch and watch.is_current))

    def _changed(self, worker: str, old: PodOutline | None, new: PodOutline | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._observe(worker, old, is_gone=True)
        if new:
            self._observe(worker, new, is_gone=False)

    def _observe(self, worker: str, pod: PodOutline, *, is_gone: bool) -> None:
        key, workload = pod.meta.key, self.workload_of(pod)
        namesake = self._by_key.get(key)
        earlier = namesake if namesake and namesake.pod.meta.uid == pod.meta.uid else None
        is_placed = workload and workload.attempt and workload.attempt.worker == worker
        job = self._manager_jobs.job_of(workload) if workload and is_placed else None
        if job := job or (earlier.job if earlier else None):
            is_dismissed = (pod.meta.deleting and not pod.has_ended) or bool(earlier and earlier.is_dismissed)
            self._by_key[key] = ObservedPod(pod, job, worker, self._watches[worker], is_gone, is_dismissed)
        self._on_change(key, job is not None)
