"""Budgets as they stand, the jobs that they hold back, and what has a price."""

from hub.api.model import Json
from hub.lifecycle.model.causes import Reason
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

IS_HELD = f"""NOT closed AND ended_at IS NULL AND state = 'inadmissible'
    AND reason IN ('{Reason.BUDGET_SPENT}', '{Reason.INVALID_BUDGET}')"""


async def standing(transaction: Transaction, namespace: str | None) -> list[Json]:
    """Those of all ClusterQueues, and then of the LocalQueues in the namespace, or with None in any."""
    statement = f"""
        SELECT kind, namespace, queue, measure, period, budget::float8, spent::float8, per_hour::float8, state, action,
               period_start, renews_at, runs_out_at, message
        FROM report.budgets WHERE namespace IS NULL OR {Scope(namespace).condition}
        ORDER BY namespace NULLS FIRST, queue, measure, array_position(ARRAY['day', 'week', 'month'], period)"""
    return await rows(transaction, statement, namespace=namespace)


async def held_back(transaction: Transaction, scope: Scope) -> list[Json]:
    """How many jobs of each namespace are told the same by a budget.

    The first jobs of a submission are held on the manager, and those in the backlog are then told what these are.
    """
    statement = f"""
        SELECT namespace, message, on_manager, coalesce(in_backlog, 0) AS in_backlog FROM (
            SELECT namespace, message, count(*) AS on_manager FROM hub.workloads
            WHERE {IS_HELD} AND {scope.condition} GROUP BY 1, 2
        ) created LEFT JOIN (
            SELECT namespace, message, sum(jobs) AS in_backlog FROM hub.submitted_lots
            WHERE state = 'waiting' AND {scope.condition} GROUP BY 1, 2
        ) uncreated USING (namespace, message) ORDER BY 1, 2"""
    return await rows(transaction, statement, **scope.parameters)


async def priced(transaction: Transaction) -> set[tuple[str | None, str | None, str]]:
    """The flavor or the worker, and the resource, of each price that holds now."""
    found = await rows(transaction, "SELECT flavor, cluster, resource FROM report.prices WHERE until IS NULL")
    return {(row["flavor"], row["cluster"], row["resource"]) for row in found}
