"""What the hub has made of a job's dependencies."""

from dataclasses import dataclass
from datetime import datetime

from hub.lifecycle.model.causes import Cause


@dataclass(frozen=True, slots=True)
class Verdict:
    dependencies: str
    """As `Dependencies.text`. The verdict does not hold for an edited annotation."""
    cause: Cause | None = None
    """Why it waits. None if they are met, which is final."""
    failed_at: datetime | None = None
    """When one was found to have failed. Only a later run makes up for that, even once the failure is forgotten."""

    @property
    def is_met(self) -> bool:
        return self.cause is None
