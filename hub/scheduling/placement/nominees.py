"""Which queued workers have a copy of a workload, such that only one at a time can preempt for it.

A stock Kueue ignores preemption gates, and free quota may be gone by the time a copy arrives. So among
the workers whose queue can preempt at all, only one has a copy without quota. It is that worker's turn.
A copy loses its place in the worker's queue when the turn moves on, so each turn lasts twice as long as the one before.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from hub.lifecycle.model.records import Nomination, Search
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.scheduling.placement.worker_filter import Placement
from hub.scheduling.placement.worker_queues import AdmitLikelihood

MOST_NOMINATIONS = 20
FIRST_TURN = timedelta(seconds=2)
UNSEEN_TURN = timedelta(seconds=30)
PREEMPTING_TURN = timedelta(minutes=5)


def revised(
    search: Search,
    pool: Sequence[Placement],
    limit: int,
    copies: Mapping[str, RemoteWorkload],
    new_id: Callable[[], str],
    now: datetime,
) -> Search:
    """`pool` is best first. `copies` are those that its workers have, also ones that are being withdrawn."""
    visible = {placement.worker: placement for placement in pool}
    retrying = {
        worker
        for worker, remote_workload in copies.items()
        if remote_workload.retries_at and remote_workload.retries_at > now - FIRST_TURN
    }
    # One that waits to retry had quota, and would lose its backoff and its count with the copy.
    with_quota = {worker for worker, remote_workload in copies.items() if remote_workload.has_quota} | retrying
    still_free = (w for w in search.doubted if w not in visible or visible[w].rank.likelihood is AdmitLikelihood.ADMITS)
    search = replace(search, doubted=tuple(still_free))
    nominations = [
        replace(n, may_preempt=visible[n.worker].may_preempt) if n.worker in visible else n for n in search.nominations
    ]
    others = _others(search, pool, somewhere_has_quota=bool(with_quota))
    preempting = [n for n in nominations if n.may_preempt and n.worker not in with_quota]
    in_turn, surplus = next(iter(preempting), None), preempting[1:]
    search = replace(search, nominations=tuple(n for n in nominations if n not in surplus), review_at=None)
    held = visible.get(in_turn.worker) if in_turn else None
    has_a_chance = held is not None and held.rank.likelihood is not AdmitLikelihood.UNLIKELY
    challengers = (
        p for p in others if p.may_preempt and not (has_a_chance and p.rank.likelihood is AdmitLikelihood.UNLIKELY)
    )
    if in_turn and (challenger := next(challengers, None)):
        ends_at = in_turn.at + _turn_length(search, held, copies.get(in_turn.worker), challenger)
        search = _passed_on(search, in_turn, held) if ends_at <= now else replace(search, review_at=ends_at)
    nominated = {nomination.worker for nomination in search.nominations}
    turn_is_taken = (in_turn is not None and in_turn.worker in nominated) or any(
        visible[worker].may_preempt for worker in copies.keys() - nominated - with_quota
    )
    for placement in others:
        if placement.may_preempt and turn_is_taken:
            continue
        if len(search.nominations) == MOST_NOMINATIONS and _is_promising(search, placement):
            search = _with_a_vacancy(search, visible, with_quota)
        reachable = sum(nomination.worker in visible for nomination in search.nominations)
        if reachable >= limit or len(search.nominations) == MOST_NOMINATIONS:
            break
        if not placement.confirms():
            break  # The answer is due in a moment, and a worse worker should not be nominated meanwhile.
        placement.take()
        turn_is_taken |= placement.may_preempt
        added = Nomination(new_id(), placement.worker, now, placement.may_preempt)
        search = replace(search, nominations=(*search.nominations, added))
    return search


def _others(search: Search, pool: Sequence[Placement], *, somewhere_has_quota: bool) -> list[Placement]:
    """Those that are not nominated: first any with free quota, then those whose turn is longest ago."""
    nominated = {nomination.worker for nomination in search.nominations}
    last_turn = {worker: number for number, worker in enumerate(search.tried)}
    others = (
        placement
        for placement in pool
        if placement.worker not in nominated
        and not (somewhere_has_quota and placement.may_preempt and not _is_promising(search, placement))
    )
    return sorted(
        others,
        key=lambda p: (
            not _is_promising(search, p),
            p.rank.likelihood is AdmitLikelihood.UNLIKELY,
            last_turn.get(p.worker, -1),
        ),
    )


def _is_promising(search: Search, placement: Placement | None) -> bool:
    return bool(
        placement and placement.rank.likelihood is AdmitLikelihood.ADMITS and placement.worker not in search.doubted
    )


def _turn_length(
    search: Search, held: Placement | None, remote_workload: RemoteWorkload | None, challenger: Placement
) -> timedelta:
    growing: timedelta = FIRST_TURN * 2 ** min(search.turns, 20)
    if not (remote_workload and remote_workload.preempting) and _is_promising(search, challenger):
        return FIRST_TURN
    if held is None:
        return max(growing, UNSEEN_TURN)  # It may be preempting.
    return max(growing, PREEMPTING_TURN) if remote_workload and remote_workload.preempting else growing


def _passed_on(search: Search, in_turn: Nomination, held: Placement | None) -> Search:
    return replace(
        search,
        nominations=tuple(nomination for nomination in search.nominations if nomination != in_turn),
        turns=search.turns + 1,
        tried=(*(worker for worker in search.tried if worker != in_turn.worker), in_turn.worker),
        doubted=(*search.doubted, in_turn.worker) if _is_promising(search, held) else search.doubted,
    )


def _with_a_vacancy(search: Search, visible: Mapping[str, Placement], with_quota: set[str]) -> Search:
    """The latest nominee that can only queue the workload has the least to lose."""
    for nomination in reversed(search.nominations):
        placement = visible.get(nomination.worker)
        admits = placement and placement.rank.likelihood is AdmitLikelihood.ADMITS
        if not (admits or nomination.may_preempt or nomination.worker in with_quota):
            return replace(search, nominations=tuple(n for n in search.nominations if n != nomination))
    return search
