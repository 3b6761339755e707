"""Insert-or-update by primary key."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert


def upsert(
    table: sa.Table, changing: Iterable[str] | None = None, only_if: sa.TextClause | None = None
) -> sa.Executable:
    """An existing row gets the columns in `changing`, by default all. In `only_if`, the new row is `excluded`."""
    statement = insert(table)
    names = changing or [column.name for column in table.columns if not column.primary_key]
    return statement.on_conflict_do_update(
        index_elements=list(table.primary_key), set_={name: statement.excluded[name] for name in names}, where=only_if
    )
