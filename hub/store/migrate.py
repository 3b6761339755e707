"""Bringing the schema up to date. It needs only the owner of the database."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from hub.errors import ConfigError
from hub.store.columns import SCHEMA
from hub.store.database import Database

_LOCK = 0x687562  # "hub"


def _scripts() -> Path:
    """Inside the package when installed from a wheel, else at the top of the checkout."""
    packaged = Path(__file__).with_name("migrations")
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "migrations"


def _config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_scripts()).replace("%", "%%"))
    return config


def _is_current(connection: sa.Connection) -> bool:
    current = MigrationContext.configure(connection, opts={"version_table_schema": SCHEMA}).get_current_revision()
    known = [script.revision for script in ScriptDirectory.from_config(_config(connection)).walk_revisions()]
    if current and current not in known:
        raise ConfigError(f"the database has schema revision {current}, which is newer than this hub; upgrade it")
    return current == known[0]


async def migrate(database: Database) -> None:
    """All or nothing, and one replica at a time."""
    # With nothing to do it takes no lock, which a frozen replica could keep.
    async with database.transaction() as transaction:
        if await transaction.run_sync(_is_current):
            return
    async with database.transaction(None) as transaction:
        await transaction.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '30s'"))
        await transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
        # Tables are named with their schema. A role called "hub" would otherwise have it as its default.
        await transaction.execute(sa.text("SET LOCAL search_path = public"))
        await transaction.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))
        if not await transaction.run_sync(_is_current):
            await transaction.run_sync(lambda connection: command.upgrade(_config(connection), "head"))
