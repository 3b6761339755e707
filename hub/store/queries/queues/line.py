"""The head of a ClusterQueue's line, in the order of `report.pending_workloads`, with the jobs of the backlog."""

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows
from hub.store.schema.job_ids import job_id_of

_ORDER = "yields, score, priority DESC, queued_at, arrival"
# A group in the backlog is one entry, however many jobs it has. The groups of a submission that tie are `ahead` by
# the same number, and their jobs take turns by their numbers.
_ENTRIES = f"""
    SELECT *, sum(jobs) OVER (ORDER BY {_ORDER}) - sum(jobs) OVER (PARTITION BY {_ORDER.replace(" DESC", "")}) AS ahead
    FROM (
        SELECT e.*, coalesce(u.score, 0) AS score FROM (
            SELECT id, NULL AS lot, namespace, job_kind, local_queue, priority, queued_at, arrival, 1 AS jobs,
                   reason != 'Preempting' AS yields
            FROM hub.workloads WHERE NOT closed AND cluster_queue = :queue AND state IN ('pending', 'inadmissible')
            UNION ALL
            SELECT NULL, id, namespace, job_kind, local_queue, priority, queued_at, NULL, jobs, true
            FROM hub.submitted_lots WHERE cluster_queue = :queue AND in_line AND jobs > 0
        ) e LEFT JOIN hub.local_queue_usage u ON (u.namespace, u.name) = (e.namespace, e.local_queue)
    ) scored"""


async def head(transaction: Transaction, scope: Scope, queue: str, limit: int) -> Json:
    """Only jobs in the scope are listed, but all count in their positions and in the total."""
    asked = scope.parameters | {"queue": queue, "limit": limit}
    sizes = f"""
        SELECT coalesce(sum(jobs), 0) AS total, coalesce(sum(jobs) FILTER (WHERE {scope.condition}), 0) AS visible
        FROM ({_ENTRIES}) entries"""
    items = f"""
        WITH front AS (SELECT * FROM ({_ENTRIES}) entries WHERE {scope.condition} ORDER BY ahead, lot LIMIT :limit)
        SELECT ahead + row_number() OVER (PARTITION BY ahead ORDER BY number) AS position, job.id, namespace, job.name,
               job_kind, job_name, local_queue, priority, submitter, state, reason, message, waiting_since,
               lot IS NOT NULL AS in_backlog
        FROM front, LATERAL (
            SELECT w.id::text, w.name, w.job_name, submitter, state, reason, message, waiting_since, 0 AS number
            FROM hub.workloads w JOIN report.time_in_line USING (id) WHERE w.id = front.id
            UNION ALL
            SELECT {job_id_of("submission_id", "number")}::text, NULL, b.name, submitter,
                   CASE message WHEN '' THEN 'pending' ELSE 'inadmissible' END, 'InBacklog',
                   CASE message WHEN '' THEN 'It is in the backlog' ELSE message END, l.queued_at, number
            FROM hub.submitted_lots l,
                 LATERAL (SELECT name, number FROM hub.backlog WHERE lot_id = l.id ORDER BY number LIMIT :limit) b
            WHERE l.id = front.lot
        ) job ORDER BY position LIMIT :limit"""
    (found,) = await rows(transaction, sizes, **asked)
    return found | {"items": await rows(transaction, items, **asked)}


async def position_in_backlog(transaction: Transaction, job: Json) -> Json | None:
    """None if its group has no place in the line."""
    statement = f"""
        WITH entries AS ({_ENTRIES}), own AS (SELECT ahead FROM entries WHERE lot = :lot)
        SELECT ahead + 1 + (
            SELECT count(*) FROM hub.backlog WHERE number < :number
            AND lot_id = ANY(ARRAY(SELECT lot FROM entries WHERE ahead = own.ahead))
        ) AS position, (SELECT sum(jobs) FROM entries) AS of FROM own"""
    found = await rows(transaction, statement, queue=job["clusterQueue"], lot=job["lot"], number=job["number"])
    return found[0] if found else None
