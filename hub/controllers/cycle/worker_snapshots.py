"""The fleet as one pass of the scheduler sees it."""

from collections import Counter, defaultdict
from functools import cache, partial

from hub.controllers.capacity.worker_limits import WorkerTerms
from hub.controllers.dispatch.reference_checker import Dependencies
from hub.controllers.state.workload_cache import Ledger
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.offers.worker_limits import Terms
from hub.scheduling.nodes.free_capacity import Room, UnseenRoom
from hub.scheduling.placement.worker_queues import WorkerQueues
from hub.scheduling.placement.worker_snapshot import CONNECTING, Fleet, Site


class Sites:
    def __init__(
        self, connections: Connections, terms: WorkerTerms, dependencies: Dependencies, ledger: Ledger
    ) -> None:
        self._connections = connections
        self._terms = terms
        self._dependencies = dependencies
        self._ledger = ledger

    def fleet(self) -> Fleet:
        """A cluster with several names has one room, in which the work of all of them counts."""
        capacities: dict[str | None, Room | WorkerQueues] = {}
        seen_through: dict[str | None, WorkerSession] = {}
        names, sent = cache(self._names_by_identity), self._ledger.board.sent

        @cache
        def site(worker: str) -> Site | str:
            link = self._connections.link(worker)
            if link is None:
                return "there is no such MultiKueueCluster"
            session, identity, terms = link.session, link.state.identity, self._terms.of(worker)
            if session is None or not session.accepting:
                return CONNECTING if link.state.active else f"not connected ({link.state.reason})"
            if identity not in capacities:
                seen_through[identity] = session
                capacities[identity] = self._capacity(session, names()[identity] or [worker], terms)
            usage = Counter(sent.usage[worker]) if terms.offered is not None else Counter[str]()
            confirms, is_slow = partial(self._dependencies.confirms, worker), worker in self._dependencies.slow
            lacks_class = partial(self._dependencies.runtime_classes.objection, seen_through[identity])
            return Site(capacities[identity], terms, usage, sent.requests[worker], confirms, is_slow, lacks_class)

        return site

    def _names_by_identity(self) -> dict[str | None, list[str]]:
        names = defaultdict(list)
        for link in self._connections:
            names[link.state.identity].append(link.state.worker)
        return names

    def _capacity(self, session: WorkerSession, names: list[str], terms: Terms) -> Room | WorkerQueues:
        ledger, sent = self._ledger, self._ledger.board.sent
        if session.queued:
            return session.queues({w.key: w for name in names for w in ledger.last_sent_to(name)}.values())
        if not session.sees_room:
            return UnseenRoom(sum(len(sent.requests[name]) for name in names))
        starting = {key: workload for name in names for key, workload in sent.starting[name].items()}
        return session.nodes.room(starting, terms.shapes, ledger.latest, ledger.by_attempt)
