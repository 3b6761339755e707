"""Connection state, its history, and what garbage collection removed from each worker."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from hub.api.meta import Meta
from hub.api.resources import Resource
from hub.lifecycle.workers.connection import Connection, ConnectionReason, WorkerKind
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.schema.tables import collections, connection_changes, workers


async def load_connections(transaction: Transaction) -> list[Connection]:
    return [
        Connection(
            row.name,
            ConnectionReason(row.reason),
            row.message,
            row.fingerprint,
            row.kind and WorkerKind(row.kind),
            row.failed_attempts,
            row.next_attempt_at,
            row.identity,
        )
        for row in await transaction.execute(sa.select(workers))
    ]


async def save_connections(transaction: Transaction, connections: Sequence[Connection], now: datetime) -> None:
    current, changes = [], []
    for connection in connections:
        state = {
            "reason": connection.reason.value,
            "message": connection.message,
            "failed_attempts": connection.failed_attempts,
        }
        details = {
            "name": connection.worker,
            "kind": connection.kind and connection.kind.value,
            "fingerprint": connection.fingerprint,
            "next_attempt_at": connection.next_attempt_at,
            "identity": connection.identity,
        }
        current.append(state | details)
        changes.append(state | {"worker": connection.worker, "at": now})
    await transaction.execute(upsert(workers), current)
    await transaction.execute(sa.insert(connection_changes), changes)


async def remove_connection(transaction: Transaction, worker: str, now: datetime) -> None:
    await transaction.execute(sa.delete(workers).where(workers.c.name == worker))
    await transaction.execute(
        sa.insert(connection_changes).values(
            worker=worker,
            at=now,
            reason="Removed",
            message="The MultiKueueCluster was deleted",
            failed_attempts=0,
        )
    )


async def record_collection(
    transaction: Transaction, worker: str, resource: Resource, orphan: Meta, now: datetime
) -> None:
    row = {"at": now, "worker": worker, "kind": resource.kind, "uid": orphan.uid} | orphan.key._asdict()
    await transaction.execute(sa.insert(collections), row)
