"""Writes Kubernetes Events on jobs, and a few on Workloads. They are a courtesy: the history is in Postgres."""

import asyncio
from collections import deque
from datetime import datetime

import structlog

from hub import clock, ids
from hub.api import keys
from hub.api.meta import Meta, new_object, timestamp
from hub.api.model import Json
from hub.api.resources import EVENTS, WORKLOADS, Key, Resource
from hub.controllers.manager.budget import ManagerBudget
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.work_queue import WorkQueue
from hub.errors import ClusterError
from hub.lifecycle.model.records import WAITING
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.status.notices import Notice, notice_of, workload_notice_of

log = structlog.get_logger()

_LONGEST_MESSAGE = 1024
_MOST_UNSENT = 4
_LONGEST_DELAY_SECONDS = 60


class Events(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._kinds = self._config_cache.kinds
        self._lasting: dict[Key, asyncio.TimerHandle] = {}
        self._unsent: dict[Key, deque[Json]] = {}
        self._told_waits: dict[Key, set[str]] = {}
        self._budget = context.use(ManagerBudget).calls
        self.queue = WorkQueue("Event write", self._write, self._budget)
        context.on_each_change(self._announce)
        context.topics.notice.subscribe(lambda told: self._send(*told, clock.now()))

    def tell(self, resource: Resource, subject: Meta, notice: Notice) -> None:
        event = _event(resource, subject.key, subject.uid, notice, timestamp(clock.now()))
        self._enqueue(subject.key, event, Priority.CLEAN_UP)

    def _announce(self, change: WorkloadChange) -> None:
        key = change.new.key
        if change.new.reservation or change.new.closed:
            self._told_waits.pop(key, None)
        if not change.is_transition:
            return
        if timer := self._lasting.pop(key, None):
            timer.cancel()
        if (on_workload := workload_notice_of(change)) and (seen := self._manager_jobs.object_of(change.new)):
            self.tell(WORKLOADS, seen.meta, on_workload)
        notice = notice_of(change.new)
        if notice and notice.must_last_seconds:
            self._await_lasting(change, notice, 0)
        elif notice:
            self._post(change, notice)

    def _await_lasting(self, change: WorkloadChange, notice: Notice, lasted: float) -> None:
        """While the manager is overloaded every step takes longer, and an Event for each would add to the load."""
        is_put_off = not notice.warning and self._budget.is_exhausted and lasted < _LONGEST_DELAY_SECONDS
        if lasted and not is_put_off:
            self._post(change, notice)
        else:
            seconds, loop = notice.must_last_seconds, asyncio.get_running_loop()
            timer = loop.call_later(seconds, self._await_lasting, change, notice, lasted + seconds)
            self._lasting[change.new.key] = timer

    def _post(self, change: WorkloadChange, notice: Notice) -> None:
        key = change.new.key
        self._lasting.pop(key, None)
        # A queue that flaps would otherwise cost an Event for each waiting workload each time.
        if change.new.state in WAITING:
            told, why = self._told_waits.setdefault(key, set()), change.new.cause.reason if notice.warning else ""
            if why in told:
                return
            told.add(why)
        self._send(change.new, notice, change.at)

    def _send(self, workload: Workload, notice: Notice, at: datetime) -> None:
        kind = self._kinds.get(workload.job_kind)
        subject = Key(workload.key.namespace, (kind and workload.job_name) or workload.key.name)
        uid = workload.source_uid
        if job := self._manager_jobs.job_of(workload):
            subject, uid = job.objects[0].key, job.objects[0].uid  # The oldest Pod stands for its group.
        event = _event(kind.resource if kind else WORKLOADS, subject, uid, notice, timestamp(at))
        self._enqueue(workload.key, event, Priority.ROUTINE if workload.state in WAITING else Priority.CLEAN_UP)

    def _enqueue(self, key: Key, event: Json, priority: Priority) -> None:
        self._unsent.setdefault(key, deque(maxlen=_MOST_UNSENT)).append(event)
        self.queue.add(key, priority)

    async def _write(self, key: Key) -> None:
        for event in self._unsent.pop(key, ()):
            try:
                await self._manager.create(EVENTS, event)
            except ClusterError as error:
                log.warning("an Event was dropped", workload=str(key), error=str(error))


def _event(resource: Resource, key: Key, uid: str, notice: Notice, at: str) -> Json:
    subject = {"apiVersion": resource.api_version, "kind": resource.kind, **key._asdict(), "uid": uid}
    return new_object(
        EVENTS,
        f"{key.name[:200].rstrip('-.')}.{ids.new_id().replace('-', '')[:16]}",
        key.namespace,
        involvedObject=subject,
        type="Warning" if notice.warning else "Normal",
        reason=notice.reason,
        message=notice.message[:_LONGEST_MESSAGE],
        source={"component": keys.FIELD_MANAGER},
        firstTimestamp=at,
        lastTimestamp=at,
        count=1,
    )
