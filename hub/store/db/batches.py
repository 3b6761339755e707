"""Writes rows of several tables with one statement.

A commit is on the way of every job's start. Sent as JSON, all its rows cost one round trip, and the
driver does not have to convert each value by itself.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from hub.store.db.columns import Json
from hub.store.db.database import Transaction
from hub.store.db.prepared import prepared

Rows = Sequence[Mapping[str, Any]]


class Write(NamedTuple):
    table: str
    sql: str

    @classmethod
    def inserting(cls, table: sa.Table, without: Iterable[str] = ()) -> Self:
        """Rows are inserted in their order. Columns that it is `without` get their defaults."""
        names = ", ".join(f'"{column.name}"' for column in table.columns if column.name not in without)
        rows = f"jsonb_populate_recordset(CAST(NULL AS {table.fullname}), :{table.name})"
        return cls(table.name, f"INSERT INTO {table.fullname} ({names}) SELECT {names} FROM {rows}")

    @classmethod
    def upserting(cls, table: sa.Table, changing: Iterable[str] | None = None, without: Iterable[str] = ()) -> Self:
        """An existing row gets the columns in `changing`, by default all."""
        names = changing or [column.name for column in table.columns if not column.primary_key]
        key = ", ".join(column.name for column in table.primary_key)
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names)
        return cls(table.name, f"{cls.inserting(table, without).sql} ON CONFLICT ({key}) DO UPDATE SET {changes}")


@cache
def _statement(writes: tuple[Write, ...]) -> sa.TextClause:
    """Foreign keys are checked at its end, so the order of the tables does not matter."""
    parts = ", ".join(f"new_{write.table} AS ({write.sql})" for write in writes)
    parameters = (sa.bindparam(write.table, type_=Json) for write in writes)
    return prepared(sa.text(f"WITH {parts} SELECT 1").bindparams(*parameters))


async def write_all(transaction: Transaction, batches: Mapping[Write, Rows]) -> None:
    if wanted := {write: rows for write, rows in batches.items() if rows}:
        await transaction.execute(_statement(tuple(wanted)), {write.table: rows for write, rows in wanted.items()})
