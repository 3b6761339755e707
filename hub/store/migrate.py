"""Bringing the schema up to date, beside a release that is still running. It needs only the owner of the database.

Each migration names the oldest revision whose code can still use the schema after it. That is stored, so a
hub that meets a schema newer than its own knows whether it may go on.
"""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from hub.errors import ConfigError, LockedError, SchemaLockedError
from hub.shipped import shipped
from hub.store.db.columns import SCHEMA
from hub.store.db.database import Database, Transaction
from hub.store.leader import settings

_LOCK = 0x687562  # "hub"
_OLDEST_USER = "oldest revision that can use the schema"
# Whoever comes after a waiting migration waits too. Below deadlock_timeout, so that it is the migration that yields.
_LOCK_TIMEOUT = "500ms"


def _config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    return config


def _revision(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection, opts={"version_table_schema": SCHEMA}).get_current_revision()


async def migrate(database: Database) -> None:
    """All or nothing, and one replica at a time."""
    scripts = list(ScriptDirectory.from_config(_config()).walk_revisions())
    known = [script.revision for script in scripts]
    # With nothing to do it takes no lock, which a frozen replica could keep.
    async with database.transaction() as transaction:
        if await _is_usable(transaction, known):
            return
    try:
        async with database.transaction(None) as transaction:
            await _upgrade(transaction, known, getattr(scripts[0].module, "usable_from", known[0]))
    except LockedError as error:
        raise SchemaLockedError(
            f"the migration to revision {known[0]} waits for tables that are in use by {error.holders}. "
            "It is tried again; to hurry it, end that query"
        ) from None


async def require_not_too_new(database: Database) -> None:
    """For a replica that does not migrate."""
    known = [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]
    async with database.transaction() as transaction:
        await _is_usable(transaction, known)


async def _is_usable(transaction: Transaction, known: list[str]) -> bool:
    """`known` begins with the newest."""
    current = await transaction.run_sync(_revision)
    if current is None or current in known:
        return current == known[0]
    oldest = await settings.read(transaction, _OLDEST_USER)
    if oldest not in known:
        raise ConfigError(
            f"the database has schema revision {current}, which is newer than this hub's {known[0]} and needs a hub "
            f"of revision {oldest or current} or later. Upgrade the hub, or restore the database from before"
        )
    return True


async def _upgrade(transaction: Transaction, known: list[str], usable_from: str) -> None:
    await transaction.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '30s'"))
    # Nobody else queues behind this lock, so it is waited for.
    await transaction.execute(sa.text("SET LOCAL lock_timeout = 0"))
    await transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
    await transaction.execute(sa.select(sa.func.set_config("lock_timeout", _LOCK_TIMEOUT, True)))
    # Tables are named with their schema. A role called "hub" would otherwise have it as its default.
    await transaction.execute(sa.text("SET LOCAL search_path = public"))
    await transaction.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))
    if not await _is_usable(transaction, known):
        await transaction.run_sync(lambda connection: command.upgrade(_config(connection), "head"))
        await settings.write(transaction, _OLDEST_USER, usable_from)
