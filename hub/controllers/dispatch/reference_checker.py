"""Whether what a job names exists on a worker.

Nothing is watched for this, since that would take the right to list every Secret. The hub looks when a job
is about to go to a worker, believes a find for a few seconds, and keeps looking for what is missing.
Namespaces take turns. A job that names so much that the first finds go stale before the last is made is not
sent round again: what was found for it counts from the end of the search.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import structlog

from hub import clock
from hub.api.resources import CLAIM_TEMPLATES, Key
from hub.api.text import one_line
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.claim_templates import shows_no_devices
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.jobs.pods.references import ObjectRef
from hub.lifecycle.model.records import WAITING, State
from hub.lifecycle.model.workload import Workload
from hub.turns import Turns

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_BELIEVED_SECONDS = 10
_LOOK_AGAIN_SECONDS = 3
_FORGOTTEN_SECONDS = 600
_SLOW_SECONDS = 1
_DEVICE_ROUND_SECONDS = 2
_LOOKS_AT_ONCE = 8
_POLLS_PER_TICK = 10
_MOST_NAMED = 20


class _Question(NamedTuple):
    worker: str
    namespace: str
    reference: ObjectRef


@dataclass
class _Answer:
    at: float = 0
    known: bool = False
    problem: str | None = None
    askers: set[Key] = field(default_factory=set)


@dataclass
class _Search:
    """For all that one workload names, on one worker."""

    references: tuple[ObjectRef, ...]
    unanswered: set[ObjectRef]
    ended_at: float = 0


class ReferenceChecker(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._fleet_limits = context.use(FleetLimits)
        self._reference_copier = context.use(ReferenceCopier)
        self._answers: dict[_Question, _Answer] = defaultdict(_Answer)
        self._missing: dict[tuple[str, ObjectRef], dict[str, _Answer]] = {}
        self._questions: asyncio.Queue[_Question] = asyncio.Queue()
        self._searches: dict[tuple[str, Key], _Search] = {}
        self._turns: dict[str, Turns] = defaultdict(lambda: Turns(_LOOKS_AT_ONCE))
        self._asked: set[_Question] = set()
        self._under_way: dict[str, dict[_Question, float]] = defaultdict(dict)
        self.slow: set[str] = set()
        """Workers that have left a question unanswered for a while."""
        if self._config_cache.config.resources.device_class_mappings:
            context.periodic.every(_DEVICE_ROUND_SECONDS, self._ask_why_no_devices)

    def has_found_all(self, worker: str, workload: Workload, now: float) -> bool:
        """It changes nothing, and calls no worker."""
        if search := self._search_for(worker, workload, now):
            return not search.unanswered
        return all(self._is_found(question, now) for question in self._questions_of(worker, workload))

    def look_up(self, worker: str, workload: Workload, *, was_confirmed: bool) -> None:
        """Asks for what is unknown or getting old. The cycle hears of a workload that has to wait for the answers."""
        key, now = workload.key, clock.monotonic()
        if not self._search_for(worker, workload, now):
            self._begin_search(worker, workload, now)
        if not was_confirmed and self.has_found_all(worker, workload, now):  # The last answer came during the pass.
            self._dirty_set.workload_changed(key)
            self._dirty_set.capacity_changed()

    def _begin_search(self, worker: str, workload: Workload, now: float) -> None:
        doubted, lacks = set(), False
        for question in self._questions_of(worker, workload):
            answer = self._answers[question]
            if not answer.problem and self._has_lost_kind(question):
                answer.known = False
            if not answer.known or now > answer.at + _BELIEVED_SECONDS / 2:
                self._ask(question)
            if not self._is_found(question, now):
                answer.askers.add(workload.key)
                doubted.add(question.reference)
            lacks |= bool(answer.problem)
        if lacks and worker not in dict(workload.obstacles):
            self._dirty_set.workload_changed(workload.key)
        if doubted and not lacks:
            self._searches[worker, workload.key] = _Search(workload.demand.references, doubted)

    def _search_for(self, worker: str, workload: Workload, now: float) -> _Search | None:
        """One that is under way, or has only just ended."""
        search = self._searches.get((worker, workload.key))
        if search is None or search.references != workload.demand.references:
            return None
        return search if search.unanswered or now < search.ended_at + _BELIEVED_SECONDS / 2 else None

    def _questions_of(self, worker: str, workload: Workload) -> list[_Question]:
        copies = self._fleet_limits.of(worker).copies
        wanted = (reference for reference in workload.demand.references if copies or not reference.optional)
        return [_Question(worker, workload.key.namespace, reference) for reference in wanted]

    def _is_found(self, question: _Question, now: float) -> bool:
        answer = self._answers.get(question)
        if answer is None or not answer.known or answer.problem or self._has_lost_kind(question):
            return False
        return question.reference.stops_the_create or now < answer.at + _BELIEVED_SECONDS

    def obstacles(self, key: Key, references: Iterable[ObjectRef]) -> tuple[tuple[str, str], ...]:
        """By worker, all that is known to be missing there."""
        found: dict[str, list[str]] = {}
        for reference in references if self._missing else ():
            for worker, answer in self._missing.get((key.namespace, reference), {}).items():
                answer.askers.add(key)
                found.setdefault(worker, []).append(answer.problem or "")
        return tuple((worker, _listed(problems)) for worker, problems in sorted(found.items()))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_current())
            while True:
                tasks.create_task(self._look(await self._questions.get()))

    def _ask_why_no_devices(self) -> None:
        """No job is ever about to go to a worker that shows none of its devices, so it would never hear the cause."""
        waiting: dict[tuple[str | None, str, ObjectRef], list[Key]] = defaultdict(list)
        for workload in self._workload_cache:
            for reference in workload.demand.references if workload.state is State.PENDING else ():
                if reference.kind == CLAIM_TEMPLATES.kind:
                    waiting[workload.cluster_queue, workload.key.namespace, reference].append(workload.key)
        for (queue_name, namespace, reference), keys in waiting.items():
            queue = self._config_cache.policy.cluster_queues.get(queue_name or "")
            template = self._config_cache.request_rules(namespace).claim_templates.by_name.get(reference.name)
            for worker in queue.multikueue.workers if queue and queue.multikueue else ():
                session, question = self._connections.session(worker), _Question(worker, namespace, reference)
                if template and session and question not in self._answers and shows_no_devices(session, template):
                    self._answers[question].askers.update(keys)
                    self._ask(question)

    def _has_lost_kind(self, question: _Question) -> bool:
        """The question is about a kind of job, and any find is from before its CRD went."""
        session = None if question.reference.name else self._connections.session(question.worker)
        return bool(session and (kind := session.kinds.get(question.reference.kind)) and session.lacks(kind))

    def _ask(self, question: _Question) -> None:
        if question not in self._asked:
            self._asked.add(question)
            self._questions.put_nowait(question)

    async def _look(self, question: _Question) -> None:
        worker, namespace, reference = question
        answer = self._answers[question]
        async with self._turns[worker].taken(namespace):
            self._under_way[worker][question] = clock.monotonic()
            session, copies = self._connections.session(worker), self._fleet_limits.of(worker).copies
            problem = answer.problem
            try:
                if session:
                    problem = await self._reference_copier.problem(session, namespace, reference, copies)
            except Exception as error:
                # Unknown is not gone. If the worker is that ill, sending the job will say so.
                log.warning("cannot look for what a job names", worker=worker, error=one_line(str(error)))
        del self._under_way[worker][question]
        if not self._under_way[worker]:
            del self._under_way[worker]
        self._asked.discard(question)
        is_news = problem != answer.problem or not problem
        answer.at, answer.known, answer.problem = clock.monotonic(), session is not None, problem
        self._note(question, answer)
        if is_news and answer.askers:
            askers, answer.askers = answer.askers, set()
            for key in sorted(askers):
                if not self._goes_on(key, question, is_found=answer.known and not problem):
                    self._dirty_set.workload_changed(key)
                    self._dirty_set.capacity_changed()

    def _goes_on(self, key: Key, question: _Question, *, is_found: bool) -> bool:
        """Takes an answer into the workload's search, and says whether that waits for more."""
        if (search := self._searches.get((question.worker, key))) is None:
            return False
        if not is_found:
            del self._searches[question.worker, key]
            return False
        search.unanswered.discard(question.reference)
        search.ended_at = clock.monotonic()
        return bool(search.unanswered)

    def _note(self, question: _Question, answer: _Answer) -> None:
        subject = (question.namespace, question.reference)
        if answer.problem:
            self._missing.setdefault(subject, {})[question.worker] = answer
        elif self._missing.get(subject, {}).pop(question.worker, None) and not self._missing[subject]:
            del self._missing[subject]

    async def _keep_current(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = clock.monotonic()
            slow = {w for w, asked in self._under_way.items() if now > next(iter(asked.values()), now) + _SLOW_SECONDS}
            if slow != self.slow:
                for worker in sorted(slow ^ self.slow):
                    self._topics.room_changed.publish(worker)
                self.slow = slow
                self._dirty_set.capacity_changed()
            self._searches = {
                subject: search
                for subject, search in self._searches.items()
                if self._still_waits(subject[1]) and (search.unanswered or now < search.ended_at + _BELIEVED_SECONDS)
            }
            due = [(q, a) for q, a in self._answers.items() if _due_at(q, a) < now and q not in self._asked]
            polls = Counter[str]()
            for question, answer in sorted(due, key=lambda entry: entry[1].at):
                if answer.problem and any(map(self._still_waits, answer.askers)):
                    if polls[question.worker] < _POLLS_PER_TICK and question.worker not in slow:
                        polls[question.worker] += 1
                        answer.askers = set(filter(self._still_waits, answer.askers))
                        self._ask(question)
                elif now > answer.at + _kept_seconds(question, answer):
                    self._note(question, _Answer())
                    del self._answers[question]

    def _still_waits(self, key: Key) -> bool:
        workload = self._workload_cache.get(key)
        return workload is not None and (workload.state in WAITING or workload.state is State.RESERVED)


def _listed(problems: list[str]) -> str:
    more = [f"and {len(problems) - _MOST_NAMED} more"] if len(problems) > _MOST_NAMED else []
    return "; ".join(problems[:_MOST_NAMED] + more)


def _due_at(question: _Question, answer: _Answer) -> float:
    """To be asked again, or forgotten."""
    return answer.at + (_LOOK_AGAIN_SECONDS if answer.problem else _kept_seconds(question, answer))


def _kept_seconds(question: _Question, answer: _Answer) -> int:
    return _FORGOTTEN_SECONDS if question.reference.stops_the_create and not answer.problem else _BELIEVED_SECONDS
