"""The connection pool. Driver errors leave the store only as `DatabaseError`, without credentials."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict
from pydantic_core import to_json
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError, StatementError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from hub.errors import ConfigError, DatabaseError, LockedError, RowRefusedError
from hub.store.db.prepared import prepare_where_possible

Transaction = AsyncConnection

_DEFAULTS = {
    "application_name": "federation-hub",
    "connect_timeout": "5",
    # Of several hosts in the URL, the one that is primary now.
    "target_session_attrs": "read-write",
    # A server that vanished without closing its sockets is noticed in about 15 seconds.
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_TRANSACTION_SECONDS = 30
_LIMITS = text(
    "SELECT set_config('statement_timeout', :limit, true), set_config('jit', 'off', true),"
    " set_config('idle_in_transaction_session_timeout', '3s', true), set_config('TimeZone', 'UTC', true),"
    " set_config('work_mem', '32MB', true)"
)
# Hanging up does not end a wait for a lock, so the server has to. A lease's holder keeps its row for 3 s at most.
# As an option of the connection, it would be refused by PgBouncer.
_BEGIN = "BEGIN; SET LOCAL lock_timeout = '5s'"
_LOCK_HOLDERS = text("""
    SELECT format('process %s of role %s', a.pid, a.usename)
        || coalesce(' (' || nullif(a.application_name, '') || ')', '')
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.granted AND a.datname = current_database() AND a.application_name != current_setting('application_name')
      AND c.relnamespace::regnamespace::text IN ('hub', 'report')
    GROUP BY 1 ORDER BY bool_and(l.mode = 'AccessShareLock'), 1 LIMIT 10
""")
# Data exceptions, integrity violations, and limits such as the size of an index's entry.
_ABOUT_A_VALUE = ("22", "23", "54")
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def _to_json(value: object) -> str:
    """jsonb cannot hold NUL. Unlike orjson, pydantic writes integers of any size."""
    dumped = to_json(value).decode()
    return _ESCAPED_NUL.sub(r"\1\\ufffd", dumped) if "\\u0000" in dumped else dumped


@contextmanager
def _hanging_up(descriptor: int, seconds: float | None) -> Iterator[None]:
    """Cancelling would not do: the driver then asks the same server to cancel, and waits for it."""
    with socket.socket(fileno=os.dup(descriptor)) as line:

        def hang_up() -> None:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = asyncio.get_running_loop().call_later(seconds, hang_up) if seconds else None
        try:
            yield
        finally:
            if timer:
                timer.cancel()


def _cancellation_behind(error: BaseException | None) -> BaseException | None:
    """The driver can fail while it is being cancelled, even an assertion. A loop that went on would never end."""
    while error and not isinstance(error, asyncio.CancelledError):
        error = error.__context__
    task = asyncio.current_task()
    return error if task and task.cancelling() else None


def _is_refusal(error: Exception) -> bool:
    cause = getattr(error, "orig", error)
    is_unsendable = isinstance(error, StatementError) and not isinstance(error, DBAPIError)
    state = getattr(cause, "sqlstate", None) or ""
    return is_unsendable or isinstance(cause, psycopg.DataError) or state.startswith(_ABOUT_A_VALUE)


@asynccontextmanager
async def rehearsal(transaction: Transaction) -> AsyncIterator[None]:
    """What is written in it is checked, and then taken back."""
    savepoint = await transaction.begin_nested()
    yield
    await savepoint.rollback()


class Database:
    def __init__(self, url: str, *, checks_connections: bool = False) -> None:
        """One that is used only now and then `checks_connections`, as the server may have restarted since."""
        form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded"
        url = url.strip()  # A Secret that was made from a file ends in a newline.
        try:
            options = conninfo_to_dict(url) if url.startswith(("postgresql://", "postgres://")) else None
        except psycopg.Error:
            options = None
        # With an unencoded "@" or "/", part of the password is read as the host, and errors would show it.
        if options is None or any("@" in str(options.get(part, "")) for part in ("host", "port", "dbname")):
            raise ConfigError(f"the database URL must have the form {form}")
        self.address = f"{options.get('host', 'localhost')}:{options.get('port', 5432)}"
        self._engine = create_async_engine(
            "postgresql+psycopg://",
            # Without autocommit, the driver would spend a round trip on a BEGIN of its own. It still commits and
            # rolls back what `_BEGIN` has begun.
            connect_args={**_DEFAULTS, **options, "prepare_threshold": None, "autocommit": True},
            json_serializer=_to_json,
            hide_parameters=True,
            pool_pre_ping=checks_connections,
            pool_size=5,
            max_overflow=5,
        )
        prepare_where_possible(self._engine.sync_engine)

    @asynccontextmanager
    async def transaction(self, seconds: float | None = _TRANSACTION_SECONDS) -> AsyncIterator[Transaction]:
        """A server that has not let it end within `seconds` is hung up on, as a frozen one would never answer."""
        try:
            async with self._transaction(seconds) as transaction:
                yield transaction
        except LockedError:
            async with self._transaction(_TRANSACTION_SECONDS) as transaction:
                holders = ", ".join(await transaction.scalars(_LOCK_HOLDERS)) or "another replica"
            raise LockedError(f"tables in the database at {self.address} are locked by {holders}", holders) from None

    @asynccontextmanager
    async def _transaction(self, seconds: float | None) -> AsyncIterator[Transaction]:
        try:
            async with self._engine.connect() as connection:
                driver = (await connection.get_raw_connection()).driver_connection
                assert driver
                with _hanging_up(driver.fileno(), seconds):
                    async with connection.begin():
                        await connection.exec_driver_sql(_BEGIN)
                        yield connection
        except Exception as error:
            if cancellation := _cancellation_behind(error):
                raise cancellation from None
            if not isinstance(error, SQLAlchemyError | psycopg.Error):
                raise
            lines = str(getattr(error, "orig", None) or error).splitlines()
            cause = lines[0] if lines else type(error).__name__
            if _is_refusal(error):
                raise RowRefusedError(f"Postgres refuses a value: {cause}") from error
            is_locked = isinstance(getattr(error, "orig", error), psycopg.errors.LockNotAvailable)
            failure = LockedError if is_locked else DatabaseError
            raise failure(f"cannot use the database at {self.address}: {cause}") from error

    @asynccontextmanager
    async def aside(self, seconds: int) -> AsyncIterator[Transaction]:
        """For work that decides nothing. The server ends it if it is slow, or if this process stands still."""
        async with self.transaction(seconds + 5) as transaction:
            await transaction.execute(_LIMITS, {"limit": f"{seconds}s"})
            yield transaction

    async def close(self) -> None:
        """It can be used again, and then connects afresh."""
        await self._engine.dispose()
