"""The manager's jobs of all kinds, by their workload and by their owner.

Each kind's informer could keep these. But the cycle and the actors ask at every step of a job, and would
have to ask every kind each time.
"""

from collections.abc import Collection

from hub.api.resources import Key
from hub.jobs.job import Job


class JobIndex:
    def __init__(self) -> None:
        self._jobs: dict[Key | str, dict[str, Job]] = {}
        """By a workload's key or an owner's UID, and then by the job's UID."""

    def of_workload(self, key: Key) -> Collection[Job]:
        return self._jobs.get(key, {}).values()

    def owned_by(self, owner: Job) -> Collection[Job]:
        return self._jobs.get(owner.meta.uid, {}).values()

    def replace(self, old: Job | None, new: Job | None) -> None:
        if old:
            for entry in _entries_of(old):
                del self._jobs[entry][old.meta.uid]
                if not self._jobs[entry]:
                    del self._jobs[entry]
        if new:
            for entry in _entries_of(new):
                self._jobs.setdefault(entry, {})[new.meta.uid] = new


def _entries_of(job: Job) -> tuple[Key | str, ...]:
    return (job.workload_key, job.meta.controller.uid) if job.meta.controller else (job.workload_key,)
