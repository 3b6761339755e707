import asyncio
import importlib
import pkgutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from hub.errors import ConfigError
from hub.shipped import shipped
from hub.store import schema
from hub.store.db.columns import metadata
from hub.store.db.database import Database
from hub.store.migrate import migrate
from hub.store.queries.job_list import pages
from hub.store.queries.job_list.filters import JobFilter
from hub.store.queries.rows import Scope
from hub.store.state.workloads import load_open
from tests.store.rollups.test_accounts import ran, store, submitted

PROMISED = {
    "workloads": "namespace, name, job_name, cluster_queue, state, cluster",
    "attempts": "namespace, job_name, number, cluster, started_at, ended_at, outcome",
    "cluster_queues": "name, pending, admitted",
    "worker_clusters": "name, active, reason, failed_attempts, next_attempt_at",
}


async def test_a_plain_owner_gets_the_tables_that_the_code_expects(database):
    for module in ("backlog.tables", *(f"schema.{each.name}" for each in pkgutil.iter_modules(schema.__path__))):
        importlib.import_module(f"hub.store.{module}")  # Each adds to the metadata.

    def differences(connection):
        options = {"include_schemas": True, "version_table_schema": "hub"}
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    async with database.transaction() as transaction:
        rights = "SELECT rolsuper OR rolcreatedb OR rolcreaterole FROM pg_roles WHERE rolname = current_user"
        assert await transaction.scalar(sa.text(rights)) is False
        assert await transaction.run_sync(differences) == []


async def test_replicas_that_start_together_migrate_once_and_get_the_report_views(empty_database):
    replicas = [Database(empty_database) for _ in range(3)]
    await asyncio.gather(*map(migrate, replicas))
    async with replicas[0].transaction() as transaction:
        for view, columns in PROMISED.items():
            assert (await transaction.execute(sa.text(f"SELECT {columns} FROM report.{view}"))).all() == []
    await asyncio.gather(*(replica.close() for replica in replicas))


async def test_a_newer_schema_is_refused_unless_it_says_that_this_release_can_use_it(database):
    async with database.transaction() as transaction:
        await transaction.execute(sa.text("UPDATE hub.alembic_version SET version_num = '9999'"))
    await migrate(database)
    async with database.transaction() as transaction:
        await transaction.execute(sa.text("UPDATE hub.settings SET value = '9998' WHERE name LIKE 'oldest revision%'"))
    with pytest.raises(ConfigError, match=r"revision 9999, which is newer than this hub.* revision 9998 or later"):
        await migrate(database)


def upgrade(connection, revision):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")))
    command.upgrade(config, revision)


async def test_where_no_extension_may_be_created_searches_work_without_their_index(empty_database):
    def barred(connection):
        connection.execute(sa.text("CREATE SCHEMA hub"))
        upgrade(connection, "0013")
        name = connection.scalar(sa.text("SELECT current_database()"))
        connection.execute(sa.text(f'REVOKE CREATE ON DATABASE "{name}" FROM current_user'))
        upgrade(connection, "head")

    database = Database(empty_database)
    async with database.transaction() as transaction:
        await transaction.run_sync(barred)
    await store(database, *ran(submitted("needle"), "worker", 0, 1), *ran(submitted("hay"), "worker", 0, 1))
    async with database.transaction() as transaction:
        index = await transaction.scalar(sa.text("SELECT to_regclass('hub.workloads_closed_by_word')"))
        found = await pages.newest(transaction, JobFilter(Scope(None), words=("eedl",)), None, 5)
    await database.close()
    assert (index, [item["jobName"] for _, item in found]) == (None, ["needle"])


async def test_a_running_job_stored_in_the_first_schema_is_loaded_whole(empty_database):
    def first_schema(connection):
        connection.execute(sa.text("CREATE SCHEMA hub"))
        upgrade(connection, "0001")
        connection.exec_driver_sql(Path(__file__).with_name("first_schema_rows.sql").read_text())

    database = Database(empty_database)
    async with database.transaction() as transaction:
        await transaction.run_sync(first_schema)
    await migrate(database)
    (workload,) = [each async for each in load_open(database)]
    async with database.transaction() as transaction:
        used = await transaction.execute(
            sa.text("SELECT DISTINCT flavor, resource, cluster FROM report.resource_hours")
        )
    await database.close()
    assert used.all() == [("f", "cpu", "w1")]
    assert (workload.state, workload.live_attempt.worker, workload.reservation.held()) == (
        "running",
        "w1",
        {("f", "cpu"): 1000},
    )
    assert workload.admitted_at == workload.reservation.reserved_at
