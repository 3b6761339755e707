"""What the hub has made of a job's dependencies."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import TypeAdapter

from hub.lifecycle.model.causes import Cause, Reason

_NOT_JUDGED = Cause(Reason.AWAITING_DEPENDENCIES, "It waits for the jobs that it depends on")


@dataclass(frozen=True, slots=True)
class Failure:
    """It outlasts the history. Otherwise an older success of the same name would count once this is forgotten."""

    target: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Verdict:
    dependencies: str
    """As `Dependencies.text`. The verdict does not hold for an edited annotation."""
    cause: Cause | None = None
    """Why it waits. None if they are met, which is final."""
    failures: tuple[Failure, ...] = ()
    met_at: datetime | None = None
    """From when it has its place in the queue."""

    @classmethod
    def first(cls, dependencies: str) -> Self:
        return cls(dependencies, _NOT_JUDGED)

    @property
    def is_met(self) -> bool:
        return self.cause is None


VERDICT: TypeAdapter[Verdict | None] = TypeAdapter(Verdict | None)
"""Its stored form, which views read too."""
