"""The submissions and jobs in the backlog."""

from collections.abc import Sequence

from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope, only_if, rows
from hub.store.schema.job_ids import job_id_of, submission_of

JOB_COLUMNS = """
    l.namespace, l.job_kind, b.name AS job_name, l.submission, b.number, l.local_queue, l.cluster_queue, l.priority,
    l.submitter, l.submitted_at, l.state, l.reason, l.max_running,
    CASE WHEN l.state = 'refused' THEN b.refusal ELSE l.message END AS message"""
"""Of a job in the backlog, from hub.submitted_lots as l and hub.backlog as b."""
_ID = job_id_of("l.submission_id", "b.number")
_BY_TURN = "l.state = 'suspended', priority DESC, queued_at, number"


async def submissions(transaction: Transaction, scope: Scope, name: str, limit: int) -> list[Json]:
    """The newest first."""
    statement = f"""
        SELECT * FROM report.submissions WHERE {scope.condition} {only_if(name, "AND submission = :name")}
        ORDER BY submitted_at DESC, namespace, job_kind LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, name=name, limit=limit)


async def jobs(
    transaction: Transaction, scope: Scope, submission: str, states: Sequence[str], limit: int
) -> list[Json]:
    """By their turn, which suspended ones do not have yet. Only the front of each group is read."""
    statement = f"""
        SELECT {JOB_COLUMNS}, {_ID}::text AS id FROM hub.submitted_lots l,
        LATERAL (SELECT * FROM hub.backlog WHERE lot_id = l.id ORDER BY number LIMIT :limit) b
        WHERE {scope.condition} AND jobs > 0 AND state = ANY(CAST(:states AS text[]))
        {only_if(submission, "AND submission = :submission")} ORDER BY {_BY_TURN} LIMIT :limit"""
    return await rows(transaction, statement, **scope.parameters, submission=submission, states=states, limit=limit)


async def kinds_in(transaction: Transaction, scope: Scope, submission: str, job: str) -> list[str]:
    """Of the submission's jobs, or of those with that name, also if they have been created and have not ended."""
    holds_it = f"""AND (id IN (SELECT lot_id FROM hub.backlog WHERE name = :job) OR (job_kind, submission_id) IN (
        SELECT job_kind, {submission_of("id")} FROM hub.workloads
        WHERE namespace = :namespace AND job_name = :job AND NOT closed))"""
    statement = f"""
        SELECT DISTINCT job_kind FROM hub.submitted_lots l WHERE {scope.condition}
        {only_if(submission, "AND submission = :submission")}
        {only_if(job, holds_it)}"""
    found = await rows(transaction, statement, **scope.parameters, submission=submission, job=job)
    return [row["jobKind"] for row in found]
