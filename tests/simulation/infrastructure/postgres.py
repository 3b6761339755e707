"""A real Postgres whose time is the simulation's, and which stands still in virtual time while it works.

All replicas share one connection, so their transactions take turns. Other tasks run between two statements.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psycopg
import sqlalchemy as sa

from hub.errors import DatabaseError, RowRefusedError
from hub.sandbox import programs
from hub.sandbox.layout import Shape
from hub.store.db.database import Database, _is_refusal, _to_json
from hub.store.migrate import migrate
from tests.support.servers.postgres import AS_USER
from tests.support.waiting import eventually

# Without statistics and with generic plans, rows come in the same order whatever ran before.
_SETTINGS = ("fsync=off", "synchronous_commit=off", "full_page_writes=off", "autovacuum=off", "jit=off", "timezone=UTC")
_VIRTUAL_TIME = """
    CREATE SCHEMA simulation;
    CREATE FUNCTION simulation.now() RETURNS timestamptz STABLE RETURN current_setting('simulation.now')::timestamptz;
    CREATE FUNCTION simulation.clock_timestamp() RETURNS timestamptz STABLE RETURN simulation.now();
    CREATE FUNCTION simulation.pg_postmaster_start_time() RETURNS timestamptz STABLE
        RETURN current_setting('simulation.started')::timestamptz;
    -- The hub sets time limits with it, which would run in real time.
    CREATE FUNCTION simulation.set_config(text, text, boolean) RETURNS text RETURN '';
    SET search_path = simulation, pg_catalog;
    SET plan_cache_mode = force_generic_plan;
"""
_IDLE_LIMIT_SECONDS = 3


class Postgres:
    """The server, which outlasts a seed."""

    def __init__(self, url):
        asyncio.run(self._migrate(url))
        engine = sa.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"),
            isolation_level="AUTOCOMMIT",
            json_serializer=_to_json,
            poolclass=sa.NullPool,
        )
        self.connection = engine.connect()
        self.driver = self.connection.connection.driver_connection
        self.driver.execute(_VIRTUAL_TIME)
        self.driver.prepare_threshold, self.driver.prepared_max = 0, None
        named = "SELECT 'hub.' || tablename FROM pg_tables WHERE schemaname = 'hub' ORDER BY 1"
        self._tables = [name for (name,) in self.driver.execute(named)]
        self._put_off = ""
        self.empty = self.dump()

    @classmethod
    @contextmanager
    def started(cls):
        binaries, home = programs.for_sandbox(Shape().kubernetes), Path(tempfile.mkdtemp(prefix="hub-simulation-"))
        if AS_USER:
            os.chown(home, AS_USER["user"], AS_USER["group"])
        quiet = {"cwd": home, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **AS_USER}
        initdb = [binaries / "initdb", "-D", "data", "-U", "hub", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(initdb, check=True, **quiet)
        serve = [binaries / "postgres", "-D", "data", "-h", "", "-k", home, *(f"--{each}" for each in _SETTINGS)]
        with subprocess.Popen(serve, **quiet) as server:
            try:
                eventually(lambda: subprocess.run([binaries / "pg_isready", "-h", home], **quiet).returncode == 0)
                postgres = cls(f"postgresql://hub@/postgres?host={home}")
                with postgres.connection:
                    yield postgres
            finally:
                server.send_signal(signal.SIGQUIT)
        shutil.rmtree(home)

    @staticmethod
    async def _migrate(url):
        await migrate(database := Database(url))
        await database.close()

    def run(self, statements):
        statements, self._put_off = self._put_off + statements, ""
        result = self.driver.pgconn.exec_(statements.encode())
        assert result.status != psycopg.pq.ExecStatus.FATAL_ERROR, result.error_message

    def commit(self):
        """Sent at once, it would be a fifth of all round trips. No other connection could tell that it waits."""
        self._put_off = "COMMIT; "

    def rows(self, query, *parameters):
        with self.driver.cursor(row_factory=psycopg.rows.namedtuple_row) as cursor:
            return cursor.execute(query, parameters or None).fetchall()

    def dump(self):
        tables = {}
        for table in self._tables:
            with self.driver.cursor().copy(f"COPY {table} TO STDOUT") as copy:
                tables[table] = b"".join(copy)
        return tables

    def load(self, dump, *, afresh=False):
        """Unless it starts `afresh`, its sequences count on."""
        truncate = f"TRUNCATE {', '.join(self._tables)} {'RESTART IDENTITY' * afresh}"
        self.run(f"BEGIN; SET LOCAL session_replication_role = replica; {truncate}")
        for table in filter(dump.get, dump):
            with self.driver.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(dump[table])
        self.run("COMMIT")


class Service:
    """The server as one seed's replicas see it: up or down, slow or not, and with one transaction at a time."""

    def __init__(self, postgres, loop, random):
        postgres.run("ROLLBACK")  # A seed that hung may have left a transaction open.
        postgres.load(postgres.empty, afresh=True)
        self.postgres = postgres
        self.is_down = False
        self.lost_answers = 0
        """The share of commits that land although their sender is told of an error."""
        self.slowness = 0
        self.on_commit = lambda process: None
        """After each that has changed the state of workloads."""
        self.on_error = lambda process, error: None
        self._loop = loop
        self._random = random
        self._round_trip_seconds = random.choice((0.0005, 0.005, 0.02))
        self._started_at = loop.now()
        self._open = None
        self._waiting = []

    def restart(self):
        self.abort()
        self._started_at = self._loop.now()

    def abort(self, process=None):
        """The open transaction, if it is that process's."""
        if self._open and process in (None, self._open.process):
            self._roll_back()

    @property
    def is_idle(self):
        return self._open is None

    @asynccontextmanager
    async def transaction(self, process):
        await self._round_trip()
        while self._open:
            self._waiting.append(turn := self._loop.create_future())
            await turn
        if self.is_down or not process.is_alive:
            raise DatabaseError("cannot use the database: connection refused")
        self._open = transaction = _Transaction(self, process)
        now, started = self._loop.now().isoformat(), self._started_at.isoformat()
        self.postgres.run(f"BEGIN; SET LOCAL simulation.now = '{now}'; SET LOCAL simulation.started = '{started}'")
        idle_limit = self._loop.call_later(_IDLE_LIMIT_SECONDS, self.abort, process, context=process.outside)
        try:
            yield transaction
            point = "a commit" if transaction.has_transitions else ""
            process.passes("before", point)
            await self._round_trip()
            self.require_open(transaction)
            self.postgres.commit()
            self._end()
        except sa.exc.SQLAlchemyError as error:
            if _is_refusal(error) and not transaction.has_transitions:
                raise RowRefusedError(f"Postgres refuses a value: {error.orig.diag.message_primary}") from error
            self.on_error(process, error)
            raise DatabaseError(f"cannot use the database: {error}") from error
        finally:
            idle_limit.cancel()
            if self._open is transaction:
                self._roll_back()
        if transaction.has_transitions:
            self.on_commit(process)
        process.passes("after", point)
        await self._round_trip()
        if transaction.has_transitions and self._random.random() < self.lost_answers:
            raise DatabaseError("cannot use the database: the connection was lost after a commit")

    def require_open(self, transaction):
        if self._open is not transaction:
            raise DatabaseError("cannot use the database: the server has ended the transaction")

    def _roll_back(self):
        self.postgres.run("ROLLBACK")
        self._end()

    def _end(self):
        self._open, waiting, self._waiting = None, self._waiting, []
        for turn in waiting:
            if not turn.done():
                turn.set_result(None)

    async def _round_trip(self):
        await asyncio.sleep(self._round_trip_seconds + self.slowness * self._random.random())


class _Transaction:
    """What the store uses of SQLAlchemy's asynchronous connection."""

    def __init__(self, service, process):
        self.process = process
        self.has_transitions = False
        self._service = service
        self._connection = service.postgres.connection

    async def execute(self, statement, parameters=None):
        self._service.require_open(self)
        self.has_transitions |= isinstance(parameters, dict) and "transitions" in parameters
        result = self._connection.execute(statement, parameters)
        await asyncio.sleep(0)
        return result

    async def scalar(self, *statement):
        return (await self.execute(*statement)).scalar()

    async def scalars(self, *statement):
        return (await self.execute(*statement)).scalars()

    async def run_sync(self, function):
        self._service.require_open(self)
        return function(self._connection)

    async def get_raw_connection(self):
        return SimpleNamespace(driver_connection=SimpleNamespace(cursor=lambda: self))

    @asynccontextmanager
    async def copy(self, statement):
        async def write_row(row):
            copy.write_row(row)

        self._service.require_open(self)
        with self._service.postgres.driver.cursor().copy(statement) as copy:
            yield SimpleNamespace(write_row=write_row)


class SimulatedDatabase(Database):
    def __init__(self, service, process):
        self._service = service
        self._process = process

    def transaction(self, seconds=None):
        return self._service.transaction(self._process)

    async def close(self):
        pass
