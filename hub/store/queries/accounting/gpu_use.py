"""Idle jobs, what one job has made of its GPUs, and the workers that cannot be sampled."""

from datetime import UTC, date, datetime, time

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows

_JOB = """
    namespace, job_kind, job_name, workload_id AS id, submitter, local_queue, cluster_queue, cluster AS worker,
    number, gpus, idle_gpu_hours, idle_cost::text, sampled_at"""


async def idle_jobs(transaction: Transaction, scope: Scope, limit: int) -> tuple[list[Json], int]:
    """Those with the most GPUs, and how many there are in all."""
    statement = f"""
        SELECT {_JOB}, utilization, memory_gib, idle_since, count(*) OVER () AS total FROM report.idle_jobs
        WHERE {scope.condition} ORDER BY gpus DESC, idle_since, attempt_id LIMIT :limit"""
    found = await rows(transaction, statement, **scope.parameters, limit=limit)
    return found, max([row.pop("total") for row in found], default=0)


async def least_used(transaction: Transaction, scope: Scope, days: tuple[date, date], limit: int) -> list[Json]:
    """Of the attempts that were sampled in those days, those with the most idle GPU-hours in all."""
    statement = f"""
        SELECT {_JOB}, outcome, gpu_hours, mean_utilization, peak_memory_gib, sampled_from FROM report.gpu_use
        WHERE attempt_id = ANY(ARRAY(
            SELECT attempt_id FROM hub.gpu_use
            WHERE {scope.condition} AND sampled_at >= :start AND sampled_from <= :end AND idle_gpu_hours > 0
            ORDER BY idle_gpu_hours DESC LIMIT :limit
        )) ORDER BY idle_gpu_hours DESC, attempt_id"""
    start, end = datetime.combine(days[0], time.min, UTC), datetime.combine(days[1], time.max, UTC)
    return await rows(transaction, statement, **scope.parameters, start=start, end=end, limit=limit)


async def of_workload(transaction: Transaction, workload: Json) -> Json | None:
    """Over all of its attempts. None if it has no samples."""
    statement = """
        SELECT sum(gpu_hours) AS gpu_hours, sum(mean_utilization * gpu_hours) / sum(gpu_hours) AS mean_utilization,
               max(peak_memory_gib) AS peak_memory_gib, sum(idle_gpu_hours) AS idle_gpu_hours,
               trim_scale(sum(idle_cost))::text AS idle_cost,
               (SELECT min(idle_since) FROM report.idle_jobs WHERE workload_id = :id) AS idle_since
        FROM report.gpu_use WHERE workload_id = :id HAVING count(*) > 0"""
    return next(iter(await rows(transaction, statement, id=workload["id"])), None)


async def failing_workers(transaction: Transaction) -> list[Json]:
    statement = "SELECT cluster AS worker, reason, message FROM report.gpu_sampling WHERE NOT working ORDER BY 1"
    return await rows(transaction, statement)
