"""Prepares the few statements that every commit runs.

The simple way is to prepare none, since prepared statements do not survive a pooler in transaction mode. But parsing
and planning are half of Postgres's time for a small commit, and a job waits for two commits before it starts.
Other statements are left alone, as their best plans depend on their parameters.
"""

from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection, ExecutionContext
from sqlalchemy.pool import ConnectionPoolEntry

S = TypeVar("S", bound=sa.Executable)


def prepared(statement: S) -> S:
    return statement.execution_options(prepared=True)


def prepare_where_possible(engine: sa.Engine) -> None:
    sa.event.listen(engine, "connect", _note_if_direct)
    sa.event.listen(engine, "before_cursor_execute", _choose, named=True)


def _note_if_direct(connection: DBAPIConnection, entry: ConnectionPoolEntry) -> None:
    """A pooler greets its clients with a process id of its own making, as it cannot know which process will serve."""
    assert entry.driver_connection
    cursor = connection.cursor()
    cursor.execute("SELECT pg_backend_pid()")
    entry.info["is_direct"] = cursor.fetchone() == (entry.driver_connection.info.backend_pid,)
    cursor.close()


def _choose(conn: sa.Connection, context: ExecutionContext, **_: Any) -> None:
    driver = conn.connection.driver_connection
    assert driver
    driver.prepare_threshold = 0 if conn.info["is_direct"] and context.execution_options.get("prepared") else None
