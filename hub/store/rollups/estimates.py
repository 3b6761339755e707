"""The estimated starts, and the run times of finished jobs on which some of them rest."""

from collections.abc import Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from hub.lifecycle.model.workload import Workload
from hub.scheduling.estimates.estimate import Estimate
from hub.scheduling.estimates.run_times import Likeness, Submitter
from hub.store.db.batches import Write, write_all
from hub.store.db.columns import AnyText
from hub.store.db.database import Transaction
from hub.store.schema.report_tables import start_estimates, truncated_queues

LATEST_JOBS = 200

_FINISHED = sa.text(f"""
    SELECT local_queue, jsonb_path_query_array(pod_sets, '$[*].count') AS counts,
           jsonb_path_query_array(pod_sets, '$[*].requests') AS requests,
           extract(epoch FROM a.ended_at - a.assigned_at)::float8 AS seconds
    FROM (
        SELECT id, local_queue, pod_sets FROM hub.workloads
        WHERE namespace = :namespace AND left(coalesce(submitter, ''), 200) = left(:name, 200)
        AND state IN ('succeeded', 'failed') ORDER BY ended_at DESC LIMIT {LATEST_JOBS}
    ) w JOIN hub.attempts a ON a.workload_id = w.id AND a.outcome IN ('succeeded', 'failed')""").bindparams(
    sa.bindparam("name", type_=AnyText)
)
_DROP_OTHERS = sa.text("""
    WITH queues AS (DELETE FROM hub.truncated_queues WHERE cluster_queue != ALL(CAST(:queues AS text[])))
    DELETE FROM hub.start_estimates WHERE workload_id != ALL(CAST(:ids AS uuid[]))""")
_ESTIMATES, _QUEUES = Write.upserting(start_estimates), Write.upserting(truncated_queues)


async def finished_jobs(transaction: Transaction, submitter: Submitter) -> list[tuple[Likeness, float]]:
    """Their latest, each with the seconds that its last attempt took."""
    found = []
    for row in await transaction.execute(_FINISHED, submitter._asdict()):
        size = tuple(zip(row.counts, (tuple(map(tuple, requests)) for requests in row.requests), strict=True))
        found.append((Likeness(submitter, row.local_queue, size), row.seconds))
    return found


async def save(
    transaction: Transaction,
    changed: Iterable[tuple[Workload, Estimate]],
    standing: Collection[str],
    truncated: Collection[str],
    now: datetime,
) -> None:
    """`standing` has the ids of all workloads that are to have an estimate, changed or not."""
    await transaction.execute(_DROP_OTHERS, {"ids": list(standing), "queues": list(truncated)})
    estimates = [
        {
            "workload_id": workload.id,
            "cluster_queue": workload.cluster_queue,
            "attempts": workload.attempt.number if workload.attempt else 0,
            "start": estimate.start,
            "basis": estimate.basis.value,
            "message": estimate.message,
            "estimated_at": now,
        }
        for workload, estimate in changed
    ]
    queues = [{"cluster_queue": name, "estimated_at": now} for name in truncated]
    await write_all(transaction, {_ESTIMATES: estimates, _QUEUES: queues})
