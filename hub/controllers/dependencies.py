"""Whether what a job names exists on a worker.

Nothing is watched for this, since that would take the right to list every Secret. The hub looks when a job
is about to go to a worker, believes a find for a few seconds, and keeps looking for what is missing.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import structlog

from hub.api.resources import Key
from hub.api.text import one_line
from hub.controllers.connections import Connections
from hub.controllers.inbox import Inbox
from hub.controllers.ledger import Ledger
from hub.controllers.runtime_classes import RuntimeClasses
from hub.controllers.supplies import Supplies
from hub.controllers.worker_terms import WorkerTerms
from hub.jobs.needs import Need
from hub.lifecycle.records import WAITING, State

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_BELIEVED_SECONDS = 10
_LOOK_AGAIN_SECONDS = 3
_FORGOTTEN_SECONDS = 600
_SLOW_SECONDS = 1
_LOOKS_AT_ONCE = 4
_POLLS_PER_TICK = 10
_MOST_NAMED = 20


class _Question(NamedTuple):
    worker: str
    namespace: str
    need: Need


@dataclass
class _Answer:
    at: float = 0
    known: bool = False
    problem: str | None = None
    askers: set[Key] = field(default_factory=set)


class Dependencies:
    def __init__(
        self, connections: Connections, terms: WorkerTerms, supplies: Supplies, ledger: Ledger, inbox: Inbox
    ) -> None:
        self._connections = connections
        self._terms = terms
        self._supplies = supplies
        self._ledger = ledger
        self._inbox = inbox
        self._answers: dict[_Question, _Answer] = defaultdict(_Answer)
        self._missing: dict[tuple[str, Need], dict[str, _Answer]] = {}
        self._questions: asyncio.Queue[_Question] = asyncio.Queue()
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_LOOKS_AT_ONCE))
        self._under_way: dict[str, dict[_Question, float]] = defaultdict(dict)
        self.runtime_classes = RuntimeClasses(connections, inbox)
        self.slow: set[str] = set()
        """Workers that have left a question unanswered for a while."""

    def confirms(self, worker: str, key: Key) -> bool:
        workload, now, confirmed = self._ledger.latest(key), time.monotonic(), True
        copies = self._terms.of(worker).copies
        for need in workload.demand.needs if workload else ():
            if need.optional and not copies:
                continue
            answer = self._answers[question := _Question(worker, key.namespace, need)]
            if not (need.name or answer.problem) and self._lacks_kind(worker, need.kind):
                answer.known = False  # The find is from before its CRD went.
            if not answer.known or now > answer.at + _BELIEVED_SECONDS / 2:
                self._ask(question)
            is_believed = answer.known and (need.stops_the_create or now < answer.at + _BELIEVED_SECONDS)
            if answer.problem or not is_believed:
                answer.askers.add(key)
                confirmed = False
            if answer.problem and workload and worker not in dict(workload.obstacles):
                self._inbox.workload_changed(key)
        return confirmed

    def obstacles(self, key: Key, needs: Iterable[Need]) -> tuple[tuple[str, str], ...]:
        """By worker, all that is known to be missing there."""
        found: dict[str, list[str]] = {}
        for need in needs if self._missing else ():
            for worker, answer in self._missing.get((key.namespace, need), {}).items():
                answer.askers.add(key)
                found.setdefault(worker, []).append(answer.problem or "")
        return tuple((worker, _listed(problems)) for worker, problems in sorted(found.items()))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_current())
            tasks.create_task(self.runtime_classes.run())
            while True:
                tasks.create_task(self._look(await self._questions.get()))

    def _lacks_kind(self, worker: str, name: str) -> bool:
        session = self._connections.session(worker)
        return bool(session and (kind := session.kinds.get(name)) and session.lacks(kind))

    def _ask(self, question: _Question) -> None:
        if question not in self._under_way[question.worker]:
            self._under_way[question.worker][question] = time.monotonic()
            self._questions.put_nowait(question)

    async def _look(self, question: _Question) -> None:
        worker, namespace, need = question
        answer = self._answers[question]
        async with self._turns[worker]:
            session, copies = self._connections.session(worker), self._terms.of(worker).copies
            problem = answer.problem
            try:
                if session:
                    problem = await self._supplies.problem(session, namespace, need, copies)
            except Exception as error:
                # Unknown is not gone. If the worker is that ill, sending the job will say so.
                log.warning("cannot look for what a job names", worker=worker, error=one_line(str(error)))
        del self._under_way[worker][question]
        is_news = problem != answer.problem or not problem
        answer.at, answer.known, answer.problem = time.monotonic(), session is not None, problem
        self._note(question, answer)
        if is_news and answer.askers:
            askers, answer.askers = answer.askers, set()
            for key in askers:
                self._inbox.workload_changed(key)
            self._inbox.room_changed()

    def _note(self, question: _Question, answer: _Answer) -> None:
        subject = (question.namespace, question.need)
        if answer.problem:
            self._missing.setdefault(subject, {})[question.worker] = answer
        elif self._missing.get(subject, {}).pop(question.worker, None) and not self._missing[subject]:
            del self._missing[subject]

    async def _keep_current(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            slow = {w for w, asked in self._under_way.items() if now > next(iter(asked.values()), now) + _SLOW_SECONDS}
            if slow != self.slow:
                self.slow = slow
                self._inbox.room_changed()
            due = [
                (q, a)
                for q, a in self._answers.items()
                if a.at + _LOOK_AGAIN_SECONDS < now and q not in self._under_way[q.worker]
            ]
            polls = dict.fromkeys(self._under_way, _POLLS_PER_TICK)
            for question, answer in sorted(due, key=lambda entry: entry[1].at):
                if answer.problem and any(map(self._still_waits, answer.askers)):
                    if polls[question.worker] and question.worker not in slow:
                        polls[question.worker] -= 1
                        self._ask(question)
                elif now > answer.at + _kept_seconds(question, answer):
                    self._note(question, _Answer())
                    del self._answers[question]

    def _still_waits(self, key: Key) -> bool:
        workload = self._ledger.latest(key)
        return workload is not None and (workload.state in WAITING or workload.state is State.RESERVED)


def _listed(problems: list[str]) -> str:
    more = [f"and {len(problems) - _MOST_NAMED} more"] if len(problems) > _MOST_NAMED else []
    return "; ".join(problems[:_MOST_NAMED] + more)


def _kept_seconds(question: _Question, answer: _Answer) -> int:
    return _FORGOTTEN_SECONDS if question.need.stops_the_create and not answer.problem else _BELIEVED_SECONDS
