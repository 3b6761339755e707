"""How many jobs have not ended, on the manager and in the backlog, and since when they are in line."""

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

# A capped group is pending, as in its queue's status, but it has no place in the line.
_OPEN = """(
    SELECT namespace, job_kind, local_queue, cluster_queue, state, reason, 1 AS jobs, submitted_at,
           CASE WHEN state IN ('pending', 'inadmissible', 'reserved') THEN coalesce(e.at, submitted_at) END AS since,
           state IN ('pending', 'inadmissible') AS is_pending
    FROM hub.workloads LEFT JOIN hub.line_entries e ON e.workload_id = id WHERE NOT closed AND ended_at IS NULL
    UNION ALL
    SELECT namespace, job_kind, local_queue, cluster_queue,
           CASE WHEN state = 'suspended' THEN state WHEN state = 'waiting' AND message = '' THEN 'pending'
                ELSE 'inadmissible' END,
           CASE WHEN state = 'suspended' THEN reason WHEN state != 'waiting' THEN initcap(state) || 'InBacklog'
                WHEN in_line OR message != '' THEN 'InBacklog' ELSE 'MaxRunning' END,
           jobs, submitted_at, CASE WHEN in_line THEN queued_at END, state = 'waiting'
    FROM hub.submitted_lots WHERE state != 'cancelled' AND jobs > 0
) jobs"""


async def open_counts(transaction: Transaction, scope: Scope) -> list[Json]:
    """By state and reason, the largest first."""
    statement = f"""
        SELECT state, reason, sum(jobs) AS count, coalesce(min(since), min(submitted_at)) AS oldest,
               min(since) AS waiting_since
        FROM {_OPEN} WHERE {scope.condition} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"""
    return await rows(transaction, statement, **scope.parameters)


async def counts_by(transaction: Transaction, scope: Scope, *columns: str) -> list[Json]:
    """As a queue's status counts them, for those that have a ClusterQueue. The longest wait comes first."""
    keys = ", ".join(columns)
    statement = f"""
        SELECT {keys}, coalesce(sum(jobs) FILTER (WHERE is_pending), 0) AS pending,
               count(*) FILTER (WHERE state IN ('reserved', 'admitted', 'running', 'stopping')) AS admitted,
               min(since) AS waiting_since
        FROM {_OPEN} WHERE {scope.condition} AND cluster_queue IS NOT NULL
        GROUP BY {keys} ORDER BY waiting_since, {keys}"""
    return await rows(transaction, statement, **scope.parameters)
