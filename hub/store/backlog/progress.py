"""How far this database has got with its backlog, by which a restored one is recognized."""

import sqlalchemy as sa

from hub.store.db.database import Transaction
from hub.store.leader import settings

_STEPS = "backlog steps"
_HOME = "backlog home"
# Loading a dump, or copying the database, changes one of these. A restart or a failover changes neither.
_WHERE = sa.text(
    "SELECT oid || '/' || 'hub.backlog'::regclass::oid FROM pg_database WHERE datname = current_database()"
)


async def steps(transaction: Transaction) -> int:
    return int(await settings.read(transaction, _STEPS) or 0)


async def save_steps(transaction: Transaction, count: int) -> None:
    await settings.write(transaction, _STEPS, str(count))


async def has_moved(transaction: Transaction) -> bool:
    """Since this was last asked."""
    earlier, current = await settings.read(transaction, _HOME), await transaction.scalar(_WHERE)
    if earlier != current:
        await settings.write(transaction, _HOME, current)
    return earlier not in (None, current)
