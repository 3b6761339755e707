"""Gives the running copies of elastic jobs on one worker the size that the cycle has committed."""

from hub.api.resources import Key
from hub.api.text import one_line
from hub.controllers.runtime.controller import Context
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs import elastic
from hub.jobs.job import Job
from hub.kube.patches import replacing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.status.notices import Notice
from hub.lifecycle.transitions.resizing import told_sizes


class JobResizer:
    def __init__(self, context: Context, session: WorkerSession) -> None:
        self._manager_jobs = context.manager_jobs
        self._notices = context.topics.notice
        self._session = session
        self._refused: set[Key] = set()

    async def resize(self, workload: Workload, remote: Job) -> Job:
        """A refusal is no reason to stop the job. It is reported once, and the call is tried again."""
        job, reservation = self._manager_jobs.job_of(workload), workload.reservation
        if (
            job is None
            or reservation is None
            or remote.result
            or not (reservation.was_resized or elastic.is_elastic(job))
        ):
            return remote
        sizes, present = told_sizes(workload), remote.sizes()
        shrinking = {each.pod_set: each.shrinkage for each in reservation.assignments if each.shrinkage}
        generation = max((each.generation for each in shrinking.values()), default=0)
        # A copy that is larger than its record says is for the cycle to look at first.
        sizes = {name: pods if name in shrinking else max(pods, present.get(name, 0)) for name, pods in sizes.items()}
        if (sizes == present and generation <= elastic.shrunk_for(remote)) or not elastic.can_take(remote, job, sizes):
            return remote
        patch = replacing(remote.manifest(), elastic.resized(remote, job, sizes, generation))
        try:
            stored = await self._session.cluster.patch(remote.kind.resource, remote.meta, patch)
        except ClusterError as error:
            if error.is_rejection and workload.key not in self._refused:
                self._refused.add(workload.key)
                self._session.doubt(error)
                message = f"Worker {self._session.name} refused the job's new size, so it runs on as it is: {error}"
                self._notices.publish((workload, Notice(True, "EditRefused", one_line(message))))
            raise
        self.forget(workload.key)
        return self._session.jobs[remote.kind.name].wrote(stored) or Job.of(remote.kind, stored)

    def forget(self, key: Key) -> None:
        self._refused.discard(key)
