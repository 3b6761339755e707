"""Judges all the waiting jobs of one namespace, each after those that it waits for.

A job that can never start by itself passes its reason down the chain, and counts as failed if a failure is that reason.
What cannot be put in order is in a cycle, or waits for one.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from enum import IntEnum
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from hub.jobs.dependencies import Target
from hub.lifecycle.dependencies.dependent import GRACE, Dependent
from hub.lifecycle.dependencies.standing import Standing
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.verdict import Failure, Verdict


class _Severity(IntEnum):
    WAITS = 0
    NOT_FOUND = 1
    FAILED = 2


class _Obstacle(NamedTuple):
    severity: _Severity
    words: str
    """What follows "It waits for"."""
    origin: str = ""
    """What is wrong at the head of the chain."""


class _Upstream(NamedTuple):
    """What is known of a target's unfinished jobs."""

    worst: _Obstacle | None = None
    all_failed: bool = False


_FORGOTTEN = "did not succeed"
_CAUSES = {
    _Severity.WAITS: (Reason.AWAITING_DEPENDENCIES, ""),
    _Severity.NOT_FOUND: (Reason.DEPENDENCY_NOT_FOUND, ". Submit that, or cancel this job"),
    _Severity.FAILED: (Reason.DEPENDENCY_FAILED, ". Run that again with `hub rerun`, or cancel this job"),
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
                obstacles[node], verdict = _judged(dependents[node], standings, upstreams, now)
                yield dependents[node], verdict
        order.done(*ready)
    for dependent in (each for each in dependents.values() if each.id not in obstacles):
        through = next(standings[target] for target in dependent.dependencies.targets if target not in upstreams)
        message = f"It waits for {through}, whose dependencies form a cycle. Cancel or edit one of the jobs in it"
        yield dependent, replace(dependent.verdict, cause=Cause(Reason.DEPENDENCY_CYCLE, message))


def _upstream(standing: Standing | None, obstacles: Mapping[str, _Obstacle | None]) -> _Upstream:
    theirs = [obstacles.get(each) for each in (standing.unfinished if standing else ())]
    worst = max(filter(None, theirs), key=lambda each: each.severity, default=None)
    return _Upstream(worst, bool(theirs) and all(each and each.severity is _Severity.FAILED for each in theirs))


def _judged(
    dependent: Dependent,
    standings: Mapping[Target, Standing | None],
    upstreams: Mapping[Target, _Upstream],
    now: datetime,
) -> tuple[_Obstacle | None, Verdict]:
    """With the worst that is in its way."""
    is_new, dependencies = now < dependent.submitted_at + GRACE, dependent.dependencies
    remembered = {failure.target: failure for failure in dependent.verdict.failures}
    obstacles, failures = list[_Obstacle | None](), []
    for target in dict.fromkeys(dependencies.targets):
        standing, earlier = standings[target], remembered.get(str(target))
        if is_new and _may_be_yet_to_come(dependent, standing, upstreams[target]):
            words = f"{target}. For {GRACE.seconds} s, that may be a job that is yet to come"
            obstacles.append(_Obstacle(_Severity.WAITS, words))
            continue
        if earlier and _is_forgotten(earlier, standing):
            standing = Standing(standing.kind if standing else target.kind, target.name, earlier.at, (), _FORGOTTEN)
        if standing and standing.failure:
            # The time of an unfinished submission changes with each of its jobs, which is not worth a write.
            failures.append(earlier if earlier and standing.unfinished else Failure(str(target), standing.at))
        obstacles.append(_obstacle(target, standing, upstreams[target], must_succeed=target in dependencies.after))
    if not (found := list(filter(None, obstacles))):
        return None, Verdict(dependent.verdict.dependencies, met_at=now)
    worst = max(found, key=lambda each: each.severity)
    return worst, Verdict(dependent.verdict.dependencies, _cause(worst, len(found) - 1), tuple(failures))


def _may_be_yet_to_come(dependent: Dependent, standing: Standing | None, upstream: _Upstream) -> bool:
    return standing is None or upstream.all_failed or dependent.comes_after(standing)


def _is_forgotten(failure: Failure, standing: Standing | None) -> bool:
    return standing is None or not (standing.unfinished or standing.failure or standing.at > failure.at)


def _obstacle(
    target: Target, standing: Standing | None, upstream: _Upstream, *, must_succeed: bool
) -> _Obstacle | None:
    if standing is None:
        words = f"{target}, and the namespace has no such job or submission"
        return _Obstacle(_Severity.NOT_FOUND, words, f"there is no {target}")
    if must_succeed and standing.failure:
        return _Obstacle(_Severity.FAILED, f"{standing}, which {standing.failure}", f"{standing} {standing.failure}")
    if standing.unfinished and (must_succeed or not upstream.all_failed):
        return _unfinished(standing, upstream.worst, must_succeed=must_succeed)
    return None


def _unfinished(standing: Standing, theirs: _Obstacle | None, *, must_succeed: bool) -> _Obstacle:
    passed_on = (_Severity.NOT_FOUND, _Severity.FAILED) if must_succeed else (_Severity.NOT_FOUND,)
    if theirs and theirs.severity in passed_on:
        return _Obstacle(theirs.severity, f"{standing}, which cannot start since {theirs.origin}", theirs.origin)
    return _Obstacle(_Severity.WAITS, f"{standing} to {'succeed' if must_succeed else 'end'}")


def _cause(obstacle: _Obstacle, others: int) -> Cause:
    reason, advice = _CAUSES[obstacle.severity]
    more = f" ({others} more of its dependencies {'is' if others == 1 else 'are'} not met either)" if others else ""
    return Cause(reason, f"It waits for {obstacle.words}{more}{advice}")
