"""The database role that dashboards use. It gets the schema `report`, and nothing else."""

import sqlalchemy as sa

from hub.store.db.database import Transaction
from hub.store.leader import settings

_SETTING = "report role"
_RIGHTS = ("USAGE ON SCHEMA report", "SELECT ON ALL TABLES IN SCHEMA report")
_OTHER_ROLE = sa.text("SELECT quote_ident(rolname) FROM pg_roles WHERE rolname::text = :name AND rolname != user")


async def grant_reports(transaction: Transaction, role: str | None) -> bool:
    """False if there is no such role. The one that had them from an earlier configuration loses them."""
    earlier = await settings.read(transaction, _SETTING)
    if earlier and earlier != role:
        await _for_each_right(transaction, "REVOKE {} FROM {}", earlier)
        await settings.write(transaction, _SETTING, "")
    if role and await _for_each_right(transaction, "GRANT {} TO {}", role):
        await settings.write(transaction, _SETTING, role)
        return True
    return role is None


async def _for_each_right(transaction: Transaction, statement: str, role: str) -> bool:
    if quoted := await transaction.scalar(_OTHER_ROLE, {"name": role}):
        for right in _RIGHTS:
            await transaction.execute(sa.text(statement.format(right, quoted.replace(":", r"\:"))))
    return bool(quoted)
