"""Comparing the stored reservations and attempts with the leader's records."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.lifecycle.model.records import Outcome
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.store.db.database import Transaction
from hub.store.schema.tables import attempts, audits, reservations
from hub.store.state import workloads as stored


class Finding(NamedTuple):
    place: str
    cluster_queue: str
    message: str


async def repair(transaction: Transaction, holders: Sequence[Workload], now: datetime) -> list[Finding]:
    held = {
        row["id"]: row
        for row in (
            await transaction.execute(sa.select(reservations).where(reservations.c.released_at.is_(None)))
        ).mappings()
    }
    query = (
        sa.select(attempts.c.id, reservations.c.cluster_queue).join(reservations).where(attempts.c.ended_at.is_(None))
    )
    live = {row.id: row.cluster_queue for row in await transaction.execute(query)}
    findings, wrong = [], []
    for workload in holders:
        assert workload.reservation
        row, attempt = held.pop(workload.reservation.id, None), workload.live_attempt
        attempt_is_stored = attempt is None or live.pop(attempt.id, None) is not None
        if not (attempt_is_stored and row and stored.says(row, workload, workload.reservation)):
            wrong.append(workload)
            findings.append(
                Finding("database", workload.reservation.cluster_queue, f"what {workload.key} holds was not stored")
            )
    findings += [
        Finding("database", row["cluster_queue"], f"reservation {key} had no holder") for key, row in held.items()
    ]
    findings += [Finding("database", queue, f"attempt {key} had no holder") for key, queue in live.items()]
    if held:
        await transaction.execute(sa.update(reservations).where(reservations.c.id.in_(held)).values(released_at=now))
    if live:
        ending = {"ended_at": now, "outcome": Outcome.LOST.value, "message": "Ended by the audit"}
        await transaction.execute(sa.update(attempts).where(attempts.c.id.in_(live)).values(ending))
    await stored.save(transaction, [WorkloadChange(None, workload, now) for workload in wrong])
    return findings


async def record(transaction: Transaction, findings: Sequence[Finding], now: datetime) -> None:
    if findings:
        await transaction.execute(sa.insert(audits), [finding._asdict() | {"at": now} for finding in findings])
