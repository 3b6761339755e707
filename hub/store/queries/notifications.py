"""Notifications that do not arrive, and jobs that have chosen a receiver which will not get theirs."""

from datetime import datetime

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows


async def receivers(transaction: Transaction) -> list[Json]:
    return await rows(transaction, "SELECT name, namespaces, problem FROM hub.receivers ORDER BY name")


async def chosen_in_vain(transaction: Transaction, scope: Scope, limit: int) -> list[Json]:
    """For each namespace and receiver, the oldest job that has not ended, and how many there are."""
    statement = f"""
        WITH alike AS (
            SELECT DISTINCT ON (namespace, receiver) id::text, namespace, job_kind, job_name AS name, receiver,
                   count(*) OVER (PARTITION BY namespace, receiver) AS count
            FROM hub.workloads w, jsonb_array_elements_text(subscription -> 'receivers') receiver
            WHERE NOT closed AND subscription IS NOT NULL AND ended_at IS NULL AND {scope.condition} AND NOT EXISTS (
                SELECT FROM hub.receivers WHERE name = receiver AND (namespaces IS NULL OR namespaces ? w.namespace)
            ) ORDER BY namespace, receiver, submitted_at, arrival
        )
        SELECT * FROM alike
        ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY receiver), namespace LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, limit=limit)


async def undelivered(
    transaction: Transaction,
    scope: Scope | None,
    *,
    of_admins: bool,
    overdue: datetime,
    recent: datetime,
    limit: int,
) -> list[Json]:
    """Counts of those pending since before `overdue`, or whose receiver is missing, or that were given up recently.

    Those that jobs and LocalQueues chose are counted by namespace, and those `of_admins` together.
    """
    statement = f"""
        WITH alike AS (
            SELECT CASE WHEN NOT by_admin THEN o.namespace END AS namespace, o.receiver, o.state, n.error,
                   count(*) AS count, min(o.at) AS since
            FROM (
                SELECT * FROM hub.outbox WHERE CASE WHEN by_admin THEN :of_admins
                    ELSE {scope.condition if scope else "false"} END AND (
                    state = 'pending' AND (at < :overdue OR receiver NOT IN (SELECT name FROM hub.receivers))
                    OR state IN ('refused', 'expired') AND finished_at > :recent
                )
            ) o JOIN report.notifications n USING (id) WHERE n.error IS NOT NULL GROUP BY 1, 2, 3, 4
        )
        SELECT * FROM alike
        ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY since), namespace NULLS FIRST LIMIT :limit"""
    asked = {"of_admins": of_admins, "overdue": overdue, "recent": recent, "limit": limit}
    return await rows(transaction, statement, **(scope.parameters if scope else {}), **asked)
