"""Deleting abandoned submissions, cancelled jobs, and submissions whose history is gone, a little at a time."""

from datetime import timedelta

import sqlalchemy as sa

from hub.store.db.database import Transaction
from hub.store.schema.job_ids import job_id_of, of_submission

_BATCH = 20_000

_GIVE_UP = sa.text("""
    UPDATE hub.submissions SET phase = 'abandoned'
    WHERE phase = 'receiving' AND submitted_at < now() - interval '1 day'""")
# The first of a submission has its cap and its size, so it stays for as long as a rerun does.
_EXPIRE = sa.text(f"""
    UPDATE hub.submissions s SET phase = 'abandoned'
    WHERE phase = 'announced' AND submitted_at < now() - :retention AND NOT EXISTS (
        SELECT FROM hub.lots WHERE submission_id = s.id AND (jobs > 0 OR changed_at >= now() - :retention)
    ) AND NOT EXISTS (
        SELECT FROM hub.workloads WHERE {of_submission("id", "s.id")} OFFSET 0
    ) AND NOT EXISTS (
        SELECT FROM hub.submissions WHERE rerun_of = s.id AND phase != 'abandoned'
    )""")
# Once a cancelled rerun is gone, the run before it counts again, and its own group no longer counts as cancelled.
_THIN_OUT = sa.text(f"""
    WITH doomed AS (
        SELECT l.id, l.submission_id FROM hub.lots l JOIN hub.submissions s ON s.id = l.submission_id
        WHERE l.jobs > 0
        AND (s.phase = 'abandoned' OR l.state = 'cancelled' AND l.changed_at < now() - interval '1 day')
        LIMIT :most FOR UPDATE OF l SKIP LOCKED
    ), deleted AS (
        DELETE FROM hub.backlog WHERE ctid = ANY(ARRAY(
            SELECT b.ctid FROM doomed,
            LATERAL (SELECT ctid FROM hub.backlog WHERE lot_id = doomed.id ORDER BY number LIMIT :most) b LIMIT :most
        )) RETURNING lot_id, number, replaces
    ), gone AS (
        SELECT lot_id, replaces, {job_id_of("doomed.submission_id", "number")} AS id
        FROM deleted JOIN doomed ON doomed.id = lot_id
    ), without_parameters AS (
        DELETE FROM hub.parameters WHERE id = ANY(ARRAY(SELECT id FROM gone))
    ), counting_again AS (
        DELETE FROM hub.reruns WHERE workload_id = ANY(ARRAY(SELECT replaces FROM gone WHERE replaces IS NOT NULL))
        AND (rerun_id IN (SELECT id FROM gone)) IS TRUE RETURNING rerun_id
    )
    UPDATE hub.lots l
    SET jobs = jobs - fewer, state = CASE WHEN jobs = fewer AND were_reruns THEN 'waiting' ELSE state END
    FROM (
        SELECT lot_id, count(*) AS fewer, bool_and(id IN (SELECT rerun_id FROM counting_again)) AS were_reruns
        FROM gone GROUP BY lot_id
    ) counted WHERE l.id = lot_id RETURNING fewer""")
_DROP_PARAMETERS = sa.text(f"""
    DELETE FROM hub.parameters WHERE ctid = ANY(ARRAY(
        SELECT p.ctid FROM hub.submissions s,
        LATERAL (SELECT ctid FROM hub.parameters WHERE {of_submission("id", "s.id")} ORDER BY id LIMIT :most) p
        WHERE s.phase = 'abandoned' LIMIT :most
    ))""")
_FORGET = sa.text(f"""
    DELETE FROM hub.submissions s WHERE phase = 'abandoned'
    AND NOT EXISTS (SELECT FROM hub.lots WHERE submission_id = s.id AND jobs > 0)
    AND NOT EXISTS (SELECT FROM hub.parameters WHERE {of_submission("id", "s.id")} OFFSET 0)""")


async def sweep(transaction: Transaction, retention: timedelta | None) -> bool:
    """With no `retention`, submissions that are over stay. Says whether there may be more to delete."""
    await transaction.execute(_GIVE_UP)
    if retention:
        await transaction.execute(_EXPIRE, {"retention": retention})
    if sum(await transaction.scalars(_THIN_OUT, {"most": _BATCH})) == _BATCH:
        return True
    if (await transaction.execute(_DROP_PARAMETERS, {"most": _BATCH})).rowcount == _BATCH:
        return True
    await transaction.execute(_FORGET)
    return False
