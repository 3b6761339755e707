"""Carries out operators' orders: forgetting a worker or an attempt, collecting garbage, and releasing the brake.

Questions for `hub explain`, and changes to jobs, come the same way.
"""

import asyncio
from collections import defaultdict
from itertools import chain, zip_longest

import structlog

from hub.api.aggregated import operations
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.backlog import amendments
from hub.controllers.dispatch.deletion_brake import DeletionBrake
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.leader.explainer import QUESTION, Explainer
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.errors import ClusterError, DatabaseError, LeaseLostError
from hub.lifecycle.model.records import State
from hub.lifecycle.transitions.observation import Reachability
from hub.store.leader import orders as stored
from hub.store.state import history
from hub.turns import Turns

log = structlog.get_logger()

_POLL_SECONDS = 0.25
# With the wait for a leader, this keeps an answer within what the caller's client allows.
_WORK_SECONDS = 10
_USERS_AT_ONCE = 8


class Orders(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._brake = context.use(DeletionBrake)
        self._collector = context.use(GarbageCollector)
        self._explainer = context.use(Explainer)
        self._amendments = context.use(amendments.Amendments)
        self._turns = Turns(_USERS_AT_ONCE, each=1)

    async def run(self) -> None:
        """Each user's orders are carried out one after another, and wait for nobody else's."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                async with self._database.transaction() as transaction:
                    if not await stored.any_waits(transaction):
                        continue  # Without the fence, which makes a write of every look.
                async with self._lease.transaction() as transaction:
                    taken = await stored.take(transaction)
                for order in (order for order in taken if order.action != QUESTION):
                    tasks.create_task(self._answer(order))
                if questions := _by_turns([order for order in taken if order.action == QUESTION]):
                    answers = self._explainer.of_all(question.subject for question in questions)
                    async with self._lease.transaction() as transaction:
                        for question in questions:
                            await stored.answer(transaction, question, answers[question.subject])

    async def _answer(self, order: stored.Order) -> None:
        async with self._turns.taken(order.user):
            try:
                result = await self._carry_out(order)
            except (DatabaseError, LeaseLostError):
                raise
            except Exception:
                log.exception("cannot carry out an order", action=order.action, user=order.user)
                result = {"refusal": "the leader could not carry it out; see its log"}
            async with self._lease.transaction() as transaction:
                await stored.answer(transaction, order, result)

    async def _carry_out(self, order: stored.Order) -> Json:
        log.info("carrying out an order", action=order.action, subject=order.subject, user=order.user)
        if order.action in amendments.ORDERS:
            return await self._amendments.amend(order.subject)
        match operations.OPERATIONS.get(order.action):
            case operations.FORGET_WORKER:
                return await self._forget(order.subject)
            case operations.FORGET_ATTEMPT:
                return await self._forget_attempt(Key(*order.subject.split("/")))
            case operations.PREVIEW_GARBAGE:
                return await self._survey()
            case operations.COLLECT_GARBAGE:
                found = await self._survey()
                self._collector.request_all()
                return found
            case operations.RELEASE_BACKLOG:
                return await self._amendments.release_restored()
            case operations.RELEASE_BRAKE:
                held = self._held()
                self._lost_workers.release()
                await self._brake.release()
                return {"released": held, "workers": self._lost_workers.held()}
        return {"refusal": "the leader is an older hub, which does not know this order"}

    async def _forget(self, worker: str) -> Json:
        connector = self._connections.connector(worker)
        if connector and connector.reach is not Reachability.UNREACHABLE:
            return {"refusal": f"worker {worker} is connected; only one that the hub cannot reach can be forgotten"}
        outage = self._lost_workers.of(worker)
        async with self._lease.transaction() as transaction:
            left = await history.sent_since(transaction, worker, outage.since if outage else None)
        if not (connector or left):
            return {"refusal": f"there is no worker {worker}, and the hub has no work on one of that name"}
        self._lost_workers.forget(worker)
        for _ in range(_WORK_SECONDS * 10):
            if not self._workload_cache.live_on(worker):
                break
            await asyncio.sleep(0.1)
        else:
            return {"refusal": f"worker {worker} still has work; it may have come back"}
        if connector:
            connector.look_again()  # Its name may by now belong to another cluster.
        return {"left": [_entry(worker, kind, key, "given up") for kind, key in left]}

    async def _forget_attempt(self, job: Key) -> Json:
        """Jobs of several kinds may have the name. Only those that are stopping are meant."""
        named = (each for each in self._workload_cache if (each.key.namespace, each.job_name) == job)
        stopping = {each.key: each.live_attempt for each in named if each.state is State.STOPPING and each.live_attempt}
        if not stopping:
            return {"refusal": f"no job {job} is stopping; only an attempt that does not stop can be forgotten"}
        for attempt in stopping.values():
            self._dirty_set.attempt_forgotten(attempt.id)
        for _ in range(_WORK_SECONDS * 10):
            if not any(self._workload_cache.is_open(attempt.id) for attempt in stopping.values()):
                return {"workers": sorted({attempt.worker for attempt in stopping.values()})}
            await asyncio.sleep(0.1)
        return {"refusal": f"job {job} has not been given up yet; see `hub explain`"}

    async def _survey(self) -> Json:
        workers = [connector.state.worker for connector in self._connections]
        found = await asyncio.gather(*map(self._orphans_on, workers))
        held = self._held()
        braked = {(entry["worker"], entry["namespace"], entry["name"]) for entry in held}
        orphans = (entry for entries in found for entry in entries or ())
        return {
            "orphans": [e for e in orphans if (e["worker"], e["namespace"], e["name"]) not in braked],
            "held": held,
            "workers": self._lost_workers.held(),
            "unseen": [worker for worker, entries in zip(workers, found, strict=True) if entries is None],
        }

    async def _orphans_on(self, worker: str) -> list[Json] | None:
        if (session := self._connections.session(worker)) is None:
            return None
        try:
            async with asyncio.timeout(_WORK_SECONDS):
                orphans = [orphan async for orphan in self._collector.orphans(session)]
        except (ClusterError, TimeoutError):
            return None
        return [_entry(worker, *orphan.subject, "delete") for orphan in orphans]

    def _held(self) -> list[Json]:
        deletions = [_entry(each.worker, each.kind, each.key, "delete") for each in self._brake.held()]
        return deletions + [
            _entry(worker, workload.job_kind or "", Key(workload.key.namespace, workload.job_name or ""), "give up")
            for worker in self._lost_workers.held()
            for workload in self._workload_cache.live_on(worker)
        ]


def _by_turns(questions: list[stored.Order]) -> list[stored.Order]:
    """Each user's first question comes before anyone's second, since there may not be time for all."""
    by_user = defaultdict(list)
    for question in questions:
        by_user[question.user].append(question)
    return list(filter(None, chain.from_iterable(zip_longest(*by_user.values()))))


def _entry(worker: str, kind: str, key: Key, action: str) -> Json:
    return {"worker": worker, "kind": kind, **key._asdict(), "action": action}
