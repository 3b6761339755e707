"""Adds notifications to the very transaction that stores their event: a job's end, a budget's state or an outage."""

from collections.abc import Iterator, Mapping
from typing import Any

import structlog

from hub import clock
from hub.api import keys
from hub.api.extensions.subscriptions import ENDINGS, Choice
from hub.api.resources import Key
from hub.controllers.notifications import messages
from hub.controllers.notifications.messages import Ending
from hub.controllers.notifications.receivers import Receivers, Recipient
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committing, OutagesCommitting
from hub.controllers.workers.connections import Connections
from hub.lifecycle.model.backlog import number_of, submission_of
from hub.lifecycle.model.records import Eviction, State
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.store.notifications import outbox, submissions
from hub.store.notifications.submissions import Follower

log = structlog.get_logger()


class Announcer(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._receivers = context.use(Receivers)
        self._connections = context.use(Connections)
        context.topics.committing.subscribe(self._committing)
        context.topics.outages_committing.subscribe(self._outages_committing)

    def _committing(self, committing: Committing) -> None:
        receivers = self._receivers
        if not (receivers.in_use.is_set() or any(each.new.demand.subscription for each in committing.changes)):
            return
        receivers.in_use.set()
        rows: list[Mapping[str, Any]] = []
        followers: set[Follower] = set()
        for change in committing.changes:
            try:
                if ending := _ending_in(change):
                    rows += self._of_an_ending(change.new, ending, followers)
            except Exception:
                log.exception("cannot make a notification", workload=str(change.new.key))
        for count in committing.budget_alerts:
            recipients = [each for each in receivers.of_a_queue(count.queue) if Choice.BUDGET in each.events.choices]
            rows += receivers.rows(messages.budget_alert(count), recipients)
        committing.rows[outbox.ADD] = rows
        committing.rows[submissions.FOLLOW] = submissions.rows_of(followers, clock.now())

    def _of_an_ending(
        self, workload: Workload, ending: Ending, followers: set[Follower]
    ) -> Iterator[Mapping[str, Any]]:
        receivers, demand, namespace = self._receivers, workload.demand, workload.key.namespace
        recipients = receivers.of_a_job(demand.subscription, Key(namespace, demand.local_queue), workload.cluster_queue)
        if not recipients:
            return
        submission = _submission_of(workload)
        if submission:
            followers.update(followers_of(submission_of(workload.id), namespace, recipients))
        recipients = [each for each in recipients if ending.how in each.events.choices]
        one_by_one = [each for each in recipients if not submission or Choice.EACH_JOB in each.events.choices]
        message = messages.job_ended(workload, ending, submission)
        yield from receivers.rows(message, one_by_one)
        if submission and ending.how is Choice.FAILED:
            others = (each for each in recipients if each not in one_by_one)
            yield from receivers.rows(messages.first_failure(workload, message, submission), others)

    def _outages_committing(self, committing: OutagesCommitting) -> None:
        before = {worker: outage for worker, outage in committing.old.items() if outage.has_lasted}
        after = {worker: outage for worker, outage in committing.new.items() if outage.has_lasted}
        rows: list[Mapping[str, Any]] = []
        for worker in sorted(before.keys() ^ after.keys()):
            connector, recipients = self._connections.connector(worker), self._receivers.of_a_worker(worker)
            reason = connector.state.reason.value if connector else "Removed"
            if worker in after:
                rows += self._receivers.rows(messages.worker_down(after[worker], reason), recipients)
            elif connector:
                rows += self._receivers.rows(messages.worker_up(before[worker], reason), recipients)
        committing.rows[outbox.ADD] = rows


def followers_of(submission_id: str, namespace: str, recipients: list[Recipient]) -> Iterator[Follower]:
    for each in recipients:
        endings = (choice for choice in each.events.choices if choice in ENDINGS)
        yield from (Follower(submission_id, namespace, each.receiver, each.by_admin, ending) for ending in endings)


def _ending_in(change: WorkloadChange) -> Ending | None:
    old, new, at = change
    if new.ended_at:
        # Cleaning up a job that ran out of time is no second end.
        was_over = old and (old.ended_at or (_deactivation_of(old) and new.state is State.DELETED))
        return None if was_over else Ending(Choice(new.state), new.cause, new.ended_at)
    # One that the hub has deactivated, as for running out of time, has no result, and yet its run is over.
    deactivation = _deactivation_of(new)
    if deactivation and not (old and _deactivation_of(old)):
        return Ending(Choice.FAILED, deactivation.cause, deactivation.at or at)
    return None


def _deactivation_of(workload: Workload) -> Eviction | None:
    return workload.automatic_deactivation if workload.state is State.SUSPENDED else None


def _submission_of(workload: Workload) -> str | None:
    """Its name. Anyone can set the label, but only a job from the backlog arrives as the number that ends its id."""
    name = workload.labels.get(keys.SUBMISSION)
    return name if name and workload.arrival == number_of(workload.id) else None
