"""Checks that every committed event which someone chose reaches both receivers in the end. This counts under P1.

It reads the events from the tables of workloads, budgets, outages and submissions, and asks the outbox only
whether a receiver can still expect anything. A restore takes away the events that were committed after its backup,
unless the hub then commits them again.
"""

from collections import Counter
from typing import NamedTuple

from hub.api.meta import timestamp
from hub.store.schema.job_ids import submission_of
from tests.simulation.actors.notifications import RECEIVERS

_JOBS = f"""
    SELECT w.id::text, w.namespace, w.state, s.id::text AS submission
    FROM hub.workloads w LEFT JOIN hub.submissions s ON s.id = {submission_of("w.id")}
    WHERE w.ended_at IS NOT NULL AND w.namespace != 'calm'"""
_TOLD_WAITS = """
    SELECT DISTINCT t.id::text, t.namespace, t.since, s.id IS NOT NULL AS is_submission
    FROM hub.told_waits t LEFT JOIN hub.submissions s USING (id)"""
_ENDLESS_WAITS = "SELECT id::text, namespace, waiting_since FROM report.time_in_line WHERE namespace != 'calm'"
_SUBMISSIONS = """
    SELECT namespace, submission, succeeded, failed, refused, deleted, cancelled, forgotten FROM report.submissions
    WHERE waiting + held + suspended + active = 0 AND succeeded + failed + deleted > 0"""


class Event(NamedTuple):
    name: str
    namespace: str
    subject: tuple

    @classmethod
    def in_body(cls, body):
        name, (kind, _, verb) = body["event"], body["event"].partition(".")
        about = body[kind]
        if kind == "worker":
            subject = (about["name"], about["downSince"])
        elif kind == "budget":
            subject = (about["queue"], about["measure"], about["budget"], about["renewsAt"])
        elif name == "job.waiting":
            subject = (about["id"], about["waitingSince"])
        elif kind == "submission" and verb not in ("waiting", "failing"):
            subject = (about["name"], about["succeeded"], about["failed"], about["deleted"])
        else:
            subject = (about["id"],)
        return cls(name, about.get("namespace") or "", subject)


class NotificationChecker:
    def __init__(self, world, receivers):
        self._world = world
        self._receivers = receivers
        self._rows = world.database.postgres.rows
        self._owed = set()

    def backup(self, *, is_empty):
        self.look()
        return set() if is_empty else set(self._owed)

    def database_restored(self, backup):
        self._owed = set(backup)

    def look(self):
        """Only between transactions, or it would see what is not committed."""
        if self._world.database.is_idle:
            self._owed.update(self._of_jobs(), self._of_budgets())
            self._owed.update(list(self._of_workers()))

    def lost(self):
        """An event and its notification are committed together, so one that is not pending must have arrived."""
        self.look()
        if self._world.database.is_idle:
            expecting = {row.receiver for row in self._rows("SELECT receiver FROM hub.outbox WHERE state = 'pending'")}
            for name in (name for name in RECEIVERS if name not in expecting):
                yield from self._unheard(name, self._owed)

    def unfinished(self):
        self.look()
        events = {*self._owed, *self._at_rest()}
        for name in RECEIVERS:
            yield from self._unheard(name, events)

    def _unheard(self, name, events):
        bodies = self._receivers.received[name].values()
        heard = {Event.in_body(body) for body in bodies if body["event"] != "digest"}
        counted = Counter()
        for digest in (body["digest"] for body in bodies if body["event"] == "digest"):
            counted.update({(event, digest["namespace"]): count for event, count in digest["counts"].items()})
        for event in sorted(events - heard):
            counted[event[:2]] -= 1
            if counted[event[:2]] < 0:
                yield f"the {name} receiver has not heard of {event}"

    def _of_jobs(self):
        for job in self._rows(_JOBS):
            if job.namespace == "red" or not job.submission:
                yield Event(f"job.{job.state}", job.namespace, (job.id,))
            elif job.state == "failed":
                yield Event("submission.failing", job.namespace, (job.submission,))
        for wait in self._rows(_TOLD_WAITS):
            if wait.is_submission:
                yield Event("submission.waiting", wait.namespace, (wait.id,))
            else:
                yield Event("job.waiting", wait.namespace, (wait.id, timestamp(wait.since)))

    def _of_budgets(self):
        for row in self._rows("SELECT * FROM hub.budgets WHERE alerted != 'within'"):
            subject = (row.queue, row.measure, float(row.amount), timestamp(row.renews_at))
            # It can fall back from spent, when hours turn out to be lost ones. That is no news.
            if Event("budget.spent", row.namespace, subject) not in self._owed:
                yield Event(f"budget.{row.alerted}", row.namespace, subject)

    def _of_workers(self):
        longest_blip = self._world.config.notifications.worker_down_after.total_seconds()
        outages = {(row.worker, timestamp(row.since)): row for row in self._rows("SELECT * FROM hub.outages")}
        for subject, outage in outages.items():
            if outage.seconds >= longest_blip or outage.fate != "open":
                yield Event("worker.down", "", subject)
        for event in self._owed:
            if event.name == "worker.down" and event.subject not in outages:
                yield event._replace(name="worker.up")

    def _at_rest(self):
        """Once all else is over, only jobs that can never run are still in line."""
        for wait in self._rows(_ENDLESS_WAITS):
            yield Event("job.waiting", wait.namespace, (wait.id, timestamp(wait.waiting_since)))
        for row in self._rows(_SUBMISSIONS):
            has_failed = row.failed or row.refused or (row.forgotten and not row.cancelled)
            outcome = "failed" if has_failed else "deleted" if row.deleted or row.cancelled else "succeeded"
            counts = map(int, (row.succeeded, row.failed, row.deleted))
            yield Event(f"submission.{outcome}", row.namespace, (row.submission, *counts))
