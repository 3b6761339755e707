"""Jobs that are not on the manager yet, as values.

A **submission** is one `hub submit`. A **group** is those of its jobs that are alike, and in the same state.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from hub import ids
from hub.api.model import Json
from hub.api.resources import Key
from hub.lifecycle.model.verdict import Verdict

_PREFIX = 28
_JOB_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{4}[0-7][0-9a-f]{7}")


class GroupState(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    """It comes from a backup, so some of its jobs may have run since."""
    REFUSED = "refused"
    CANCELLED = "cancelled"


class GroupKey(NamedTuple):
    """Jobs that share it take their turns in order: if the first does not fit, none does."""

    namespace: str
    job_kind: str
    local_queue: str
    priority_class: str | None
    """A WorkloadPriorityClass, whose value can change."""
    priority: int
    shape: str
    """A digest of what the pods ask for."""
    dependencies: str = ""
    """As `Dependencies.text`."""
    on_hold: bool = False

    @property
    def entrance(self) -> Key:
        return Key(self.namespace, self.local_queue)


@dataclass(frozen=True, slots=True)
class JobGroup:
    id: int
    submission_id: str
    submission: str
    caller: Json
    """The submitter with their groups, as the manager knew them then."""
    submitted_at: datetime
    group_key: GroupKey
    cluster_queue: str | None
    message: str
    jobs: int
    first: int
    """The lowest number among its jobs."""
    verdict: Verdict | None = None

    @property
    def queued_at(self) -> datetime:
        return (self.verdict and self.verdict.met_at) or self.submitted_at

    @property
    def awaits_dependencies(self) -> bool:
        return bool(self.group_key.dependencies) and not (self.verdict and self.verdict.is_met)

    @property
    def is_suspended(self) -> bool:
        return self.group_key.on_hold or self.awaits_dependencies


class Cap(NamedTuple):
    most: int
    submissions: tuple[str, ...]
    """The ids of a submission and its reruns, which share it."""

    @property
    def message(self) -> str:
        jobs = "1 job" if self.most == 1 else f"{self.most:,} jobs"
        return f"Its submission runs at most {jobs} at a time; `hub limit` changes that"


@dataclass(frozen=True, slots=True)
class CreateExpectation:
    """Proof that a job on the manager comes from the backlog, and so keeps the place that it had there."""

    id: str
    job_kind: str
    key: Key
    submitted_at: datetime
    group_key: GroupKey
    verdict: Verdict | None = None


def new_submission_id() -> str:
    return job_id(ids.new_id(), 0)


def job_id(submission_id: str, number: int) -> str:
    """It becomes the workload's id, so that a submission's workloads are one range of the primary key."""
    return f"{submission_id[:_PREFIX]}{number:08x}"


def is_job_id(text: str) -> bool:
    return _JOB_ID.fullmatch(text) is not None


def submission_of(job: str) -> str:
    return job_id(job, 0)


def number_of(job: str) -> int:
    return int(job[_PREFIX:], 16)
