"""Insert-or-update by primary key."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert


def upsert(table: sa.Table) -> sa.Executable:
    statement = insert(table)
    changes = {column.name: statement.excluded[column.name] for column in table.columns if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
