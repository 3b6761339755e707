"""Looks after the outbox: starts a task for each receiver that has something due, and keeps what is pending bounded."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

from hub import clock, ids, metrics
from hub.api.extensions.receivers import Receiver
from hub.controllers.notifications import messages
from hub.controllers.notifications.digests import digest
from hub.controllers.notifications.receivers import Receivers, Recipient
from hub.controllers.notifications.rounds import STATEMENT_SECONDS, contained, repeat
from hub.controllers.notifications.sender import Sender
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ReceiverChanged
from hub.store.db.batches import write_all
from hub.store.notifications import lanes, outbox
from hub.store.notifications import receivers as stored
from hub.store.notifications.lanes import GivingUp, Lane
from hub.store.notifications.receivers import Backoff
from hub.store.schema.notification_tables import DeliveryState

_SECONDS = 1
_SHOW_SECONDS = 600
_MOST_IN_A_LANE = 100
_MOST_MISSING_RECEIVERS = 10
"""For one namespace, since its users can make up any number of names."""
_MISSING = "There is no such receiver"
_NOT_ALLOWED = "The receiver may not be chosen in this namespace"


class Delivery(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._receivers = context.use(Receivers)
        self._sender = context.use(Sender)
        self._busy: set[str] = set()
        self._shown: dict[str, Receiver] | None = None
        self._shown_at = 0.0
        self._to_test: list[Receiver] = []

    async def load(self) -> None:
        """What the Secrets said before this term asks for no test."""
        self._topics.receiver_changed.subscribe(self._receiver_changed)

    def _receiver_changed(self, change: ReceiverChanged) -> None:
        old, new = change
        if new and new.test and new.test != (old.test if old else None):
            self._to_test.append(new)

    async def run(self) -> None:
        await self._receivers.in_use.wait()
        try:
            async with asyncio.TaskGroup() as tasks:
                await repeat(_SECONDS, partial(self._round, tasks))
        finally:
            _show_in_metrics({}, ())

    async def _round(self, tasks: asyncio.TaskGroup) -> None:
        receivers = await self._show_receivers()
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            pending = await lanes.load(transaction)
            backoffs = await stored.load_backoffs(transaction) if pending else {}
        now = clock.now()
        idle = receivers.keys() - self._busy
        for name in sorted(idle.intersection(lane.receiver for lane in pending)):
            due = backoffs.get(name, Backoff()).next_try_at
            if due is None or due <= now:
                self._busy.add(name)
                tasks.create_task(self._send(receivers[name]))
        if given_up := dict(self._to_give_up(pending, receivers, backoffs, now)):
            async with self._sender.turn, self._lease.transaction() as transaction:
                await lanes.give_up(transaction, given_up, now)
        for lane in (lane for lane in pending if lane.foldable > _MOST_IN_A_LANE + 1):
            await self._fold(lane)
        _show_in_metrics(receivers, pending)

    async def _send(self, receiver: Receiver) -> None:
        with contained():
            await self._sender.send_all(receiver)
        self._busy.remove(receiver.name)

    async def _show_receivers(self) -> dict[str, Receiver]:
        """Stores them if they have changed, together with the tests that were asked for."""
        receivers, tests = {each.name: each for each in self._receivers}, list(self._to_test)
        if receivers != self._shown or clock.monotonic() > self._shown_at + _SHOW_SECONDS:
            async with self._sender.turn, self._lease.transaction() as transaction:
                await stored.replace_all(transaction, receivers.values(), clock.now())
                for each in tests:
                    message = messages.test(each.name, each.version)
                    rows = self._receivers.rows(message, [Recipient(each.name, by_admin=True)])
                    await write_all(transaction, {outbox.ADD: rows})
            for name in (self._shown or {}).keys() - receivers.keys():
                metrics.NOTIFICATION_TRIES.remove_by_labels({"receiver": name})
            self._shown, self._shown_at = receivers, clock.monotonic()
            del self._to_test[: len(tests)]
        return receivers

    def _to_give_up(
        self, pending: Sequence[Lane], receivers: Mapping[str, Receiver], backoffs: Mapping[str, Backoff], now: datetime
    ) -> Iterator[tuple[Lane, GivingUp]]:
        missing: dict[str, set[str]] = defaultdict(set)
        too_old = now - self._config.notifications.give_up_after
        for lane in pending:
            receiver = receivers.get(lane.receiver)
            last_error = backoffs.get(lane.receiver, Backoff()).error
            error = (receiver.problem or last_error) if receiver else _MISSING
            if not (receiver or lane.by_admin):
                missing[lane.namespace].add(lane.receiver)
                if len(missing[lane.namespace]) > _MOST_MISSING_RECEIVERS:
                    yield lane, GivingUp(DeliveryState.REFUSED, _MISSING, now)
                    continue
            if receiver and not (lane.by_admin or receiver.allows(lane.namespace)):
                yield lane, GivingUp(DeliveryState.REFUSED, _NOT_ALLOWED, now)
            elif error and lane.oldest_at <= too_old:
                yield lane, GivingUp(DeliveryState.EXPIRED, error, too_old)

    async def _fold(self, lane: Lane) -> None:
        async with self._sender.turn, self._lease.transaction() as transaction:
            if excess := await lanes.take_excess(transaction, lane, _MOST_IN_A_LANE):
                rows = self._receivers.rows(digest(excess, ids.new_id()), [Recipient(lane.receiver, lane.by_admin)])
                await write_all(transaction, {outbox.ADD: rows})


def _show_in_metrics(receivers: Mapping[str, Receiver], pending: Sequence[Lane]) -> None:
    """Receivers that do not exist have no series, since users make up their names."""
    by_receiver: dict[str, list[Lane]] = {name: [] for name in receivers}
    for lane in pending:
        if lane.receiver in by_receiver:
            by_receiver[lane.receiver].append(lane)
    metrics.NOTIFICATIONS_PENDING.clear()
    metrics.NOTIFICATION_DELAY.clear()
    for name, own in by_receiver.items():
        metrics.NOTIFICATIONS_PENDING.labels(name).set(sum(lane.pending for lane in own))
        ages = ((clock.now() - lane.oldest_at).total_seconds() for lane in own)
        metrics.NOTIFICATION_DELAY.labels(name).set(max(ages, default=0))
