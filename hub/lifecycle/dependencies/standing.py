"""How far a job or a submission has come, and which one a name means."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from hub.jobs.dependencies import SUBMISSION, Target
from hub.jobs.job import Job
from hub.jobs.registry import JobKinds


@dataclass(frozen=True, slots=True)
class Standing:
    kind: str
    """A kind of job, or `SUBMISSION`."""
    name: str
    at: datetime
    """When it ended. For a submission, when its last job left the backlog."""
    unfinished: tuple[str, ...] = ()
    """The ids of its workloads and groups that have not ended."""
    failure: str = ""
    """For people, such as "was cancelled". A submission can have one while it is unfinished."""
    source_uid: str | None = None

    @classmethod
    def of_unrecorded(cls, job: Job) -> Self:
        """It has only just been created, or the database has lost it."""
        at = job.finished_at() or job.meta.created_at
        unfinished = () if job.result else (job.meta.uid,)
        failure = "failed" if job.result and not job.result.succeeded else ""
        return cls(job.kind.name, job.meta.name, at, unfinished, failure, job.meta.uid)

    def __str__(self) -> str:
        return f"{SUBMISSION if self.kind == SUBMISSION else 'job'} {self.name}"


def meant_by(target: Target, namesakes: Iterable[Standing], kinds: JobKinds) -> Standing | None:
    """One that has not ended, or else the one that ended last."""

    def is_of_its_kind(standing: Standing) -> bool:
        if standing.kind == SUBMISSION:
            return target.kind.removesuffix("s") == SUBMISSION
        return kinds.is_called(standing.kind, target.kind)

    candidates = (each for each in namesakes if not target.kind or is_of_its_kind(each))
    return max(candidates, key=lambda each: (bool(each.unfinished), each.at, each.kind), default=None)
