"""Single values that outlive a leader, such as the origin label that this database's attempts carry on workers."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.errors import ConfigError
from hub.store.database import Transaction
from hub.store.tables import settings
from hub.store.upsert import upsert


async def read(transaction: Transaction, name: str) -> str | None:
    value: str | None = await transaction.scalar(sa.select(settings.c.value).where(settings.c.name == name))
    return value


async def write(transaction: Transaction, name: str, value: str) -> None:
    await transaction.execute(upsert(settings), {"name": name, "value": value})


async def claim_origin(transaction: Transaction, origin: str) -> None:
    """Under another origin the hub would not see its running jobs, and would start them again."""
    await transaction.execute(insert(settings).values(name="origin", value=origin).on_conflict_do_nothing())
    stored = await read(transaction, "origin")
    if stored != origin:
        raise ConfigError(
            f"the database belongs to origin {stored!r}, but this hub's is {origin!r}. Check that the "
            f"kubeconfig and the database URL belong together; if they do, set multiKueue.origin to {stored!r}"
        )
