"""The receivers that admins have declared, and who has chosen which of them."""

import asyncio
import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hub import clock
from hub.api import keys
from hub.api.extensions.receivers import Receiver
from hub.api.extensions.subscriptions import Events, Subscription
from hub.api.meta import Meta
from hub.api.resources import Key
from hub.controllers.notifications.messages import Message
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.scheduling.config.routing import is_open_to
from hub.store.db.batches import Rows
from hub.store.notifications.outbox import Notification

_IDS = uuid.UUID("6f1f5d0c-8f0b-4a43-9d55-3f6e1f0c7b19")


class Recipient(NamedTuple):
    receiver: str
    by_admin: bool
    """A ClusterQueue, a worker or the configuration has chosen it, and no tenant."""
    events: Events = Events()


class Receivers(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._secrets = context.use(Connections).credentials.secrets
        self.in_use = asyncio.Event()
        """Someone has declared or chosen a receiver. Until then, notifications cost no query and no timer."""
        context.topics.receiver_changed.subscribe(lambda _: self.in_use.set())
        context.topics.config_changed.subscribe(self._config_changed)

    async def load(self) -> None:
        cache = self._config_cache
        declared = (each.meta for kind in (cache.cluster_queues, cache.local_queues, cache.workers) for each in kind)
        is_chosen = any(keys.NOTIFY in meta.annotations for meta in declared) or any(
            workload.demand.subscription for workload in self._workload_cache
        )
        if is_chosen or self._config.notifications.worker_receivers:
            self.in_use.set()

    def _config_changed(self, change: ConfigChanged) -> None:
        if keys.NOTIFY in change.meta.annotations:
            self.in_use.set()

    def named(self, name: str) -> Receiver | None:
        secret = self._secrets.named(name)
        return secret.receiver if secret else None

    def __iter__(self) -> Iterator[Receiver]:
        return (secret.receiver for secret in self._secrets if secret.receiver)

    def of_a_job(self, own: Subscription | None, local_queue: Key, cluster_queue: str | None) -> list[Recipient]:
        """Its own, and those of its queues."""
        found = [*_recipients(own, by_admin=False), *self.of_a_queue(local_queue)]
        if of_cluster_queue := self.of_a_queue(Key("", cluster_queue or "")):
            # Anyone who may make a LocalQueue can point it at another team's queue.
            queue = self._config_cache.policy.cluster_queues.get(cluster_queue or "")
            if queue and is_open_to(queue, self._config_cache.namespace_labels(local_queue.namespace)):
                found += of_cluster_queue
        return found

    def of_a_queue(self, key: Key) -> list[Recipient]:
        queue = (self._config_cache.local_queues if key.namespace else self._config_cache.cluster_queues).get(key)
        return _chosen_on(queue.meta) if queue else []

    def of_a_worker(self, name: str) -> list[Recipient]:
        worker = self._config_cache.workers.named(name)
        for_all = [Recipient(receiver, by_admin=True) for receiver in self._config.notifications.worker_receivers]
        return for_all + (_chosen_on(worker.meta) if worker else [])

    def rows(self, message: Message, recipients: Iterable[Recipient]) -> Rows:
        """For the outbox: one for each receiver, however many have chosen it, and whether or not it exists now."""
        by_admin = {each.receiver: each.by_admin for each in sorted(recipients, key=lambda each: each.by_admin)}
        fields = {name: getattr(message, name) for name in Notification._fields if name in Message._fields}
        fields["at"] = clock.now()
        return [
            fields | {"id": self._id(message, name, is_admins), "receiver": name, "by_admin": is_admins}
            for name, is_admins in by_admin.items()
        ]

    def _id(self, message: Message, name: str, by_admin: bool) -> str:
        """One that may yet be refused must not take the id of one that an admin's choice adds later."""
        receiver = self.named(name)
        is_barred = not (by_admin or (receiver and not receiver.problem and receiver.allows(message.namespace)))
        return str(uuid.uuid5(_IDS, f"{name} {is_barred} {message.namespace} {message.event} {message.occasion}"))


def _chosen_on(meta: Meta) -> list[Recipient]:
    return _recipients(Subscription.of(meta.annotations), by_admin=not meta.namespace)


def _recipients(subscription: Subscription | None, *, by_admin: bool) -> list[Recipient]:
    return [Recipient(name, by_admin, subscription.events) for name in subscription.receivers] if subscription else []
