"""The waiting groups in memory, each with what the manager's queues and classes now make of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hub import clock
from hub.api.resources import Key
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.lifecycle.model.backlog import GroupKey, JobGroup
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import PriorityClass
from hub.scheduling.cache.submission_slots import SubmissionSlots
from hub.scheduling.config.priority_limits import objection_to
from hub.scheduling.config.routing import route

_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30


class _Pause(NamedTuple):
    why: str
    seconds: float
    until: float


class GroupCache:
    def __init__(self, config_cache: ConfigCache, manager_jobs: ManagerJobs) -> None:
        self._config_cache = config_cache
        self._manager_jobs = manager_jobs
        self._groups: dict[int, JobGroup] = {}
        self._pauses: dict[int, _Pause] = {}
        self.ready: list[JobGroup] = []
        """Those whose jobs can be created now."""

    def replace(self, submissions: Collection[str], groups: Iterable[JobGroup]) -> None:
        kept = {each.id: each for each in self._groups.values() if each.submission_id not in submissions}
        self._groups = kept | {group.id: group for group in groups}
        self._pauses = {group_id: pause for group_id, pause in self._pauses.items() if group_id in self._groups}

    def tried(self, group: JobGroup, hindrance: str, *, all_refused: bool) -> None:
        """A group that is refused again and again goes on at intervals, so that other work can pass it."""
        earlier = self._pauses.pop(group.id, None)
        if all_refused:
            rest = _FIRST_PAUSE_SECONDS if earlier else 0
            self._pauses[group.id] = _Pause("", _FIRST_PAUSE_SECONDS, clock.monotonic() + rest)
        elif hindrance:
            seconds = min(2 * earlier.seconds, _LONGEST_PAUSE_SECONDS) if earlier else _FIRST_PAUSE_SECONDS
            self._pauses[group.id] = _Pause(hindrance, seconds, clock.monotonic() + seconds)

    def hindered(self) -> set[int]:
        """The groups whose last try met a hindrance."""
        return {group for group, pause in self._pauses.items() if pause.why}

    def __iter__(self) -> Iterator[JobGroup]:
        return iter(self._groups.values())

    @property
    def submissions(self) -> set[str]:
        return {group.submission_id for group in self}

    def review(self, stall: Callable[[GroupKey, str], str], slots: SubmissionSlots) -> list[JobGroup]:
        """Works out which are ready. Returns those of which the database should now say something else."""
        route_of = cache(self._route)
        changed, self.ready = [], []
        for group in list(self._groups.values()):
            group_key, pause = group.group_key, self._pauses.get(group.id)
            queue, obstacle = route_of(group_key.entrance, group_key.job_kind)
            priority, objection = self._priority(group_key)
            obstacle = obstacle or objection or stall(group_key._replace(priority=priority), group.submission_id)
            message = obstacle or (pause.why if pause else "")
            if (queue, priority, message) != (group.cluster_queue, group_key.priority, group.message):
                group_key = group_key._replace(priority=priority)
                self._groups[group.id] = replace(group, group_key=group_key, cluster_queue=queue, message=message)
                changed.append(self._groups[group.id])
            cap = slots.caps.get(group.submission_id)
            is_kept_back = group.is_suspended or (cap and slots.room(cap) <= 0)
            if not (obstacle or is_kept_back or (pause and pause.until > clock.monotonic())):
                self.ready.append(self._groups[group.id])
        return changed

    def counts(self) -> Counter[Key]:
        """By LocalQueue and by ClusterQueue."""
        counts = Counter[Key]()
        for group in (group for group in self if not group.is_suspended):
            counts[group.group_key.entrance] += group.jobs
            counts[Key("", group.cluster_queue or "")] += group.jobs
        return counts

    def _priority(self, group_key: GroupKey) -> tuple[int, str]:
        """As its class has it now, and why that class cannot be used, if so."""
        if not (name := group_key.priority_class):
            return group_key.priority, ""
        priority = self._config_cache.priorities.values.get(PriorityClass("WorkloadPriorityClass", name))
        if priority is None:
            return group_key.priority, f"WorkloadPriorityClass {name} doesn't exist"
        return priority, objection_to(self._config_cache.policy, group_key.entrance, [name]) or ""

    def _route(self, local_queue: Key, job_kind: str) -> tuple[str | None, str]:
        """Its ClusterQueue, and what is in the way, if anything."""
        config_cache, namespace = self._config_cache, local_queue.namespace
        routed = route(config_cache.policy, local_queue, config_cache.namespace_labels(namespace), None)
        if blindness := self._manager_jobs.blind_to(job_kind):
            return routed.cluster_queue, f"The hub cannot queue a {job_kind}: {blindness}"
        if not config_cache.manages(namespace):
            return routed.cluster_queue, f"The hub does not manage namespace {namespace}"
        if routed.obstacle and routed.obstacle.reason != Reason.NO_JOB:
            return routed.cluster_queue, routed.obstacle.message
        return routed.cluster_queue, ""
