"""Running a submission's jobs again: what they were, and the moment at which their reruns take their places.

A job can run again once its workload has ended or the hub has deactivated it, or if it was cancelled in the backlog.
"""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from hub.store.backlog.receiving import Submission
from hub.store.db.database import Transaction
from hub.store.schema import job_ids
from hub.store.schema.deactivation import RUN_ENDED_AT


def _cancelled_row(job_id: str) -> str:
    return f"""
        SELECT l.namespace, l.job_kind, l.priority_class, b.*
        FROM hub.lots l, LATERAL (
            SELECT ctid AS place, lot_id, manifest FROM hub.backlog
            WHERE lot_id = l.id AND number = {job_ids.number_of(job_id)} OFFSET 0
        ) b WHERE l.submission_id = {job_ids.submission_of(job_id)} AND l.state = 'cancelled'"""


_ENDED = f"""
    FROM unnest(CAST(:ids AS uuid[])) AS wanted(id) CROSS JOIN LATERAL (
        SELECT namespace, job_kind, NULL AS priority_class, manifest
        FROM hub.workloads w JOIN hub.manifests m ON m.workload_id = w.id
        WHERE w.id = wanted.id AND m.workload_id = wanted.id AND {RUN_ENDED_AT} IS NOT NULL
        UNION ALL
        SELECT namespace, job_kind, priority_class, manifest FROM ({_cancelled_row("wanted.id")}) cancelled
        LIMIT 1
    ) job"""
_SIZE = sa.text(f"SELECT coalesce(sum(octet_length(manifest)), 0) {_ENDED} WHERE job.namespace = :namespace")
_KEPT = sa.text(f"""
    SELECT wanted.id::text, job_kind, manifest, priority_class,
           (SELECT parameters::text FROM hub.parameters WHERE id = wanted.id),
           s.name, coalesce(s.rerun_of, s.id)::text
    {_ENDED} LEFT JOIN hub.submissions s ON s.id = {job_ids.submission_of("wanted.id")}
    WHERE job.namespace = :namespace""")

_NEW = f"""
    SELECT b.replaces, {job_ids.job_id_of("l.submission_id", "b.number")} AS id
    FROM hub.lots l, LATERAL (SELECT number, replaces FROM hub.backlog WHERE lot_id = l.id OFFSET 0) b
    WHERE l.submission_id = :id"""
_REPLACE_WORKLOADS = sa.text(f"""
    INSERT INTO hub.reruns SELECT replaces, id FROM ({_NEW}) new
    WHERE EXISTS (SELECT FROM hub.workloads WHERE id = new.replaces OFFSET 0) ON CONFLICT DO NOTHING""")
# A cancelled group counts against its submission even when it is empty, since sweeping empties it too.
_REPLACE_CANCELLED = sa.text(f"""
    WITH gone AS (
        DELETE FROM hub.backlog WHERE ctid = ANY(ARRAY(
            SELECT old.place FROM ({_NEW}) new, LATERAL ({_cancelled_row("new.replaces")} OFFSET 0) old
        )) RETURNING lot_id
    )
    UPDATE hub.lots l SET jobs = jobs - fewer, state = CASE WHEN jobs = fewer THEN 'waiting' ELSE state END
    FROM (SELECT lot_id, count(*) AS fewer FROM gone GROUP BY lot_id) counted WHERE l.id = lot_id RETURNING fewer""")


class KeptJob(NamedTuple):
    job_kind: str
    manifest: str
    priority_class: str | None
    """The one that it had in the backlog, which its manifest need not show."""
    parameters: str | None
    submission: str | None
    first_submission_id: str | None


async def size_of(transaction: Transaction, namespace: str, ids: Collection[str]) -> int:
    """The bytes that `kept` would read."""
    return int(await transaction.scalar(_SIZE, {"namespace": namespace, "ids": list(ids)}))


async def kept(transaction: Transaction, namespace: str, ids: Collection[str]) -> dict[str, KeptJob]:
    """Those of the jobs that can run again."""
    found = await transaction.execute(_KEPT, {"namespace": namespace, "ids": list(ids)})
    return {job_id: KeptJob(*rest) for job_id, *rest in found}


async def replace_earlier_runs(transaction: Transaction, rerun: Submission) -> bool:
    """As it is sealed. False if another rerun was first to replace one, and the transaction must be taken back."""
    replaced = (await transaction.execute(_REPLACE_WORKLOADS, {"id": rerun.id})).rowcount
    if replaced < rerun.received:
        replaced += sum(await transaction.scalars(_REPLACE_CANCELLED, {"id": rerun.id}))
    return replaced == rerun.received
