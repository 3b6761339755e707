"""Judges all the waiting jobs of one namespace, each after those that it waits for.

A job that can never start by itself passes its reason down the chain, and counts as failed if a failure is that reason.
What cannot be put in order is in a cycle, or waits for one.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from hub.jobs.dependencies import Dependencies, Target, from_text
from hub.lifecycle.dependencies.standing import Standing
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.verdict import Failure, Verdict

GRACE = timedelta(seconds=10)
"""Jobs that are applied together arrive in any order. For this long, a name may be that of one that is yet to come."""
_ROUNDING = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Dependent:
    """A workload, or a group in the backlog, whose dependencies are not met yet."""

    id: str
    submitted_at: datetime
    verdict: Verdict

    @property
    def dependencies(self) -> Dependencies:
        return from_text(self.verdict.dependencies)

    def comes_after(self, standing: Standing) -> bool:
        """That had ended before this was submitted."""
        return not standing.unfinished and standing.at < self.submitted_at + _ROUNDING


class _Gravity(IntEnum):
    WAITS = 0
    NOT_FOUND = 1
    FAILED = 2


class _Obstacle(NamedTuple):
    gravity: _Gravity
    words: str
    """What follows "It waits for"."""
    origin: str = ""
    """What is wrong at the head of the chain."""
    failure: Failure | None = None


class _Upstream(NamedTuple):
    """What is known of a target's unfinished jobs."""

    worst: _Obstacle | None = None
    all_failed: bool = False


_CAUSES = {
    _Gravity.WAITS: (Reason.AWAITING_DEPENDENCIES, ""),
    _Gravity.NOT_FOUND: (Reason.DEPENDENCY_NOT_FOUND, ". Submit that, or cancel this job"),
    _Gravity.FAILED: (Reason.DEPENDENCY_FAILED, ". Run that again with `hub rerun`, or cancel this job"),
}


def judge(
    dependents: Mapping[str, Dependent], standings: Mapping[Target, Standing | None], now: datetime
) -> Iterator[tuple[Dependent, Verdict]]:
    """`dependents` are by their ids."""
    order = TopologicalSorter[str | Target]({each.id: each.dependencies.targets for each in dependents.values()})
    for target, standing in standings.items():
        order.add(target, *(each for each in (standing.unfinished if standing else ()) if each in dependents))
    with suppress(CycleError):
        order.prepare()
    obstacles: dict[str, _Obstacle | None] = {}
    upstreams: dict[Target, _Upstream] = {}
    while ready := order.get_ready():
        for node in ready:
            if isinstance(node, Target):
                upstreams[node] = _upstream(standings[node], obstacles)
            else:
                found = list(_obstacles(dependents[node], standings, upstreams, now))
                obstacles[node] = worst = max(found, key=lambda each: each.gravity, default=None)
                yield dependents[node], _verdict(dependents[node], worst, len(found) - 1, now)
        order.done(*ready)
    for dependent in (each for each in dependents.values() if each.id not in obstacles):
        through = next(standings[target] for target in dependent.dependencies.targets if target not in upstreams)
        message = f"It waits for {through}, whose dependencies form a cycle. Cancel or edit one of the jobs in it"
        cause = Cause(Reason.DEPENDENCY_CYCLE, message)
        yield dependent, Verdict(dependent.verdict.dependencies, cause, dependent.verdict.failure)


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


def _upstream(standing: Standing | None, obstacles: Mapping[str, _Obstacle | None]) -> _Upstream:
    theirs = [obstacles.get(each) for each in (standing.unfinished if standing else ())]
    worst = max(filter(None, theirs), key=lambda each: each.gravity, default=None)
    return _Upstream(worst, bool(theirs) and all(each and each.gravity is _Gravity.FAILED for each in theirs))


def _obstacles(
    dependent: Dependent,
    standings: Mapping[Target, Standing | None],
    upstreams: Mapping[Target, _Upstream],
    now: datetime,
) -> Iterator[_Obstacle]:
    is_new = now < dependent.submitted_at + GRACE
    for target in dict.fromkeys(dependent.dependencies.targets):
        standing, must_succeed = standings[target], target in dependent.dependencies.after
        if is_new and _may_be_yet_to_come(dependent, standing, upstreams[target]):
            yield _Obstacle(_Gravity.WAITS, f"{target}. For {GRACE.seconds} s, that may be a job that is yet to come")
        elif must_succeed and (failed := _failure(target, standing, dependent.verdict.failure)):
            yield failed
        elif standing is None:
            words = f"{target}, and the namespace has no such job or submission"
            yield _Obstacle(_Gravity.NOT_FOUND, words, f"there is no {target}")
        elif standing.unfinished and (must_succeed or not upstreams[target].all_failed):
            yield _unfinished(standing, upstreams[target].worst, must_succeed=must_succeed)


def _may_be_yet_to_come(dependent: Dependent, standing: Standing | None, upstream: _Upstream) -> bool:
    return standing is None or upstream.all_failed or dependent.comes_after(standing)


def _failure(target: Target, standing: Standing | None, earlier: Failure | None) -> _Obstacle | None:
    earlier = earlier if earlier and earlier.target == str(target) else None
    if standing and standing.failure:
        # The time of an unfinished submission changes with each of its jobs, which is not worth a write.
        failure = earlier if earlier and standing.unfinished else Failure(str(target), standing.at)
        return _Obstacle(
            _Gravity.FAILED, f"{standing}, which {standing.failure}", f"{standing} {standing.failure}", failure
        )
    if earlier and (standing is None or (not standing.unfinished and standing.at <= earlier.at)):
        return _Obstacle(_Gravity.FAILED, f"{target}, which did not succeed", f"{target} did not succeed", earlier)
    return None


def _unfinished(standing: Standing, theirs: _Obstacle | None, *, must_succeed: bool) -> _Obstacle:
    passed_on = (_Gravity.NOT_FOUND, _Gravity.FAILED) if must_succeed else (_Gravity.NOT_FOUND,)
    if theirs and theirs.gravity in passed_on:
        return _Obstacle(theirs.gravity, f"{standing}, which cannot start since {theirs.origin}", theirs.origin)
    return _Obstacle(_Gravity.WAITS, f"{standing} to {'succeed' if must_succeed else 'end'}")


def _verdict(dependent: Dependent, obstacle: _Obstacle | None, others: int, now: datetime) -> Verdict:
    if obstacle is None:
        return Verdict(dependent.verdict.dependencies, met_at=now)
    reason, advice = _CAUSES[obstacle.gravity]
    more = f" ({others} more of its dependencies {'is' if others == 1 else 'are'} not met either)" if others else ""
    cause = Cause(reason, f"It waits for {obstacle.words}{more}{advice}")
    return Verdict(dependent.verdict.dependencies, cause, obstacle.failure)
