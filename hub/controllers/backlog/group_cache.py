"""The waiting lots in memory, each with what the manager's queues and classes now make of it."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hub.api.resources import Key
from hub.controllers.state.config_cache import Catalog
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.lifecycle.model.backlog import Likeness, Lot
from hub.lifecycle.model.records import PriorityClass
from hub.scheduling.config.routing import NO_JOB, route

_STALLED = "Too many jobs like these are on the manager, and suspended, inadmissible or at another priority"
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30


class _Pause(NamedTuple):
    why: str
    seconds: float
    until: float


class Shelf:
    def __init__(self, catalog: Catalog, manager_jobs: ManagerJobs) -> None:
        self._catalog = catalog
        self._manager_jobs = manager_jobs
        self._lots: dict[int, Lot] = {}
        self._pauses: dict[int, _Pause] = {}
        self.ready: list[Lot] = []
        """Those whose jobs can be created now."""

    def replace(self, submissions: Collection[str], lots: Iterable[Lot]) -> None:
        kept = {each.id: each for each in self._lots.values() if each.submission_id not in submissions}
        self._lots = kept | {lot.id: lot for lot in lots}
        self._pauses = {lot_id: pause for lot_id, pause in self._pauses.items() if lot_id in self._lots}

    def tried(self, lot: Lot, hindrance: str, *, all_refused: bool) -> None:
        """A lot that is refused again and again goes on at intervals, so that other work can pass it."""
        earlier = self._pauses.pop(lot.id, None)
        if all_refused:
            self._pauses[lot.id] = _Pause("", _FIRST_PAUSE_SECONDS, time.monotonic() + bool(earlier))
        elif hindrance:
            seconds = min(2 * earlier.seconds, _LONGEST_PAUSE_SECONDS) if earlier else _FIRST_PAUSE_SECONDS
            self._pauses[lot.id] = _Pause(hindrance, seconds, time.monotonic() + seconds)

    def hindered(self) -> set[int]:
        """The lots whose last try met a hindrance."""
        return {lot for lot, pause in self._pauses.items() if pause.why}

    def review(self, is_stalled: Callable[[Likeness], bool]) -> list[Lot]:
        """Works out which are ready. Returns those of which the database should now say something else."""
        way_of, values = cache(self._way), self._catalog.priorities.values
        changed, self.ready = [], []
        for lot in list(self._lots.values()):
            likeness, pause = lot.likeness, self._pauses.get(lot.id)
            queue, obstacle = way_of(likeness.entrance, likeness.job_kind)
            name = likeness.priority_class
            priority = values.get(PriorityClass("WorkloadPriorityClass", name)) if name else likeness.priority
            if priority is None:
                priority, obstacle = likeness.priority, obstacle or f"WorkloadPriorityClass {name} doesn't exist"
            obstacle = obstacle or _STALLED * is_stalled(likeness._replace(priority=priority))
            message = obstacle or (pause.why if pause else "")
            if (queue, priority, message) != (lot.cluster_queue, likeness.priority, lot.message):
                likeness = likeness._replace(priority=priority)
                self._lots[lot.id] = replace(lot, likeness=likeness, cluster_queue=queue, message=message)
                changed.append(self._lots[lot.id])
            if not obstacle and not (pause and pause.until > time.monotonic()):
                self.ready.append(self._lots[lot.id])
        return changed

    def counts(self) -> Counter[Key]:
        """By LocalQueue and by ClusterQueue."""
        counts = Counter[Key]()
        for lot in self._lots.values():
            counts[lot.likeness.entrance] += lot.jobs
            counts[Key("", lot.cluster_queue or "")] += lot.jobs
        return counts

    def _way(self, entrance: Key, job_kind: str) -> tuple[str | None, str]:
        catalog = self._catalog
        way = route(catalog.policy, entrance, catalog.namespace_labels(entrance.namespace), None)
        if blindness := self._manager_jobs.blind_to(job_kind):
            return way.cluster_queue, f"The hub cannot queue a {job_kind}: {blindness}"
        if not catalog.manages(entrance.namespace):
            return way.cluster_queue, f"The hub does not manage namespace {entrance.namespace}"
        return way.cluster_queue, way.obstacle.message if way.obstacle and way.obstacle.reason != NO_JOB else ""
