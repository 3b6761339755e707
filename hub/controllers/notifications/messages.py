"""What each notification says. The events' names and the fields of `details` are public."""

from datetime import datetime
from typing import NamedTuple

from hub.api.extensions.subscriptions import Choice
from hub.api.meta import readable_time, timestamp
from hub.api.model import Json
from hub.api.resources import kind_of_queue
from hub.api.text import one_line
from hub.lifecycle.model.backlog import submission_of
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.workers.outage import Outage
from hub.scheduling.budgets.count import BudgetCount
from hub.store.notifications.outbox import FIRST_FAILURE
from hub.store.notifications.submissions import Ended
from hub.store.notifications.waits import Wait

_LONGEST_NAME = 256
_STATES = ("succeeded", "failed", "deleted", "refused", "cancelled")
_VERBS = {Choice.SUCCEEDED: "succeeded", Choice.FAILED: "failed", Choice.DELETED: "was deleted"}


class Message(NamedTuple):
    event: str
    occasion: str
    """Tells it from the other messages of its event and namespace. One that is found twice has the same."""
    subject: str
    text: str
    details: Json
    namespace: str = ""
    job_kind: str | None = None


class Ending(NamedTuple):
    how: Choice
    cause: Cause
    at: datetime


def job_ended(workload: Workload, ending: Ending, submission: str | None) -> Message:
    name, namespace, attempt = workload.job_name or workload.key.name, workload.key.namespace, workload.attempt
    worker = attempt.worker if attempt and attempt.started_at and not attempt.is_local else None
    job = _job(workload.id, workload.job_kind, namespace, name, workload.submitter) | {
        "localQueue": one_line(workload.demand.local_queue, _LONGEST_NAME),
        "clusterQueue": workload.cluster_queue,
        "reason": ending.cause.reason,
        "message": one_line(ending.cause.message),
        "worker": worker,
        "submission": submission,
        "submittedAt": timestamp(workload.submitted_at),
        "endedAt": timestamp(ending.at),
    }
    text = f"{job['kind']} {namespace}/{name} {_VERBS[ending.how]}"
    text += f" on {worker}" if worker and ending.how is not Choice.DELETED else ""
    text += f": {job['message']}" if ending.how is Choice.FAILED else ""
    # A job that ran out of time can be activated, and fail again.
    occasion = workload.id if workload.ended_at else f"{workload.id} {ending.at.timestamp()}"
    return Message(f"job.{ending.how}", occasion, name, text, {"job": job}, namespace, workload.job_kind)


def first_failure(workload: Workload, failure: Message, submission: str) -> Message:
    own_id, namespace = submission_of(workload.id), workload.key.namespace
    details = failure.details | {"submission": _submission(own_id, namespace, submission, workload.submitter)}
    text = f"Submission {namespace}/{submission} has its first failure. {failure.text}"
    return Message(FIRST_FAILURE, own_id, submission, text, details, namespace, workload.job_kind)


def outcome_of(ended: Ended) -> Choice:
    """A job of which nothing is known counts as failed, as it does for dependencies."""
    is_incomplete = sum(ended.counts.values()) < ended.jobs
    if ended.counts.get("failed") or ended.counts.get("refused") or (is_incomplete and not ended.was_cancelled):
        return Choice.FAILED
    # A job whose cancellation came too late has run all the same.
    return Choice.SUCCEEDED if ended.counts.get("succeeded", 0) >= ended.jobs else Choice.DELETED


def submission_ended(ended: Ended) -> Message:
    counts = {state: ended.counts.get(state, 0) for state in _STATES}
    counts["forgotten"] = max(0, ended.jobs - sum(counts.values()))
    figures = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    text = f"Submission {ended.namespace}/{ended.name} has ended: {figures}"
    submission = _submission(ended.id, ended.namespace, ended.name, ended.submitter)
    details = {"submission": submission | {"submittedAt": timestamp(ended.submitted_at), "jobs": ended.jobs, **counts}}
    event = f"submission.{outcome_of(ended)}"
    return Message(event, f"{ended.id} {figures}", ended.name, text, details, ended.namespace, ended.job_kind)


def waited_too_long(wait: Wait) -> Message:
    own_id, namespace, why = wait.key.id, wait.key.namespace, one_line(wait.message)
    if wait.is_submission:
        noun, subject = "submission", _submission(own_id, namespace, wait.name, wait.submitter)
        text = f"Submission {namespace}/{wait.name} has jobs that have been waiting"
    else:
        noun, subject = "job", _job(own_id, wait.job_kind, namespace, wait.name, wait.submitter)
        text = f"{subject['kind']} {namespace}/{wait.name} has been waiting"
    subject |= {
        "localQueue": one_line(wait.local_queue, _LONGEST_NAME),
        "clusterQueue": wait.cluster_queue,
        "reason": wait.reason,
        "message": why,
        "waitingSince": timestamp(wait.waiting_since),
    }
    text += f" since {readable_time(wait.waiting_since)}: {why}"
    occasion = f"{own_id} {wait.key.since.timestamp()}"
    return Message(f"{noun}.waiting", occasion, wait.name, text, {noun: subject}, namespace, wait.job_kind)


def budget_alert(count: BudgetCount) -> Message:
    queue, budget = count.queue, count.budget
    details = {
        "kind": kind_of_queue(queue),
        "namespace": queue.namespace or None,
        "queue": queue.name,
        "measure": budget.measure,
        "period": budget.period,
        "budget": float(budget.amount),
        "spent": float(count.spent),
        "action": count.action,
        "renewsAt": timestamp(count.renews_at),
        "runsOutAt": count.runs_out_at and timestamp(count.runs_out_at),
    }
    occasion = f"{queue.name} {budget.measure} {budget.amount} {budget.period} {details['renewsAt']}"
    text = f"In {queue.namespace}: {count.message}" if queue.namespace else count.message
    return Message(f"budget.{count.state}", occasion, queue.name, text, {"budget": details}, queue.namespace)


def worker_down(outage: Outage, reason: str) -> Message:
    return _of_worker("down", outage, reason, f"has been unreachable since {readable_time(outage.since)}: {reason}")


def worker_up(outage: Outage, reason: str) -> Message:
    return _of_worker("up", outage, reason, f"is back. It had been unreachable since {readable_time(outage.since)}")


def _of_worker(state: str, outage: Outage, reason: str, news: str) -> Message:
    name = outage.worker
    details = {"worker": {"name": name, "reason": reason, "downSince": timestamp(outage.since)}}
    return Message(f"worker.{state}", f"{name} {outage.since.timestamp()}", name, f"Worker {name} {news}", details)


def test(receiver: str, version: str) -> Message:
    return Message("test", version, receiver, f"This is a test of the receiver {receiver}", {})


def _job(workload_id: str, kind: str | None, namespace: str, name: str, submitter: str | None) -> Json:
    return _submission(workload_id, namespace, name, submitter) | {"kind": kind or "Workload"}


def _submission(own_id: str, namespace: str, name: str, submitter: str | None) -> Json:
    return {"id": own_id, "namespace": namespace, "name": name, "submitter": one_line(submitter, _LONGEST_NAME) or None}
