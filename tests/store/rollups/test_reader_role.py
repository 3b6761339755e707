import uuid

import psycopg
import pytest
import sqlalchemy as sa

from hub.store.rollups.reader_role import grant_reports

VIEWS = "SELECT schemaname || '.' || viewname FROM pg_views WHERE schemaname = 'report'"
PRIVATE = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'hub'::regnamespace AND relkind IN ('r', 'v')"


async def names(database, query):
    async with database.transaction() as transaction:
        return list(await transaction.scalars(sa.text(query)))


async def grant(database, role):
    async with database.transaction() as transaction:
        return await grant_reports(transaction, role)


async def test_the_role_reads_every_report_and_nothing_else_until_it_is_replaced(database, empty_database, postgres):
    role = f'Dash "boards" :x 100% {uuid.uuid4().hex[:8]}'
    assert await grant(database, role) is False
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(psycopg.sql.SQL("CREATE ROLE {} LOGIN PASSWORD 'word'").format(psycopg.sql.Identifier(role)))
    assert await grant(database, role) is True
    with psycopg.connect(empty_database, user=role, password="word", autocommit=True) as reader:
        for view in await names(database, VIEWS):
            assert reader.execute(f"SELECT * FROM {view}").fetchall() == []
        forbidden = [f"SELECT * FROM {table}" for table in await names(database, PRIVATE)]
        for statement in (*forbidden, "DELETE FROM report.audits", "CREATE TABLE report.mine ()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(statement)
        assert await grant(database, None) is True
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute("SELECT * FROM report.workloads")


async def test_every_view_and_column_has_a_comment(database):
    bare = """
        SELECT relname || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'report'::regnamespace
        AND (col_description(c.oid, attnum) || obj_description(c.oid)) IS NULL"""
    assert len(await names(database, VIEWS)) >= 20
    assert await names(database, bare) == []
