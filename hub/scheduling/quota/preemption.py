"""Choosing the victims that make way for one waiting workload.

Both methods remove candidates from the books until the workload fits, then put back, in reverse,
each one that was not needed. If it never fits, nobody is chosen. Workloads that are stopping
already count as gone, so asking again while victims stop evicts no more of them.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.causes import PREEMPTIONS
from hub.scheduling.cache.pending_queue import Place
from hub.scheduling.cache.scheduler_cache import Holder
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import Charges, Node
from hub.scheduling.quota.snapshot import Scene

IN_QUEUE, RECLAIM, RECLAIM_WHILE_BORROWING, FAIR_SHARING = PREEMPTIONS


class Victim(NamedTuple):
    holder: Holder
    reason: str


class Way(NamedTuple):
    """How a workload can get its quota."""

    victims: list[Victim]
    level: int
    """How far it borrows once they are gone."""


HasRoom = Callable[[Sequence[Holder], str | None], bool]
"""Whether there is room without these, on any worker or on the one given."""


def _harm(way: Way) -> tuple[int, int]:
    return max(-victim.holder.place.negated_priority for victim in way.victims), len(way.victims)


class Preemptor:
    def __init__(self, scene: Scene, queue: ClusterQueue, place: Place) -> None:
        self.protected_until: datetime | None = None
        """When the first candidate that was spared for its minimum run time becomes available."""
        self._scene = scene
        self._books = scene.books
        self._rules = queue.preemption
        self._node = scene.forest.queues[queue.name]
        self._place = place
        self._charges: Charges = {}
        self._short: list[Slot] = []
        self._taken: list[Victim] = []
        self._has_room: HasRoom | None = None
        self._lacked_room = False
        self._worker: str | None = None
        self._leaving = scene.leaving[self._node.root]

    def find(self, charges: Charges, has_room: HasRoom | None = None) -> Way | None:
        """The books are as before when this returns."""
        self._charges, self._has_room, self._taken = charges, has_room, []
        for holder in self._leaving.values():
            self._move(holder, -1)
        try:
            self._short = [s for s, amount in charges.items() if amount > self._books.available(self._node, s)]
            if self._fits() or self._search():
                return Way(list(self._taken), self._books.borrowing_level(self._node, charges))
            return None
        finally:
            self._put_all_back()
            for holder in self._leaving.values():
                self._move(holder, 1)

    def find_room(self, charges: Charges, has_room: HasRoom) -> Way | None:
        """For a workload whose quota is free. All victims are on one worker: where they matter least."""
        self._charges, self._has_room, self._taken, self._short = charges, has_room, [], list(charges)
        candidates = self._candidates()
        by_worker: dict[str, dict[Node, list[Holder]]] = {}
        for node, holders in candidates.items():
            for holder in holders:
                if holder.worker:
                    by_worker.setdefault(holder.worker, {}).setdefault(node, []).append(holder)
        leaving, ways = list(self._leaving.values()), []
        if not by_worker or (leaving and has_room(leaving, None)):
            return None
        for worker, there in sorted(by_worker.items()):
            self._worker = worker
            everyone = [holder for holders in there.values() for holder in holders]
            if has_room([*leaving, *everyone], self._worker) and self._among(there):
                ways.append(Way(list(self._taken), self._books.borrowing_level(self._node, charges)))
            self._put_all_back()
        self._worker = None
        return min(ways, key=_harm, default=None)

    def _search(self) -> bool:
        candidates = self._candidates()
        for slot in self._short:
            freed = sum(holder.charges.get(slot, 0) for holders in candidates.values() for holder in holders)
            if self._books.available(self._node, slot) + freed < self._charges[slot]:
                return False
        self._lacked_room = False
        if self._among(candidates):
            return True
        # Victims that are spread over workers can free the quota and yet no room. Those on one worker free both.
        workers = {holder.worker or "" for holders in candidates.values() for holder in holders}
        return self._lacked_room and any(
            self._among({node: [h for h in holders if h.worker == worker] for node, holders in candidates.items()})
            for worker in sorted(workers)
        )

    def _among(self, candidates: dict[Node, list[Holder]]) -> bool:
        self._put_all_back()
        if strategies := self._scene.policy.fair_strategies:
            return self._by_fair_share(candidates, strategies)
        return self._by_priority(candidates)

    def _candidates(self) -> dict[Node, list[Holder]]:
        """Per ClusterQueue, in the order of eviction: lower priority, then the latest to have got its quota."""
        found: dict[Node, list[Holder]] = {}
        mine, now = self._place, self._scene.now
        for node in self._node.root.queues:
            rule = self._rules.within_queue if node is self._node else self._rules.reclaim
            if rule == "Never" or (node is not self._node and not self._borrows(node)):
                continue
            allowed = [
                holder
                for holder in self._scene.board.holders[node.name].values()
                if (
                    rule == "Any"
                    or holder.place[0] > mine[0]
                    or (rule == "LowerOrNewerEqualPriority" and holder.place > mine)
                )
                and holder.reachable
                and not (holder.stopping_since or holder.key in self._leaving)
                and not holder.charges.keys().isdisjoint(self._short)
            ]
            if protection := self._scene.policy.cluster_queues[node.name].min_run_time:
                ends = {h.key: end for h in allowed if h.admitted_at and (end := h.admitted_at + protection) > now}
                self.protected_until = min(filter(None, (self.protected_until, *ends.values())), default=None)
                allowed = [holder for holder in allowed if holder.key not in ends]
            if allowed:
                found[node] = sorted(allowed, key=self._eviction_order)
        return found

    def _eviction_order(self, holder: Holder) -> tuple[int, object, Key]:
        return -holder.place.negated_priority, self._scene.now - holder.reserved_at, holder.key

    # Without fair sharing.

    def _by_priority(self, candidates: dict[Node, list[Holder]]) -> bool:
        ranked: list[tuple[int, Victim, bool]] = []
        for node, holders in candidates.items():
            if node is self._node:
                ranked += [(2, Victim(holder, IN_QUEUE), True) for holder in holders]
            elif self._is_entitled_against(node):
                ranked += [(0, Victim(holder, RECLAIM), True) for holder in holders]
            else:
                for holder in holders:
                    may_borrow = self._rules.lets_borrower_take(-self._place[0], -holder.place[0])
                    ranked.append((1, Victim(holder, RECLAIM_WHILE_BORROWING if may_borrow else RECLAIM), may_borrow))
        ranked.sort(key=lambda entry: (entry[0], *self._eviction_order(entry[1].holder)))
        ranks = {rank for rank, _, _ in ranked}
        if ranks <= {2}:
            passes = [True]
        elif self._rules.borrow_below is not None or 0 in ranks:
            passes = [True, False]
        else:
            below_nominal = all(self._books.usage[self._node][s] < self._node.quota[s] for s in self._short)
            passes = [False, True] if below_nominal else [True]
        for borrowing in passes:
            for _, victim, even_if_borrowing in ranked:
                node = self._scene.forest.queues[victim.holder.cluster_queue]
                usable = node is self._node or ((even_if_borrowing or not borrowing) and self._overdraws(node))
                if usable and self._take(victim, borrowing=borrowing):
                    return True
            self._put_all_back()
        return False

    def _is_entitled_against(self, other: Node) -> bool:
        """Whether some part of the preemptor's side, below the shared cohort, holds it in its own quota."""
        side = self._below_shared(self._node, other)
        fits = (self._books.lowest_fit(self._node, slot, amount) for slot, amount in self._charges.items())
        return all(node in side for node in fits)

    def _overdraws(self, other: Node) -> bool:
        return all(map(self._borrows, self._below_shared(other, self._node)))

    # With fair sharing.

    def _by_fair_share(self, candidates: dict[Node, list[Holder]], strategies: Sequence[str]) -> bool:
        within_nominal = not any(self._books.borrows(self._node, s, self._charges[s]) for s in self._short)
        for strategy in strategies:
            spared: dict[Node, list[Holder]] = {}
            for node, holder in self._richest_first(candidates):
                reason = IN_QUEUE if node is self._node else RECLAIM if within_nominal else FAIR_SHARING
                if reason == FAIR_SHARING and not self._is_fair(node, holder, strategy):
                    spared.setdefault(node, []).append(holder)
                elif self._take(Victim(holder, reason), borrowing=True):
                    return True
            candidates = spared
        return False

    def _richest_first(self, candidates: dict[Node, list[Holder]]) -> Iterator[tuple[Node, Holder]]:
        """Walks down from the root to the child with the highest share, anew for each candidate."""
        left = {node: list(reversed(holders)) for node, holders in candidates.items()}
        while open_queues := [n for n in left if left[n] and (n is self._node or self._overdraws(n))]:
            self._books.add(self._node, self._charges)
            node = self._node.root
            while not node.is_queue:
                branches = [child for child in node.children if any(child in q.lineage for q in open_queues)]
                node = max(branches, key=lambda child: (self._books.share(child), child not in self._node.lineage))
            self._books.add(self._node, self._charges, -1)
            yield node, left[node].pop()

    def _is_fair(self, other: Node, holder: Holder, strategy: str) -> bool:
        mine, theirs = self._below_shared(self._node, other)[-1], self._below_shared(other, self._node)[-1]
        self._books.add(self._node, self._charges)
        new_share, before = self._books.share(mine), self._scene.held.share(theirs)
        self._books.add(self._node, self._charges, -1)
        if strategy == "LessThanInitialShare":
            return new_share < before
        self._move(holder, -1)
        after = self._scene.held.share(theirs)
        self._move(holder, 1)
        return new_share <= after and new_share < before

    # For both.

    def _take(self, victim: Victim, *, borrowing: bool) -> bool:
        """Removes one more candidate. If that is enough, puts back those that are not needed."""
        self._move(victim.holder, -1)
        self._taken.append(victim)
        if not self._fits(borrowing=borrowing):
            return False
        for index in reversed(range(len(self._taken) - 1)):
            spared = self._taken.pop(index)
            self._move(spared.holder, 1)
            if not self._fits(borrowing=borrowing):
                self._move(spared.holder, -1)
                self._taken.insert(index, spared)
        return True

    def _fits(self, *, borrowing: bool = True) -> bool:
        for slot, amount in self._charges.items():
            if amount > self._books.available(self._node, slot):
                return False
            if not borrowing and self._books.borrows(self._node, slot, amount):
                return False
        if self._has_room and not self._has_room(
            [*self._leaving.values(), *(v.holder for v in self._taken)], self._worker
        ):
            self._lacked_room = True
            return False
        return True

    def _put_all_back(self) -> None:
        while self._taken:
            self._move(self._taken.pop().holder, 1)

    def _move(self, holder: Holder, sign: int) -> None:
        self._scene.hold(self._scene.forest.queues[holder.cluster_queue], holder.charges, sign)

    def _borrows(self, node: Node) -> bool:
        return any(self._scene.held.borrows(node, slot) for slot in self._short)

    @staticmethod
    def _below_shared(node: Node, other: Node) -> list[Node]:
        return [ancestor for ancestor in node.lineage if ancestor not in other.lineage]
