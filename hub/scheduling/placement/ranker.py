"""Ranks the workers for one job, from what is remembered of like jobs where that is possible."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property

from hub.api.extensions.annotations import Strategy
from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.cache.pending_queue import EquivalenceClass
from hub.scheduling.config.policy import Check
from hub.scheduling.nodes.topology.fit import Tightness
from hub.scheduling.placement.ranking import Rank, Ranking
from hub.scheduling.placement.screening import Screening
from hub.scheduling.placement.worker_queues import AdmitLikelihood
from hub.scheduling.placement.worker_snapshot import FleetSnapshot, Unusable, WorkerSnapshot

_WITHOUT_TOPOLOGY = Tightness()


class Ranker:
    def __init__(self, check: Check, job: EquivalenceClass, wanted: Amounts, screening: Screening) -> None:
        self._check = check
        self._job = job
        self._wanted = wanted
        self._screening = screening

    def afresh(self, ranked_by: PodSet | None, freed: Mapping[str | None, Sequence[Key]]) -> list[tuple[Rank, str]]:
        """The plain workers that are screened. `ranked_by` is a pod set that asks for a level of a topology."""
        ranked: list[tuple[Rank, str]] = []
        for worker, (_, room) in self._screening.rooms.items():
            tightness = room.without(freed.get(worker, ())).tightness(ranked_by) if ranked_by else _WITHOUT_TOPOLOGY
            if tightness is not None:
                ranked += [(rank, worker) for rank in self.plain_ranks(worker, tightness)]
        return sorted(ranked, key=lambda entry: entry[0])

    def brought_up_to_date(self, ranking: Ranking, fleet: FleetSnapshot) -> Iterable[tuple[Rank, str]]:
        """Queued workers are never steady, so this also screens all of those."""
        for worker in fleet.rankings.outdated_in(ranking, fleet.began):
            worker_snapshot = fleet(worker)
            is_steady = isinstance(worker_snapshot, Unusable) or worker_snapshot.is_steady
            ranking.put(worker, self.plain_ranks(worker), is_steady=is_steady)
        ranking.as_of = fleet.began
        return ranking

    def likeness(self) -> Hashable:
        """All of the job and its queue that the order depends on. A tenant can make an affinity too large to keep."""
        job, check = self._job, self._check
        amounts = self._wanted.items() if check.strategy is Strategy.CHEAPEST else self._wanted.keys()
        listed = check.workers if check.strategy is Strategy.LIST_ORDER else ()
        wishes = (hash(job.affinity), frozenset(dict(job.skipped)), job.last_resorts, job.ran_on)
        return check.name, check.strategy, listed, frozenset(amounts), wishes

    def plain_ranks(self, worker: str, tightness: Tightness = _WITHOUT_TOPOLOGY) -> list[Rank]:
        """On the nodes that it has, and on those that it could add."""
        if (screened := self._screening.room_of(worker)) is None:
            return []
        worker_snapshot, room = screened
        likelihood = AdmitLikelihood.ADMITS if room.is_seen else AdmitLikelihood.QUEUES
        rank = self.rank(worker, worker_snapshot, likelihood, room.load(self._wanted), tightness)
        return [rank, rank._replace(scales_up=True)] if room.scalable_nodes else [rank]

    def rank(
        self,
        worker: str,
        worker_snapshot: WorkerSnapshot,
        likelihood: AdmitLikelihood,
        load: float,
        tightness: Tightness = _WITHOUT_TOPOLOGY,
    ) -> Rank:
        job, strategy = self._job, self._check.strategy
        cost: float = 0
        if strategy is Strategy.LIST_ORDER:
            cost = self._places[worker]
        elif strategy is Strategy.CHEAPEST:
            cost = worker_snapshot.limits.price(self._wanted)
        return Rank(
            likelihood,
            worker_snapshot.is_slow or worker in job.last_resorts,
            job.affinity.preference(worker, worker_snapshot.limits.labels),
            tightness.widening,
            worker != job.ran_on,
            cost,
            False,
            tightness.slack,
            -load if strategy is Strategy.PACK else load,
        )

    @cached_property
    def _places(self) -> Mapping[str, int]:
        return {worker: place for place, worker in enumerate(self._check.workers)}
