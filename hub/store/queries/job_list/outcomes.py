"""How far a job or a submission is, for those who wait for it. It is asked often, so it reads little."""

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.job_list.filters import IN_BACKLOG
from hub.store.queries.rows import Scope, rows
from hub.store.schema.deactivation import IS_DEACTIVATED
from hub.store.schema.job_ids import submission_of

# The record's own reason does not say whether it was a user or the hub that deactivated it.
_REASON = f"CASE WHEN {IS_DEACTIVATED} THEN w.stop #>> '{{cause,reason}}' ELSE w.reason END"


async def of_workload(transaction: Transaction, workload_id: str) -> Json | None:
    """`settled` says that a failed job's exit code will not change any more.

    Containers are stored after the end is committed, and most of them before the record is closed. A worker that has
    stopped answering may give none.
    """
    statement = f"""
        SELECT w.state, {_REASON} AS reason, {IS_DEACTIVATED} AS deactivated, message, exit_code, exit_reason,
               w.state != 'failed' OR (closed AND exit_code IS NOT NULL)
               OR ended_at < now() - CASE WHEN closed THEN interval '10s' ELSE interval '45s' END AS settled
        FROM report.job_results JOIN hub.workloads w ON w.id = workload_id WHERE workload_id = :id"""
    return next(iter(await rows(transaction, statement, id=workload_id)), None)


async def of_submission(transaction: Transaction, scope: Scope, name: str, *, with_counts: bool) -> Json:
    """Its jobs that have not ended, by state and reason, from its groups and the open workloads alone.

    The counts read each of its workloads. They are of the same moment, so that a rerun cannot come in between.
    """
    counts = f"""
        SELECT json_build_object(
            'total', sum(total), 'succeeded', sum(succeeded), 'failed', sum(failed), 'refused', sum(refused),
            'cancelled', sum(cancelled + deleted), 'forgotten', sum(forgotten)
        ) FROM report.submissions WHERE {scope.condition} AND submission = :name"""
    statement = f"""
        WITH its_groups AS (SELECT * FROM hub.submitted_lots WHERE {scope.condition} AND submission = :name),
        unfinished AS (
            SELECT {IN_BACKLOG.state} AS state,
                   coalesce(reason, CASE l.state WHEN 'held' THEN 'HeldInBacklog' ELSE 'InBacklog' END) AS reason,
                   sum(jobs) AS jobs, max(message) AS message, true AS "inBacklog", false AS deactivated
            FROM its_groups l WHERE jobs > 0 AND l.state NOT IN ('cancelled', 'refused') GROUP BY 1, 2
            UNION ALL
            SELECT state, {_REASON}, count(*), max(message), false, bool_or({IS_DEACTIVATED}) FROM hub.workloads w
            WHERE NOT closed AND ended_at IS NULL AND {scope.condition}
              AND {submission_of("id")} IN (SELECT submission_id FROM its_groups)
              AND NOT EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id OFFSET 0)
            GROUP BY 1, 2
        )
        SELECT EXISTS (SELECT FROM its_groups) AS known, ({counts if with_counts else "NULL"}) AS counts,
               (SELECT coalesce(json_agg(unfinished ORDER BY jobs DESC, reason), '[]') FROM unfinished) AS unfinished"""
    return (await rows(transaction, statement, **scope.parameters, name=name))[0]
