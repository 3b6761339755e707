"""How far the jobs and submissions with certain names have come, on the manager, in the backlog or in the history."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from hub.jobs.dependencies import SUBMISSION
from hub.lifecycle.dependencies.standing import Standing
from hub.store.db.database import Transaction
from hub.store.schema.deactivation import IS_DEACTIVATED, RUN_ENDED_AT
from hub.store.schema.job_ids import job_id_of, of_submission, submission_of

_UNFINISHED_AND_STATE = f"""
    CASE WHEN w.ended_at IS NULL AND NOT {IS_DEACTIVATED} THEN w.id::text END AS unfinished,
    CASE WHEN {IS_DEACTIVATED} THEN 'deactivated' ELSE w.state END AS state"""
# One statement sees one moment. Between two, a job could move from the backlog into the history, or back as a rerun.
# It reads a submission's groups, its open workloads and its failures, and never all its jobs.
_PARTS = sa.text(f"""
    WITH its_groups AS (
        SELECT s.name, l.id, l.submission_id, l.state, l.jobs, l.changed_at
        FROM hub.submissions s JOIN hub.lots l ON l.submission_id = s.id
        WHERE s.name = ANY(CAST(:names AS text[])) AND s.phase IN ('sealed', 'announced') AND l.namespace = :namespace
    ), its_runs AS (
        SELECT name, submission_id AS id, max(changed_at) AS at FROM its_groups GROUP BY 1, 2
    )
    SELECT w.job_kind AS kind, wanted.name, coalesce({RUN_ENDED_AT}, w.submitted_at) AS at,
           {_UNFINISHED_AND_STATE}, w.source_uid
    FROM unnest(CAST(:names AS text[])) AS wanted(name), LATERAL (
        SELECT DISTINCT ON (job_kind) job_kind, id, state, stop, source_uid, submitted_at, ended_at FROM hub.workloads
        WHERE namespace = :namespace AND job_name = wanted.name ORDER BY job_kind, ended_at DESC NULLS FIRST
    ) w
    UNION ALL
    SELECT l.job_kind, b.name, l.changed_at, CASE WHEN l.state IN ('waiting', 'held') THEN l.id::text END, l.state, NULL
    FROM (SELECT lot_id, number, name FROM hub.backlog WHERE name = ANY(CAST(:names AS text[])) OFFSET 0) b
    JOIN hub.lots l ON l.id = b.lot_id JOIN hub.submissions s ON s.id = l.submission_id
    WHERE l.namespace = :namespace AND s.phase IN ('sealed', 'announced') AND NOT EXISTS (
        SELECT FROM hub.workloads WHERE id = {job_id_of("s.id", "b.number")} OFFSET 0
    )
    UNION ALL
    SELECT '{SUBMISSION}', name, changed_at, CASE WHEN state IN ('waiting', 'held') AND jobs > 0 THEN id::text END,
           CASE WHEN state = 'cancelled' OR jobs > 0 THEN state END, NULL
    FROM its_groups
    UNION ALL
    SELECT '{SUBMISSION}', r.name, r.at, {_UNFINISHED_AND_STATE}, NULL
    FROM its_runs r JOIN hub.workloads w ON {submission_of("w.id")} = r.id
    WHERE w.namespace = :namespace AND NOT w.closed AND w.ended_at IS NULL
      AND NOT EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id OFFSET 0)
    UNION ALL
    SELECT '{SUBMISSION}', r.name, r.at, NULL, w.state, NULL FROM its_runs r, LATERAL (
        SELECT state FROM hub.workloads w
        WHERE {of_submission("id", "r.id")} AND state IN ('failed', 'deleted')
          AND namespace || '' = :namespace AND NOT EXISTS (SELECT FROM hub.reruns WHERE workload_id = w.id)
        ORDER BY id LIMIT 1
    ) w""")
_HAS_FORGOTTEN = sa.text("""
    SELECT sum(forgotten) > 0 FROM report.submissions WHERE namespace = :namespace AND submission = :name""")
_FAILURES = {
    "failed": "failed",
    "deactivated": "was deactivated, such as for running out of time",
    "deleted": "was deleted before its end",
    "cancelled": "was cancelled",
    "refused": "was refused by the manager",
}


async def standings(transaction: Transaction, namespace: str, names: Collection[str]) -> dict[str, list[Standing]]:
    """By name. The id of a group is its number, as text."""
    found: dict[str, list[Standing]] = defaultdict(list)
    of_submissions = defaultdict(list)
    for row in await transaction.execute(_PARTS, {"namespace": namespace, "names": list(names)}):
        if row.kind == SUBMISSION:
            of_submissions[row.name].append(row)
        else:
            unfinished, failure = (row.unfinished,) if row.unfinished else (), _FAILURES.get(row.state, "")
            found[row.name].append(Standing(row.kind, row.name, row.at, unfinished, failure, row.source_uid))
    for name, rows in of_submissions.items():
        states = {row.state for row in rows}
        failure = next((f"has a job that {words}" for state, words in _FAILURES.items() if state in states), "")
        unfinished = tuple(sorted(row.unfinished for row in rows if row.unfinished))
        # This alone counts all its jobs, and so waits until nothing else is in the way.
        whose = {"namespace": namespace, "name": name}
        if not (failure or unfinished) and await transaction.scalar(_HAS_FORGOTTEN, whose):
            failure = "has a job whose result is not in the history"
        found[name].append(Standing(SUBMISSION, name, max(row.at for row in rows), unfinished, failure))
    return found
