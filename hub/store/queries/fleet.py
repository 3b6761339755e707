"""Queues, workers and offers, as they are now."""

from collections.abc import Sequence

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import attach, rows

_MOST_CHANGES = 20


async def has_leader(transaction: Transaction) -> bool:
    return bool(await rows(transaction, "SELECT name FROM hub.lease WHERE expires_at > now()"))


async def queues(transaction: Transaction, names: Sequence[str] | None = None) -> list[Json]:
    """Those with these names, or all."""
    among = "IS NOT NULL" if names is None else "= ANY(CAST(:names AS text[]))"
    found = await rows(transaction, f"SELECT * FROM report.cluster_queues WHERE name {among} ORDER BY 1", names=names)
    usage = f"""
        SELECT cluster_queue, flavor, resource, used, nominal_quota, borrowed
        FROM report.queue_usage WHERE cluster_queue {among} ORDER BY resource, flavor"""
    attach(found, "usage", await rows(transaction, usage, names=names), "clusterQueue")
    return found


async def namespace_usage(transaction: Transaction, namespace: str) -> dict[tuple[str, str, str], float]:
    """By ClusterQueue, flavor and resource."""
    statement = "SELECT * FROM report.namespace_usage WHERE namespace = :namespace"
    found = await rows(transaction, statement, namespace=namespace)
    return {(row["clusterQueue"], row["flavor"], row["resource"]): row["used"] for row in found}


async def workers(transaction: Transaction) -> list[Json]:
    statement = """
        SELECT w.*, o.since AS unreachable_since, o.fate
        FROM report.worker_clusters w LEFT JOIN report.outages o ON o.cluster = w.name ORDER BY name"""
    found = await rows(transaction, statement)
    attach(found, "resources", await rows(transaction, "SELECT * FROM report.worker_capacity"), "cluster")
    return found


async def connection_history(transaction: Transaction) -> list[Json]:
    """The latest of each worker. Of a run of failures with one cause, only the first."""
    statement = f"""
        SELECT cluster, at, h.active, h.reason, h.message FROM report.worker_clusters w, LATERAL (
            SELECT * FROM report.connection_history WHERE cluster = w.name AND failed_attempts <= 1
            ORDER BY id DESC LIMIT {_MOST_CHANGES}
        ) h ORDER BY id DESC"""
    return await rows(transaction, statement)


async def offers(transaction: Transaction) -> list[Json]:
    statement = """
        SELECT namespace, name, cluster AS worker, state, expires_at, coalesce(jsonb_agg(
            jsonb_build_object('resource', resource, 'offered', offered, 'used', used, 'price', price) ORDER BY resource
        ) FILTER (WHERE resource IS NOT NULL), '[]') AS resources
        FROM report.offers GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2"""
    return await rows(transaction, statement)
