"""Brings edits of the manager's jobs to their running copies on one worker."""

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.api.text import one_line
from hub.controllers.runtime.topics import Topic
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs.edits.forwarding import edit_patch
from hub.jobs.job import Job
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.status.notices import Notice


class EditForwarder:
    def __init__(
        self, session: WorkerSession, manager_jobs: ManagerJobs, notices: Topic[tuple[Workload, Notice]]
    ) -> None:
        self._session = session
        self._manager_jobs = manager_jobs
        self._notices = notices
        self._refused: dict[Key, Json] = {}

    async def forward(self, workload: Workload, remote: Job) -> None:
        """A refused edit is no reason to stop the job. It is reported once, and not sent again."""
        job = self._manager_jobs.job_of(workload)
        if job is None or remote.result or job.meta.annotations.get(keys.NO_EDITS) == remote.attempt:
            return  # In the last case the webhook has warned of it.
        patch = edit_patch(job, remote)
        if patch is None or patch == self._refused.get(workload.key):
            return
        try:
            edited = await self._session.cluster.patch(remote.kind.resource, remote.meta, patch, if_unchanged=False)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._session.doubt(error)
            self._refused[workload.key] = patch
            message = f"Worker {self._session.name} refused an edit, so the job runs on without it: {error}"
            self._notices.publish((workload, Notice(True, "EditRefused", one_line(message))))
        else:
            self.forget(workload.key)
            self._session.jobs.wrote(remote.kind, edited)

    def forget(self, key: Key) -> None:
        self._refused.pop(key, None)
