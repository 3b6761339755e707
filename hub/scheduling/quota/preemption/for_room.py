"""Finds victims that free room as well as quota, where those that quota alone would choose are on the wrong nodes.

The simple way is to try every set of candidates, and with a few candidates that is the last resort here. Before it
comes a greedy search of each domain that could hold the job: open the place that costs least, until there are enough;
then take whom quota still needs, from anywhere; then spare all who turn out not to be needed.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from hub.api.resources import Key
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.nodes.clearance import Clearance
from hub.scheduling.quota.preemption.candidates import Candidates
from hub.scheduling.quota.preemption.domain import Domain
from hub.scheduling.quota.preemption.victims import Method, PreemptionPlan, Victim, Victims

MOST_FOR_EVERY_SET = 12
_ENOUGH_LOOKED_AT = 500
"""Once it has victims, the search for better ones ends after so many candidates."""
_MOST_EFFORT = 15_000
"""In workloads taken off their nodes. The leader does nothing else during a search."""
_EFFORT_OF_A_FIT = 20


class Room(Protocol):
    """The workers on which the preemptor could run."""

    def eligible(self) -> Iterable[str]: ...

    def has_room(self, gone: Sequence[AdmittedWorkload], worker: str | None = None) -> bool: ...

    def nodes_for(self, gone: Sequence[AdmittedWorkload], worker: str) -> set[str]:
        """Those that the pods would get."""

    def shortfall(self, worker: str) -> int:
        """About how many of the pods have no place there now."""

    def clearance(self, worker: str, gone: Sequence[AdmittedWorkload]) -> Clearance | None:
        """None where the hub does not see nodes."""


class _Harm(NamedTuple):
    """Lower is better. Those that have not started lose nothing."""

    priority: float
    victims: int

    @classmethod
    def of(cls, workloads: Iterable[AdmittedWorkload]) -> "_Harm":
        priorities = [each.order.priority for each in workloads if each.order.has_started]
        return cls(max(priorities, default=-float("inf")), len(priorities))


_Cost = Callable[[Sequence[AdmittedWorkload]], tuple[float, float]]


class RoomSearch:
    def __init__(self, victims: Victims, candidates: Candidates, methods: Sequence[Method], room: Room) -> None:
        self._victims = victims
        self._candidates = candidates
        self._methods = methods
        self._room = room
        self._leaving = list(victims.snapshot.leaving[victims.node.root].values())
        self._looked_at = 0
        self._effort = 0
        self._was_refused = False
        """The policy kept some candidate from being taken, so that the order of taking matters."""

    def best(self) -> PreemptionPlan | None:
        """Where the victims' highest priority is lowest, and then where they are fewest."""
        firsts = {worker: next(self._candidates.on(worker), None) for worker in self._room.eligible()}
        promising = [
            (_Harm.of([first]).priority, self._room.shortfall(worker), position, worker)
            for position, (worker, first) in enumerate(firsts.items())
            if first
        ]
        plans: list[PreemptionPlan] = []
        for *_, worker in sorted(promising):
            for plan in self._plans_on(worker):
                plans += [plan] if plan else []
                if (plans and self._looked_at >= _ENOUGH_LOOKED_AT) or self._effort > _MOST_EFFORT:
                    return min(plans, key=_harm_of, default=None)
        return min(plans, key=_harm_of) if plans else self._among_every_set()

    def _plans_on(self, worker: str) -> Iterator[PreemptionPlan | None]:
        """One for each domain that could hold the job."""
        there = {candidate.key: candidate for candidate in self._candidates.on(worker)}
        if (clearance := self._room.clearance(worker, self._leaving)) is None:
            yield self._by_any_method(lambda method: self._take_until_room(method, worker, there.values()), worker)
            return
        occupants: dict[str, list[Key]] = defaultdict(list)
        for key in there:
            for node in clearance.nodes_of(key):
                occupants[node].append(key)
        domains = clearance.domains(occupants)
        if domains and not self._room.has_room([*self._leaving, *there.values()], worker):
            return
        for domain in domains:
            inside = {node: occupants[node] for node in clearance.nodes_in(domain) if node in occupants}
            self._looked_at += sum(map(len, inside.values()))
            yield self._in_domain(worker, Domain(clearance, domain, inside, there))

    def _in_domain(self, worker: str, domain: Domain) -> PreemptionPlan | None:
        """A queue can lose only what it borrows, so if the least harm asks too much of it, the least loss may not."""

        def clear(method: Method, cost: _Cost) -> bool:
            is_open = self._open_places(method, domain, cost)
            return is_open and self._take_until_room(method, worker, domain.candidates())

        self._was_refused, self._victims.clearance = False, domain.clearance
        try:
            plan = self._by_any_method(lambda method: clear(method, _Harm.of), worker)
            if plan is None and self._was_refused:
                plan = self._by_any_method(lambda method: clear(method, domain.loss), worker)
            return plan
        finally:
            self._victims.clearance = None

    def _by_any_method(self, take_for_room: Callable[[Method], bool], worker: str | None) -> PreemptionPlan | None:
        for method in self._methods:
            try:
                if take_for_room(method) and self._take_for_quota(method):
                    return self._without_the_needless(method, worker)
            finally:
                self._victims.put_all_back()
        return None

    def _take_for_quota(self, method: Method) -> bool:
        is_free = self._victims.take_for_quota(method)
        self._was_refused |= not is_free
        return is_free

    def _without_the_needless(self, method: Method, worker: str | None) -> PreemptionPlan:
        victims, limit = self._victims, self._effort + _MOST_EFFORT

        def is_enough() -> bool:
            return victims.frees_quota(method) and self._effort <= limit and self._has_room(worker)

        victims.spare_the_needless(is_enough)
        if self._effort > limit and worker and victims.clearance:
            self._spare_those_on_other_nodes(method, worker, victims.clearance)
        return victims.plan()

    def _spare_those_on_other_nodes(self, method: Method, worker: str, clearance: Clearance) -> None:
        """All at once, where there are too many victims to ask about each."""
        victims, used = self._victims, self._room.nodes_for(self._gone(), worker)
        elsewhere = [victim for key, victim in victims.taken.items() if used.isdisjoint(clearance.nodes_of(key))]
        for victim in reversed(elsewhere):
            victims.put_back(victim.admitted_workload.key)
            if not victims.frees_quota(method):
                victims.take(victim)
        if not self._has_room(worker):  # They are needed for the worker's offer.
            for victim in (each for each in elsewhere if each.admitted_workload.key not in victims.taken):
                victims.take(victim)

    def _open_places(self, method: Method, domain: Domain, cost: _Cost) -> bool:
        """A node's next step is worked out anew when its turn comes, since a victim can be on several nodes."""
        taken = self._victims.taken
        steps = [(cost(step), step, node) for node in domain.occupants if (step := domain.step(node, taken))]
        heapq.heapify(steps)
        while steps and domain.lacking > 0:
            _, step, node = heapq.heappop(steps)
            is_current = not any(each.key in taken for each in step)
            if is_current and not self._take_all(method, sorted(step, key=lambda each: domain.loss([each]))):
                continue
            if following := domain.step(node, taken):
                heapq.heappush(steps, (cost(following), following, node))
        return domain.lacking <= 0

    def _take_all(self, method: Method, step: Sequence[AdmittedWorkload]) -> bool:
        for index, candidate in enumerate(step):
            if not self._take(method, candidate):
                for earlier in step[:index]:
                    self._victims.put_back(earlier.key)
                return False
        return True

    def _take(self, method: Method, candidate: AdmittedWorkload) -> bool:
        self._effort += 1
        if reason := method.reason_for(candidate):
            self._victims.take(Victim(candidate, reason))
        self._was_refused |= reason is None
        return reason is not None

    def _take_until_room(self, method: Method, worker: str, candidates: Iterable[AdmittedWorkload]) -> bool:
        """For what the places of the largest pods do not tell: other pod sets, and the worker's offer."""
        if self._has_room(worker):
            return True
        rest = [each for each in candidates if each.key not in self._victims.taken and self._take(method, each)]
        gone = self._gone()

        def suffice(count: int) -> bool:
            return self._fits(gone[: len(gone) - len(rest) + count], worker)

        count = bisect_left(range(len(rest)), True, key=suffice) if suffice(len(rest)) else None
        for candidate in rest[count or 0 :]:
            self._victims.put_back(candidate.key)
        return count is not None

    def _has_room(self, worker: str | None) -> bool:
        clearance = self._victims.clearance
        return not (clearance and clearance.shortfall > 0) and self._fits(self._gone(), worker)

    def _fits(self, gone: Sequence[AdmittedWorkload], worker: str | None) -> bool:
        self._effort += _EFFORT_OF_A_FIT + len(gone)
        return self._room.has_room(gone, worker)

    def _gone(self) -> list[AdmittedWorkload]:
        return [*self._leaving, *(victim.admitted_workload for victim in self._victims.taken.values())]

    def _among_every_set(self) -> PreemptionPlan | None:
        """Within one queue any order of taking is allowed, so there the greedy search has missed nothing."""
        if all(node is self._victims.node for node in self._candidates.queues):
            return None
        each = [
            *map(self._candidates.with_quota, self._candidates.queues),
            *map(self._candidates.on, self._room.eligible()),
        ]
        found = {one.key: one for candidates in each for one in islice(candidates, MOST_FOR_EVERY_SET + 1)}
        pool = sorted(found.values())
        if len(pool) > MOST_FOR_EVERY_SET or not self._room.has_room([*self._leaving, *pool]):
            return None
        return self._by_any_method(lambda method: self._extend(method, pool, set()), None)

    def _extend(self, method: Method, pool: Sequence[AdmittedWorkload], tried: set[frozenset[Key]]) -> bool:
        """Depth first. More victims never do less, so only a set that cannot grow needs to be judged."""
        taken, can_grow = self._victims.taken, False
        tried.add(frozenset(taken))
        for candidate in pool:
            if candidate.key in taken or not self._take(method, candidate):
                continue
            can_grow = True
            if frozenset(taken) not in tried and self._extend(method, pool, tried):
                return True
            self._victims.put_back(candidate.key)
        return not can_grow and self._victims.frees_quota(method) and self._has_room(None)


def _harm_of(plan: PreemptionPlan) -> _Harm:
    return _Harm.of(victim.admitted_workload for victim in plan.victims)
