"""The warnings about jobs that have not ended."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from hub.store.db.batches import Write, write_all
from hub.store.db.database import Transaction
from hub.store.schema.report_tables import job_warnings

_WRITE = Write.upserting(job_warnings)


class Warnings(NamedTuple):
    of_keys: tuple[str, ...] = ()
    never_fits: str | None = None


async def save(transaction: Transaction, changes: Mapping[str, Warnings], *, afresh: bool) -> None:
    """By workload id. With `afresh`, what an earlier leader stored is dropped."""
    column = job_warnings.c.workload_id
    changed = column == sa.any_(sa.literal(list(changes), sa.ARRAY(column.type)))
    await transaction.execute(sa.delete(job_warnings).where(sa.true() if afresh else changed))
    rows = [{"workload_id": each, **found._asdict()} for each, found in changes.items() if any(found)]
    await write_all(transaction, {_WRITE: rows})
