"""Sends one receiver's notifications, one at a time. While it waits for an answer it holds no transaction."""

import asyncio
from datetime import timedelta

import structlog

from hub import clock, metrics
from hub.api.extensions.receivers import Address, Answer, Receiver
from hub.controllers.notifications.posting import body_of
from hub.controllers.notifications.receivers import Receivers
from hub.controllers.runtime.controller import Context, Controller
from hub.store.notifications import outbox
from hub.store.notifications import receivers as stored
from hub.store.notifications.outbox import Notification
from hub.store.notifications.receivers import Backoff
from hub.store.schema.notification_tables import DeliveryState

log = structlog.get_logger()

_LONGEST_BACKOFF_SECONDS = 300
_LONGEST_RETRY_AFTER_SECONDS = 3600
_ABOUT_THE_BODY = (400, 413, 422)
"""Any other status, such as 401 or 404, may pass once an admin has mended the Secret."""


class Sender(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._receivers = context.use(Receivers)
        self._post = context.replica.post
        self._timeout = self._config.notifications.timeout.total_seconds()
        self._last_namespace: dict[str, str] = {}
        self.turn = asyncio.Lock()
        """For changing the outbox. However many receivers there are, they use one of the leader's connections."""

    async def send_all(self, receiver: Receiver) -> None:
        """Until none is left, one fails, or its Secret changes."""
        name = receiver.name
        while receiver.address and self._receivers.named(name) == receiver:
            async with self.turn, self._lease.transaction() as transaction:
                taken = await outbox.take_next(transaction, receiver, self._last_namespace.get(name), clock.now())
            if taken is None:
                return
            self._last_namespace[name] = taken.namespace
            if not await self._record(receiver, taken, await self._send(receiver.address, taken)):
                return

    async def _send(self, address: Address, notification: Notification) -> Answer:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._post(address, notification.id, body_of(notification, address.format))
        except TimeoutError:
            return Answer(None, f"It gave no answer within {self._timeout:g} s")

    async def _record(self, receiver: Receiver, notification: Notification, answer: Answer) -> bool:
        """Says whether the notification is finished."""
        state, backoff, now = _state_after(answer), Backoff(), clock.now()
        async with self.turn, self._lease.transaction() as transaction:
            if state:
                error = None if state is DeliveryState.DELIVERED else answer.summary
                await outbox.finish(transaction, notification, state, error, now)
            else:
                failures = 1 + await stored.failures_of(transaction, receiver)
                backoff = Backoff(failures, answer.summary, now + _pause(failures, answer))
            await stored.save_backoff(transaction, receiver, backoff)
        metrics.NOTIFICATION_TRIES.labels(receiver.name, state or "failed").inc()
        if state is not DeliveryState.DELIVERED:
            log.warning("a notification was not taken", receiver=receiver.name, id=notification.id, why=answer.summary)
        return state is not None


def _state_after(answer: Answer) -> DeliveryState | None:
    if answer.status and 200 <= answer.status < 300:
        return DeliveryState.DELIVERED
    return DeliveryState.REFUSED if answer.status in _ABOUT_THE_BODY else None


def _pause(failures: int, answer: Answer) -> timedelta:
    own = min(2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
    return timedelta(seconds=max(own, min(answer.retry_after, _LONGEST_RETRY_AFTER_SECONDS)))
