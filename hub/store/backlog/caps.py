"""Reading the submissions' caps."""

from collections.abc import Collection

import sqlalchemy as sa

from hub.lifecycle.model.backlog import Cap
from hub.store.db.database import Transaction

_CAPS = sa.text("""
    SELECT first.max_running, ARRAY(
        SELECT id::text FROM hub.submissions WHERE id = first.id OR rerun_of = first.id ORDER BY id
    )
    FROM hub.submissions first WHERE first.id IN (
        SELECT coalesce(rerun_of, id) FROM hub.submissions WHERE id = ANY(CAST(:ids AS uuid[]))
    ) ORDER BY first.id""")


async def caps_of(transaction: Transaction, submissions: Collection[str]) -> dict[str, Cap | None]:
    """For those, and for the others that share a cap with one of them."""
    if not submissions:
        return {}
    found = await transaction.execute(_CAPS, {"ids": sorted(submissions)})
    return {member: Cap(most, tuple(members)) if most else None for most, members in found for member in members}
