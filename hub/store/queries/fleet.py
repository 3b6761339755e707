"""Queues, workers and offers, now and over time."""

from datetime import datetime, timedelta

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import attach, rows
from hub.store.rollups import samples, waits

_POINTS = 120
_MOST_CHANGES = 20


async def has_leader(transaction: Transaction) -> bool:
    return bool(await rows(transaction, "SELECT name FROM hub.lease WHERE expires_at > now()"))


async def queues(transaction: Transaction) -> list[Json]:
    found = await rows(transaction, "SELECT * FROM report.cluster_queues ORDER BY name")
    usage = """
        SELECT cluster_queue, flavor, resource, used, nominal_quota, borrowed
        FROM report.queue_usage ORDER BY resource, flavor"""
    attach(found, "usage", await rows(transaction, usage), "clusterQueue")
    return found


async def trends(transaction: Transaction, queue: str | None, resource: str, span: timedelta, now: datetime) -> Json:
    """Of one queue, or of each. Times are seconds since 1970, and about a hundred points cover what there is."""
    first = f"SELECT min(at) AS at FROM report.queue_history WHERE step_seconds = {samples.COARSE}"
    span = min(span, now + timedelta(minutes=1) - ((await rows(transaction, first))[0]["at"] or now - span))
    wanted = span.total_seconds() / _POINTS
    step = next((step for step in reversed(samples.STEPS) if step <= 3 * wanted), samples.FINE)
    wait_step = next((step for step in waits.STEPS if span.total_seconds() <= 400 * step), waits.DAY)
    width = max(1, round(wanted / step)) * step
    chosen = "at >= :since AND step_seconds = ANY(:steps)" + " AND cluster_queue = :queue" * bool(queue)
    time = "floor(date_part('epoch', at) / :width) * :width"
    steps = [each for each in samples.STEPS if each >= step]
    asked = {"since": now - span, "steps": steps, "queue": queue, "width": width, "resource": resource}
    counts = f"""
        SELECT cluster_queue, {time} AS time, avg(pending)::float8 AS pending
        FROM report.queue_history WHERE {chosen} GROUP BY 1, 2 ORDER BY 2"""
    usage = f"""
        SELECT cluster_queue, {time} AS time, avg(used) AS used, avg(quota) AS quota FROM (
            SELECT cluster_queue, at, sum(used) AS used, sum(nominal_quota) AS quota
            FROM report.queue_usage_history WHERE {chosen} AND resource = :resource GROUP BY 1, 2
        ) samples GROUP BY 1, 2 ORDER BY 2"""
    waited = f"""
        SELECT date_part('epoch', at) AS time, started, p50_seconds AS p50, p90_seconds AS p90, max_seconds AS longest
        FROM report.waits WHERE {chosen} ORDER BY at"""
    for_waits = asked | {"steps": [wait_step], "since": waits.start_of(wait_step, now - span)}
    return {
        "until": now.timestamp(),
        "stepSeconds": width,
        "waitStepSeconds": wait_step,
        "counts": await rows(transaction, counts, **asked),
        "usage": await rows(transaction, usage, **asked),
        "waits": await rows(transaction, waited, **for_waits) if queue else [],
    }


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
