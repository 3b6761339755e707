"""The jobs that someone should look at."""

from collections.abc import Sequence

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, rows
from hub.store.schema.job_ids import job_id_of

_OPEN = "NOT closed AND ended_at IS NULL"


async def with_reason(transaction: Transaction, scope: Scope, reasons: Sequence[str], limit: int) -> list[Json]:
    """Those that have not ended, in the order of the reasons and then the oldest first."""
    statement = f"""
        SELECT id::text, namespace, coalesce(job_name, name) AS name, job_kind, reason, message FROM hub.workloads
        WHERE {_OPEN} AND {scope.condition} AND reason = ANY(CAST(:reasons AS text[]))
        ORDER BY array_position(CAST(:reasons AS text[]), reason), submitted_at, arrival LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, reasons=list(reasons), limit=limit)


async def to_mend(transaction: Transaction, scope: Scope, reasons: Sequence[str], limit: int) -> list[Json]:
    """What their owners must mend: jobs with one of the reasons, with a warning, or that can never fit.

    The warnings have those that exceed their quota, and the estimates those that no worker could hold.
    Jobs of a namespace with the same message are one row, which names the oldest. The namespaces take turns, so that
    one team's mistakes do not hide another's. `of` is the number of rows that there would be without the `limit`.
    """
    job = "id::text, namespace, job_kind, coalesce(job_name, name) AS name, submitted_at, arrival, 1 AS jobs"
    statement = f"""
        WITH found AS (
            SELECT {job}, message FROM hub.workloads WHERE {_OPEN} AND reason = ANY(CAST(:reasons AS text[]))
            UNION ALL
            SELECT {job}, warning FROM hub.job_warnings JOIN hub.workloads ON id = workload_id,
                   jsonb_array_elements_text(of_keys || jsonb_build_array(never_fits)) warning
            WHERE {_OPEN} AND warning IS NOT NULL
            UNION ALL
            SELECT {job}, e.message FROM hub.start_estimates e JOIN hub.workloads w ON w.id = e.workload_id
            WHERE NOT closed AND state = 'pending' AND basis = 'NeverFits' AND e.cluster_queue = w.cluster_queue
            AND NOT EXISTS (SELECT FROM hub.job_warnings WHERE workload_id = w.id AND never_fits IS NOT NULL)
            UNION ALL
            SELECT {job_id_of("submission_id", "number")}::text, namespace, job_kind, name,
                   submitted_at, NULL, jobs, message
            FROM hub.submitted_lots l,
                 LATERAL (SELECT name, number FROM hub.backlog WHERE lot_id = l.id ORDER BY number LIMIT 1) first
            WHERE jobs > 0 AND reason = ANY(CAST(:reasons AS text[]))
        ), alike AS (
            SELECT DISTINCT ON (namespace, message) id, namespace, job_kind, name, message, submitted_at,
                   sum(jobs) OVER (PARTITION BY namespace, message) AS count
            FROM found WHERE {scope.condition} ORDER BY namespace, message, submitted_at, arrival
        )
        SELECT id, namespace, job_kind, name, message, count, count(*) OVER () AS of FROM alike
        ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY submitted_at, name), namespace LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, reasons=list(reasons), limit=limit)


async def facing_a_drain(transaction: Transaction, scope: Scope) -> list[Json]:
    """For each worker that will requeue jobs, how many it has whose time limit does not end them before."""
    statement = f"""
        SELECT drain_by, drain_message, count(*) AS count
        FROM (SELECT name AS worker, drain_by, drain_message FROM hub.worker_facts WHERE drain_by IS NOT NULL) f
        JOIN hub.attempts a ON a.worker = f.worker AND a.ended_at IS NULL
        JOIN report.workloads r ON r.id = a.workload_id
        WHERE {scope.condition} AND state IN ('admitted', 'running')
        AND coalesce(r.started_at + time_limit_seconds * interval '1s', 'infinity') > drain_by
        GROUP BY 1, 2 ORDER BY 1, 2"""
    return await rows(transaction, statement, **scope.parameters)
