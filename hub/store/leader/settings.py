"""Single values that outlive a leader, such as the origin label that this database's attempts carry on workers."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.errors import ConfigError
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.schema.tables import settings


async def read(transaction: Transaction, name: str) -> str | None:
    value: str | None = await transaction.scalar(sa.select(settings.c.value).where(settings.c.name == name))
    return value


async def write(transaction: Transaction, name: str, value: str) -> None:
    await transaction.execute(upsert(settings), {"name": name, "value": value})


async def origin(transaction: Transaction) -> str | None:
    return await read(transaction, "origin")


async def claim_origin(transaction: Transaction, wanted: str) -> None:
    """Under another origin the hub would not see its running jobs, and would start them again."""
    await transaction.execute(insert(settings).values(name="origin", value=wanted).on_conflict_do_nothing())
    stored = await origin(transaction)
    if stored != wanted:
        raise ConfigError(
            f"the database belongs to origin {stored!r}, but this hub's is {wanted!r}. Check that the "
            f"kubeconfig and the database URL belong together; if they do, set multiKueue.origin to {stored!r}"
        )
