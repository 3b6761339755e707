"""The handover from the backlog to the cycle.

A job's row is dropped only after the job is on the manager, and its workload takes the row's id. So a
crash in between loses nothing. A create can also arrive late, after its row was cancelled or its job has
run. So a job that says it is from the backlog, and has no expectation, waits until the database has been asked.
"""

from collections import Counter
from collections.abc import Callable, Container
from typing import NamedTuple

from hub import clock
from hub.jobs.job import Job
from hub.lifecycle.model.backlog import CreateExpectation, GroupKey, is_job_id, submission_of
from hub.lifecycle.model.workload import Workload

_SECONDS_TO_BE_SEEN = 10


class _SeenJob(NamedTuple):
    uid: str
    first_seen_at: float


class CreateExpectations:
    def __init__(self) -> None:
        self.on_news: Callable[[], None] = lambda: None
        self.doubtful: dict[str, Job] = {}
        """By UID."""
        self.spent: set[str] = set()
        """Their rows can be dropped."""
        self._open: dict[str, CreateExpectation] = {}
        self._seen_jobs: dict[str, _SeenJob] = {}
        """By expectation: the job that has met it."""
        self._cleared: set[str] = set()

    def __contains__(self, job_id: str) -> bool:
        return job_id in self._open

    def get(self, job_id: str) -> CreateExpectation | None:
        return self._open.get(job_id)

    def issue(self, expectation: CreateExpectation) -> None:
        self._open[expectation.id] = expectation

    def revoke(self, job_id: str) -> None:
        """Unless the job has been seen. If it comes all the same, it is in doubt."""
        if job_id not in self._seen_jobs:
            self._open.pop(job_id, None)

    def revoke_all(self, submissions: Container[str]) -> None:
        for job_id in [job_id for job_id in self._open if submission_of(job_id) in submissions]:
            self.revoke(job_id)

    def created(self, job_id: str, uid: str) -> None:
        if job_id in self._open:
            self._seen_jobs.setdefault(job_id, _SeenJob(uid, clock.monotonic()))

    def job_is_gone(self, job_id: str) -> None:
        """It was deleted before it became a workload."""
        self.spent.add(job_id)
        self.on_news()

    def clear(self, job: Job) -> None:
        """It is an ordinary job, whatever it says."""
        self._cleared.add(job.meta.uid)

    def of(self, job: Job) -> CreateExpectation | None:
        """An expectation is good for the first job that shows it."""
        expectation = self._open.get(job.backlog_id or "")
        if expectation is None or (expectation.job_kind, expectation.key) != (job.kind.name, job.meta.key):
            return None
        seen = self._seen_jobs.setdefault(expectation.id, _SeenJob(job.meta.uid, clock.monotonic()))
        return expectation if seen.uid == job.meta.uid else None

    def is_unexpected(self, job: Job) -> bool:
        """If so, the feeder finds out what it is, and the cycle then hears of it again."""
        if not is_job_id(job.backlog_id or "") or job.meta.uid in self._cleared or self.of(job):
            return False
        self.doubtful[job.meta.uid] = job
        self.on_news()
        return True

    def redeem(self, workload: Workload) -> CreateExpectation | None:
        """For a workload that has just been committed for the first time."""
        self._cleared.discard(workload.source_uid)
        if workload.id in self._open:
            self.spent.add(workload.id)
        return self._open.get(workload.id)

    def due(self, may_still_come: Callable[[CreateExpectation, str], bool]) -> set[str]:
        """Also those whose job was created and will not become a workload, as when it was deleted at once."""
        overdue = clock.monotonic() - _SECONDS_TO_BE_SEEN
        late = ((self._open[job_id], uid) for job_id, (uid, since) in self._seen_jobs.items() if since < overdue)
        return self.spent | {expectation.id for expectation, uid in late if not may_still_come(expectation, uid)}

    def close(self, job_ids: set[str]) -> None:
        """Their rows are gone."""
        self.spent -= job_ids
        for job_id in job_ids:
            self._open.pop(job_id, None)
            self._seen_jobs.pop(job_id, None)

    def awaits_jobs(self) -> bool:
        return any(job_id not in self._seen_jobs for job_id in self._open)

    def landed(self) -> set[str]:
        """Their jobs are on the manager, and their rows are still in the backlog."""
        return set(self._seen_jobs)

    def under_way(self) -> Counter[GroupKey]:
        return Counter(expectation.group_key for expectation in self._open.values())

    def unrecorded(self, submissions: Container[str]) -> int:
        """How many of their jobs are on the way to the cycle."""
        return sum(submission_of(job_id) in submissions and job_id not in self.spent for job_id in self._open)

    def __len__(self) -> int:
        return len(self._open)
