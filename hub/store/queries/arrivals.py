"""The workloads that were submitted in a span of time, with what a simulation needs to run them again."""

from datetime import datetime
from typing import NamedTuple

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

_PAGE_BYTES = 4 * 2**20


class Place(NamedTuple):
    """In the order of submission."""

    submitted_at: datetime
    arrival: int
    id: str

    @classmethod
    def before(cls, time: datetime) -> "Place":
        return cls(time, -(2**63), "00000000-0000-0000-0000-000000000000")


async def page(transaction: Transaction, scope: Scope, after: Place, until: datetime, limit: int) -> list[Json]:
    """Fewer than `limit` if they are large, but never none while any are left.

    A runtime is how long the last admission lasted. It is null for a workload that had none, or has not ended.
    """
    order = "ORDER BY submitted_at, arrival, id"
    chosen = f"""
        {scope.condition} AND submitted_at <= :until AND (submitted_at, arrival) >= (:submitted_at, :arrival)
        AND (submitted_at, arrival, id) > (:submitted_at, :arrival, CAST(:id AS uuid))"""
    found = " UNION ALL ".join(
        f"(SELECT id, submitted_at, arrival FROM hub.workloads WHERE {part} AND {chosen} {order} LIMIT :limit)"
        for part in ("NOT closed", "closed")
    )
    statement = f"""
        SELECT id::text, arrival, submitted_at, namespace, coalesce(job_name, name) AS name, local_queue, cluster_queue,
               coalesce(lowered_from, priority) AS priority,
               pod_sets, wishes AS affinity, max_seconds, deadline_seconds, (
                   SELECT greatest(0, extract(epoch FROM coalesce(r.released_at, w.ended_at) - r.admitted_at))::float8
                   FROM hub.reservations r WHERE r.workload_id = w.id AND r.admitted_at IS NOT NULL
                   AND w.ended_at IS NOT NULL ORDER BY r.admitted_at DESC LIMIT 1
               ) AS runtime_seconds
        FROM (
            SELECT *, sum(octet_length(pod_sets::text) + octet_length(wishes::text)) OVER earlier AS bytes_before
            FROM hub.workloads WHERE id = ANY(ARRAY(SELECT id FROM ({found}) found {order} LIMIT :limit))
            WINDOW earlier AS ({order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) w WHERE coalesce(bytes_before, 0) < {_PAGE_BYTES} ORDER BY w.submitted_at, w.arrival, w.id"""
    return await rows(transaction, statement, **scope.parameters, **after._asdict(), until=until, limit=limit)
