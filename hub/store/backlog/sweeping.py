"""Deleting abandoned submissions, cancelled jobs, and submissions whose history is gone, a little at a time."""

from datetime import timedelta

import sqlalchemy as sa

from hub.store.db.database import Transaction

_BATCH = 20_000

_GIVE_UP = sa.text("""
    UPDATE hub.submissions SET phase = 'abandoned'
    WHERE phase = 'receiving' AND submitted_at < now() - interval '1 day'""")
_DOOMED = sa.text("""
    SELECT l.id FROM hub.lots l JOIN hub.submissions s ON s.id = l.submission_id
    WHERE l.jobs > 0 AND (s.phase = 'abandoned' OR l.state = 'cancelled' AND l.changed_at < now() - interval '1 day')
    LIMIT 100 FOR UPDATE OF l SKIP LOCKED""")
_THIN_OUT = sa.text("""
    WITH gone AS (
        DELETE FROM hub.backlog WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM hub.backlog WHERE lot_id = :group_id ORDER BY number LIMIT :most
        )) RETURNING 1
    )
    UPDATE hub.lots SET jobs = jobs - (SELECT count(*) FROM gone) WHERE id = :group_id
    RETURNING (SELECT count(*) FROM gone)""")
_FORGET = sa.text("""
    DELETE FROM hub.submissions s WHERE phase = 'abandoned' AND NOT EXISTS (
        SELECT FROM hub.lots WHERE submission_id = s.id AND jobs > 0
    ) OR phase = 'announced' AND submitted_at < now() - :retention AND NOT EXISTS (
        SELECT FROM hub.lots WHERE submission_id = s.id AND (jobs > 0 OR changed_at >= now() - :retention)
    ) AND NOT EXISTS (
        SELECT FROM hub.workloads WHERE id BETWEEN s.id AND (left(s.id::text, 28) || 'ffffffff')::uuid OFFSET 0
    )""")


async def sweep(transaction: Transaction, retention: timedelta | None) -> bool:
    """With no `retention`, submissions that are over stay. Says whether there may be more to delete."""
    parameters, most = {"retention": retention or timedelta(days=36500)}, _BATCH
    await transaction.execute(_GIVE_UP)
    for group_id in (await transaction.scalars(_DOOMED)).all():
        if (most := most - await transaction.scalar(_THIN_OUT, {"group_id": group_id, "most": most})) == 0:
            return True
    await transaction.execute(_FORGET, parameters)
    return False
