"""What only the reports want to know of a change. It is written in the same statement as the records."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from hub.api import keys
from hub.api.model import Json
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.scheduling.reporting.time_in_line import entry_of
from hub.store.db.batches import Rows, Write
from hub.store.schema.job_ids import submission_of
from hub.store.schema.report_tables import line_entries, preemptions

_PREEMPTIONS = Write.inserting(preemptions, without=["id"])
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
    }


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
