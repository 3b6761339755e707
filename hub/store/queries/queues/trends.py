"""The queues over time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import rows
from hub.store.rollups import samples, waits

_POINTS = 120
# Percentiles cannot be added up, and single waits are kept only for so long.
_LONGEST_SUMMARY = timedelta(days=2)


async def trends(
    transaction: Transaction, queues: Sequence[str] | None, resource: str, span: timedelta, now: datetime
) -> Json:
    """Of those queues, or of all. Times are seconds since 1970, and about a hundred points cover what there is."""
    first = f"SELECT min(at) AS at FROM report.queue_history WHERE step_seconds = {samples.COARSE}"
    span = min(span, now + timedelta(minutes=1) - ((await rows(transaction, first))[0]["at"] or now - span))
    wanted = span.total_seconds() / _POINTS
    step = next((step for step in reversed(samples.STEPS) if step <= 3 * wanted), samples.FINE)
    wait_step = next((step for step in waits.STEPS if span.total_seconds() <= 400 * step), waits.DAY)
    width = max(1, round(wanted / step)) * step
    chosen = f"at >= :since AND step_seconds = ANY(:steps) {_among(queues)}"
    time = "floor(date_part('epoch', at) / :width) * :width"
    steps = [each for each in samples.STEPS if each >= step]
    asked = {"since": now - span, "steps": steps, "queues": queues, "width": width, "resource": resource}
    counts = f"""
        SELECT cluster_queue, {time} AS time, avg(pending)::float8 AS pending
        FROM report.queue_history WHERE {chosen} GROUP BY 1, 2 ORDER BY 2"""
    usage = f"""
        SELECT cluster_queue, {time} AS time, avg(used) AS used, avg(quota) AS quota, avg(borrowed) AS borrowed FROM (
            SELECT cluster_queue, at, sum(used) AS used, sum(nominal_quota) AS quota,
                   sum(greatest(0, used - nominal_quota)) AS borrowed
            FROM report.queue_usage_history WHERE {chosen} AND resource = :resource GROUP BY 1, 2
        ) samples GROUP BY 1, 2 ORDER BY 2"""
    waited = f"""
        SELECT cluster_queue, date_part('epoch', at) AS time, started, p50_seconds AS p50, p90_seconds AS p90,
               max_seconds AS longest
        FROM report.waits WHERE {chosen} ORDER BY at"""
    for_waits = asked | {"steps": [wait_step], "since": waits.start_of(wait_step, now - span)}
    return {
        "until": now.timestamp(),
        "stepSeconds": width,
        "waitStepSeconds": wait_step,
        "counts": await rows(transaction, counts, **asked),
        "usage": await rows(transaction, usage, **asked),
        "waits": await rows(transaction, waited, **for_waits),
    }


async def wait_summary(transaction: Transaction, queues: Sequence[str] | None, span: timedelta, now: datetime) -> Json:
    """For each queue, the time in line of the jobs that first started lately."""
    span = min(span, _LONGEST_SUMMARY)
    statement = f"""
        SELECT cluster_queue, started, p[1] AS p50, p[2] AS p90, p[3] AS longest FROM (
            SELECT cluster_queue, count(*) AS started,
                   percentile_cont(ARRAY[0.5, 0.9, 1]) WITHIN GROUP (ORDER BY seconds) AS p
            FROM hub.first_starts WHERE at >= :since {_among(queues)} GROUP BY 1
        ) summary ORDER BY 1"""
    found = await rows(transaction, statement, since=now - span, queues=queues)
    return {"waitSummarySeconds": span.total_seconds(), "waitSummary": found}


def _among(queues: Sequence[str] | None) -> str:
    return "" if queues is None else "AND cluster_queue = ANY(CAST(:queues AS text[]))"
