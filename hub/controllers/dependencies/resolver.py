"""Judges the dependencies of waiting workloads, and of groups in the backlog, one namespace at a time.

Each pass reads afresh how every name stands, so no verdict rests on a cache. A verdict counts once it is committed: by
the cycle for a workload, and by the feeder for a group.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import structlog

from hub import clock
from hub.api import keys
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.dependencies.targets import Targets
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import DatabaseError, InvalidObjectError
from hub.jobs.dependencies import Dependencies
from hub.jobs.job import Job
from hub.lifecycle.dependencies.dependent import GRACE, Dependent, names_to_confirm, oldest_first
from hub.lifecycle.dependencies.judgement import judge
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import WAITING, State
from hub.lifecycle.model.verdict import Verdict
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.pacing import Pace

log = structlog.get_logger()

_POLL_SECONDS = 30
_RETRY_SECONDS = 1
_SHORTEST_REST_SECONDS = 0.2
# A namespace rests for this many times as long as its last pass took, so that a large one cannot hog the leader.
_REST = 10


@dataclass
class _LastPass:
    names: Collection[str] = ()
    rests_until: float = 0


class DependencyResolver(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._feeder = context.use(Feeder)
        self._context = context
        self._waiting: dict[str, dict[str, Workload]] = defaultdict(dict)
        """By namespace and id."""
        self._uncommitted: dict[str, Verdict] = {}
        self._passes: dict[str, _LastPass] = {}
        self._queue = context.work_queue("judging dependencies", self._take_turn, 2)
        context.on_each_change(self._changed)
        context.topics.backlog_changed.subscribe(self._backlog_changed)

    async def load(self) -> None:
        now = clock.now()
        for workload in self._workload_cache:
            self._changed(WorkloadChange(None, workload, now))
        self._backlog_changed(None)

    def verdict_on(self, workload: Workload, job: Job | None) -> Verdict | None:
        """Once a job has been sent to run, its dependencies no longer count."""
        if job is None or workload.attempt:
            return None
        try:
            dependencies = Dependencies.of(job.meta.annotations).text
        except InvalidObjectError as error:
            return Verdict("", Cause(Reason.INVALID_REQUEST, str(error)))
        if not dependencies:
            return None
        known = (self._uncommitted.get(workload.id), workload.verdict)
        return next((each for each in known if each and each.dependencies == dependencies), Verdict.first(dependencies))

    def _changed(self, change: WorkloadChange) -> None:
        old, new, _ = change
        namespace, verdict = new.key.namespace, new.verdict
        if verdict is None and namespace not in self._passes:
            return
        was = self._waiting.get(namespace, {}).pop(new.id, None)
        if verdict and verdict.dependencies and not verdict.is_met and new.state in WAITING:
            self._waiting[namespace][new.id] = new
            if was is None or was.verdict is None or was.verdict.dependencies != verdict.dependencies:
                self._uncommitted.pop(new.id, None)
                self._look_at(namespace)
        else:
            self._uncommitted.pop(new.id, None)
        comes_or_goes = old is None or _is_over(old) != _is_over(new) or (was and new.verdict is None)
        names = self._passes.get(namespace, _LastPass()).names
        if comes_or_goes and (new.job_name in names or new.labels.get(keys.SUBMISSION) in names):
            self._look_at(namespace)

    def _backlog_changed(self, _: None) -> None:
        with_groups = (group.group_key.namespace for group in self._feeder.dependent_groups())
        for namespace in sorted({*self._passes, *with_groups}):
            self._look_at(namespace)

    def _look_at(self, namespace: str) -> None:
        last = self._passes.setdefault(namespace, _LastPass())
        self._queue.add_after(namespace, max(0, last.rests_until - clock.monotonic()))

    async def _take_turn(self, namespace: str) -> None:
        last = self._passes.setdefault(namespace, _LastPass())
        if clock.monotonic() < last.rests_until:
            self._look_at(namespace)
        elif dependents := list(self._dependents(namespace)):
            began, now = clock.monotonic(), clock.now()
            verdicts = await self._new_verdicts(namespace, dependents, now)
            rest = min(max(_SHORTEST_REST_SECONDS, _REST * (clock.monotonic() - began)), _POLL_SECONDS)
            last.rests_until = clock.monotonic() + rest
            await self._hand_over(namespace, verdicts or {})
            graces = ((each.submitted_at + GRACE - now).total_seconds() for each in dependents)
            poll = _RETRY_SECONDS if verdicts is None else _POLL_SECONDS
            self._queue.add_after(namespace, min([poll, *(left for left in graces if left > 0)]))
        else:
            del self._passes[namespace]
            self._waiting.pop(namespace, None)

    async def _new_verdicts(
        self, namespace: str, dependents: Iterable[Dependent], now: datetime
    ) -> dict[Dependent, Verdict] | None:
        """None if it cannot tell just now."""
        targets, judged, changed, pace = Targets(self._context, namespace), {}, {}, Pace()
        for dependent, put_off in oldest_first(dependents):
            if put_off is None:
                judged[dependent.id] = dependent
            elif put_off != dependent.verdict:
                changed[dependent] = put_off
            await pace.keep()
        wanted = dict.fromkeys(target for each in judged.values() for target in each.dependencies.targets)
        self._passes[namespace].names = {target.name for target in wanted}
        try:
            standings = await targets.standings(wanted)
        except DatabaseError as error:  # One namespace's slow question must not end the term.
            log.warning("cannot judge dependencies", namespace=namespace, error=str(error))
            return None
        for dependent, verdict in judge(judged, standings, now):
            if verdict != dependent.verdict:
                changed[dependent] = verdict
            await pace.keep()
        return None if await targets.missed_any(names_to_confirm(changed, standings)) else changed

    def _dependents(self, namespace: str) -> Iterator[Dependent]:
        for workload in self._waiting.get(namespace, {}).values():
            verdict = self._uncommitted.get(workload.id) or workload.verdict
            if verdict and not verdict.is_met:
                yield Dependent(workload.id, workload.submitted_at, verdict)
        for group in self._feeder.dependent_groups():
            if group.group_key.namespace == namespace:
                verdict = group.verdict or Verdict.first(group.group_key.dependencies)
                yield Dependent(str(group.id), group.submitted_at, verdict)

    async def _hand_over(self, namespace: str, verdicts: Mapping[Dependent, Verdict]) -> None:
        of_groups = {}
        for dependent, verdict in verdicts.items():
            workload = self._waiting.get(namespace, {}).get(dependent.id)
            if dependent.id.isdecimal():  # A group has a number, and a workload a UUID.
                of_groups[int(dependent.id)] = verdict
            elif workload and workload.verdict and workload.verdict.dependencies == verdict.dependencies:
                self._uncommitted[dependent.id] = verdict
                self._dirty_set.workload_changed(workload.key)
        if of_groups:
            await self._feeder.take_verdicts(of_groups)


def _is_over(workload: Workload) -> bool:
    return bool(workload.ended_at or (workload.state is State.SUSPENDED and workload.automatic_deactivation))
