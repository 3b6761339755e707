"""A job that waits for others, and how many of them one namespace can have judged."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from hub.jobs.dependencies import Dependencies, Target, from_text
from hub.lifecycle.dependencies.standing import Standing
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.verdict import Verdict

GRACE = timedelta(seconds=10)
"""Jobs that are applied together arrive in any order. For this long, a name may be that of one that is yet to come."""
MOST_NAMES_IN_A_PASS = 20_000
"""Putting them in order cannot be interrupted, and must leave the lease its turn."""
_ROUNDING = timedelta(seconds=1)
_TOO_MANY = Cause(
    Reason.AWAITING_DEPENDENCIES,
    f"Older jobs of the namespace wait for {MOST_NAMES_IN_A_PASS:,} names. Its own are looked at once those are fewer",
)


@dataclass(frozen=True)
class Dependent:
    """A workload, or a group in the backlog, whose dependencies are not met yet."""

    id: str
    submitted_at: datetime
    verdict: Verdict

    @cached_property
    def dependencies(self) -> Dependencies:
        return from_text(self.verdict.dependencies)

    def comes_after(self, standing: Standing) -> bool:
        """That had ended before this was submitted."""
        return not standing.unfinished and standing.at < self.submitted_at + _ROUNDING


def oldest_first(dependents: Iterable[Dependent]) -> Iterator[tuple[Dependent, Verdict | None]]:
    """Those that are past the limit come with their verdict."""
    names = 0
    for dependent in sorted(dependents, key=lambda each: each.submitted_at):
        names += len(dependent.dependencies.targets) if names <= MOST_NAMES_IN_A_PASS else 0
        yield dependent, replace(dependent.verdict, cause=_TOO_MANY) if names > MOST_NAMES_IN_A_PASS else None


def names_to_confirm(verdicts: Mapping[Dependent, Verdict], standings: Mapping[Target, Standing | None]) -> list[str]:
    """Those of which the new verdicts assume that no job has been given the name lately."""
    return sorted(
        {
            target.name
            for dependent, verdict in verdicts.items()
            if _reason(verdict) not in (Reason.AWAITING_DEPENDENCIES, _reason(dependent.verdict))
            for target in dependent.dependencies.targets
            if (standing := standings[target]) is None or dependent.comes_after(standing)
        }
    )


def _reason(verdict: Verdict) -> Reason | None:
    return verdict.cause.reason if verdict.cause else None
