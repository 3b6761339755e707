"""Finds the events that no commit marks: a wait that has become too long, and the end of a submission.

It reads beside the cycle. What it finds is added to the outbox in the fenced transaction that marks it as told.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import orjson

from hub import clock
from hub.api.extensions.subscriptions import Subscription
from hub.api.resources import Key
from hub.controllers.notifications import messages
from hub.controllers.notifications.announcer import followers_of
from hub.controllers.notifications.receivers import Receivers, Recipient
from hub.controllers.notifications.rounds import STATEMENT_SECONDS, repeat
from hub.controllers.runtime.controller import Context, Controller
from hub.jobs.paths import find
from hub.pacing import Pace
from hub.store.db.batches import write_all
from hub.store.db.database import Transaction
from hub.store.notifications import outbox, submissions, waits
from hub.store.notifications.submissions import Ended, Follower, Group
from hub.store.notifications.waits import QueueLimit, Wait, WaitKey

_SECONDS = 2
_FORGET_SECONDS = 600
_MANIFESTS_AT_ONCE = 20


class Watcher(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._receivers = context.use(Receivers)
        self._subscriptions: dict[int, Subscription | None] = {}
        """By group of the backlog: that of its first job."""
        self._followed: dict[bool, set[Follower]] = {True: set(), False: set()}
        """By whether their group is open. Like the next, it only spares writes that would change nothing."""
        self._told: set[WaitKey] = set()
        self._forget_at = 0.0

    async def run(self) -> None:
        await self._receivers.in_use.wait()
        await repeat(_SECONDS, self._look)

    async def _look(self) -> bool:
        now, limits = clock.now(), list(self._queue_limits())
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            overdue = await waits.overdue(transaction, limits, now)
            ended = await submissions.ended(transaction)
            groups = await submissions.groups(transaction)
            lacks_manifests = await self._read_subscriptions(transaction, groups)
            await self._forget(transaction)
        chosen, pace = {}, Pace()
        for group in groups:
            local_queue, own = Key(group.namespace, group.local_queue), self._subscriptions.get(group.id)
            chosen[group] = self._receivers.of_a_job(own, local_queue, group.cluster_queue)
            await pace.keep()
        in_backlog = [wait for group in groups for wait in _overdue(group, chosen[group], now)]
        await self._tell_of_waits([*(wait for wait in in_backlog if wait.key not in self._told), *overdue])
        self._told = {wait.key for wait in in_backlog}
        await self._tell_of_ends(ended)
        for is_open in self._followed:
            await self._follow({group: chosen[group] for group in groups if group.is_open is is_open}, is_open)
        return lacks_manifests or len(overdue) == waits.AT_ONCE or len(ended) == submissions.AT_ONCE

    def _queue_limits(self) -> Iterator[QueueLimit]:
        for key, queue in self._config_cache.policy.local_queues.items():
            for each in self._receivers.of_a_job(None, key, queue.cluster_queue):
                if seconds := each.events.waiting_seconds:
                    yield QueueLimit(key.namespace, key.name, seconds, each.receiver, each.by_admin)

    async def _read_subscriptions(self, transaction: Transaction, groups: Sequence[Group]) -> bool:
        """Says whether more are unread."""
        known = self._subscriptions = {g.id: self._subscriptions[g.id] for g in groups if g.id in self._subscriptions}
        unread = [group.id for group in groups if group.id not in known]
        if batch := unread[:_MANIFESTS_AT_ONCE]:
            manifests = await submissions.first_manifests(transaction, batch)
            for group in batch:
                manifest = orjson.loads(manifests.get(group) or "{}")
                known[group] = Subscription.of(find(manifest, "metadata.annotations", {}))
        return len(unread) > len(batch)

    async def _forget(self, transaction: Transaction) -> None:
        if clock.monotonic() >= self._forget_at:
            self._forget_at = clock.monotonic() + _FORGET_SECONDS
            await waits.forget_ended(transaction)
            await submissions.forget_swept(transaction)

    async def _tell_of_waits(self, found: Sequence[Wait]) -> None:
        # An admin's choice comes first, since of two rows with one id the first is stored.
        by_key = {wait.key: wait for wait in sorted(found, key=lambda wait: not wait.key.by_admin)}
        if by_key:
            async with self._lease.transaction() as transaction:
                untold = await waits.mark_as_told(transaction, by_key)
                rows: list[Mapping[str, Any]] = []
                for key, wait in by_key.items():
                    if key in untold:
                        recipient = Recipient(key.receiver, key.by_admin)
                        rows += self._receivers.rows(messages.waited_too_long(wait), [recipient])
                await write_all(transaction, {outbox.ADD: rows})

    async def _tell_of_ends(self, ended: Sequence[Ended]) -> None:
        for submission in ended:
            outcome = messages.outcome_of(submission)
            recipients = [Recipient(f.receiver, f.by_admin) for f in submission.followers if f.ending == outcome]
            rows = self._receivers.rows(messages.submission_ended(submission), recipients)
            async with self._lease.transaction() as transaction:
                await write_all(transaction, {outbox.ADD: rows})
                await submissions.mark_as_told(transaction, submission)

    async def _follow(self, chosen: dict[Group, list[Recipient]], is_open: bool) -> None:
        """For submissions that end without any of their jobs ending, since all are refused or cancelled."""
        wanted = {
            follower
            for group, recipients in chosen.items()
            for follower in followers_of(group.submission_id, group.namespace, recipients)
        }
        if new := wanted - self._followed[is_open]:
            async with self._lease.transaction() as transaction:
                await submissions.follow(transaction, new, clock.now(), anew=is_open)
        self._followed[is_open] = wanted


def _overdue(group: Group, recipients: Sequence[Recipient], now: datetime) -> Iterator[Wait]:
    for each in recipients:
        seconds, since = each.events.waiting_seconds, group.waiting_since
        if seconds and since and since + timedelta(seconds=seconds) <= now:
            key = WaitKey(group.submission_id, group.namespace, each.receiver, each.by_admin, group.submitted_at)
            yield Wait(
                key,
                waiting_since=since,
                name=group.submission,
                is_submission=True,
                job_kind=group.job_kind,
                submitter=group.submitter,
                local_queue=group.local_queue,
                cluster_queue=group.cluster_queue,
                reason="InBacklog",
                message=group.message or "They are in the backlog",
            )
