"""What only the reports want to know of a change. It is written in the same statement as the records."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from hub.api import keys
from hub.api.model import Json
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import Outcome
from hub.lifecycle.model.usage import requests_of, size_since
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.scheduling.reporting.time_in_line import entry_of
from hub.store.db.batches import Rows, Write
from hub.store.schema.cost_tables import earlier_sizes, readiness
from hub.store.schema.job_ids import submission_of
from hub.store.schema.report_tables import line_entries, preemptions

_PREEMPTIONS = Write.inserting(preemptions, without=["id"])
_EARLIER_SIZES = Write(earlier_sizes.name, f"{Write.inserting(earlier_sizes).sql} ON CONFLICT DO NOTHING")
_READINESS = Write(readiness.name, f"{Write.inserting(readiness).sql} ON CONFLICT DO NOTHING")
_LINE_ENTRIES = Write.upserting(line_entries)
# While such a job was in the backlog, it waited for its submission's cap and not for its queue.
_ENTRIES_OF_CAPPED = Write(
    "arrivals",
    f"""
    INSERT INTO hub.line_entries SELECT workload_id, at
    FROM jsonb_populate_recordset(CAST(NULL AS hub.line_entries), :arrivals) WHERE (
        SELECT (SELECT max_running FROM hub.submissions WHERE id = coalesce(s.rerun_of, s.id)) FROM hub.submissions s
        WHERE id = {submission_of("workload_id")}
    ) IS NOT NULL ON CONFLICT DO NOTHING""",
)


def rows(changes: Sequence[WorkloadChange]) -> dict[Write, Rows]:
    entries = {change.new.id: at for change in changes if (at := entry_of(change))}
    submitted = {new.id: at for old, new, at in changes if old is None and keys.SUBMISSION in new.labels}
    return {
        _PREEMPTIONS: [_preemption_row(change.new, change.at) for change in changes if change.is_preemption],
        _LINE_ENTRIES: [{"workload_id": each, "at": at} for each, at in entries.items()],
        _ENTRIES_OF_CAPPED: [{"workload_id": each, "at": at} for each, at in submitted.items() if each not in entries],
        _EARLIER_SIZES: [row for change in changes if (row := _earlier_size_row(change))],
        _READINESS: [row for change in changes if (row := _readiness_row(change))],
    }


def _earlier_size_row(change: WorkloadChange) -> Json | None:
    old, new, _ = change
    if not (old and old.reservation is not new.reservation and (attempt := old.live_attempt)):
        return None
    since, until = size_since(old), size_since(new)
    if not (since and until and since < until and attempt.id in new.open_ids):
        return None
    return {"attempt_id": attempt.id, "since": since, "until": until, "requests": requests_of(old)}


def _readiness_row(change: WorkloadChange) -> Json | None:
    """When the pods of an attempt are first ready, or it ends before that. What the hub cannot know gets no row."""
    old, new, _ = change
    attempt = old.live_attempt if old and not old.timing.readiness_changed_at else None
    if not (old and attempt and attempt.started_at and new.attempt and new.attempt.id == attempt.id):
        return None
    if new.live_attempt:
        # If their worker could not be reached meanwhile, they may have been ready for long.
        is_news = new.timing.pods_ready and not old.timing.unseen_seconds
        return {"attempt_id": attempt.id, "ready_at": new.timing.readiness_changed_at} if is_news else None
    return None if _may_have_run_unseen(old, new) else {"attempt_id": attempt.id, "ready_at": None}


def _may_have_run_unseen(old: Workload, ended: Workload) -> bool:
    """A short job can have its result before it is seen ready. A restored database lacks the rest of the attempt."""
    outcome = ended.attempt and ended.attempt.outcome
    failed_without_warning = outcome is Outcome.FAILED and old.cause.reason is Reason.STARTED
    return outcome is Outcome.SUCCEEDED or failed_without_warning or ended.cause.reason is Reason.SUPERSEDED


def _preemption_row(victim: Workload, at: datetime) -> Json:
    assert victim.eviction
    attempt, preemptor = victim.live_attempt, victim.eviction.preemptor
    return asdict(victim.eviction.cause) | {
        "workload_id": victim.id,
        "at": at,
        "cluster_queue": victim.reservation.cluster_queue if victim.reservation else victim.cluster_queue,
        "by_cluster_queue": victim.eviction.by,
        "by_namespace": preemptor and preemptor.namespace,
        "by_name": preemptor and preemptor.name,
        "worker": attempt.worker if attempt else None,
        "ran_seconds": (at - attempt.started_at).total_seconds() if attempt and attempt.started_at else 0,
    }
