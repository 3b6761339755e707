"""Questions about workloads and attempts that have left the leader's memory."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from hub.api.resources import Key
from hub.lifecycle.model.records import Outcome
from hub.store.db.database import Transaction
from hub.store.schema.tables import attempts, workloads


def _any_of(values: Collection[str]) -> sa.ColumnElement[bool]:
    """One parameter, however many values there are."""
    return sa.any_(sa.literal(list(values), sa.ARRAY(sa.Text)))


async def known_attempts(transaction: Transaction, ids: Collection[str]) -> set[str]:
    storable = [each for each in ids if "\0" not in each]
    return set(await transaction.scalars(sa.select(attempts.c.id).where(attempts.c.id == _any_of(storable))))


async def reopen_finished(transaction: Transaction, job_uids: Collection[str]) -> list[str]:
    """Makes the hub write their stored results again, instead of running them again. Gives the workloads' ids."""
    other = workloads.alias()
    namesake = (other.c.namespace == workloads.c.namespace) & (other.c.name == workloads.c.name)
    has_successor = sa.exists().where(namesake, ~other.c.closed | (other.c.ended_at > workloads.c.ended_at))
    finished = workloads.c.closed & workloads.c.final_status.is_not(None)
    statement = sa.update(workloads).where(workloads.c.source_uid == _any_of(job_uids), finished, ~has_successor)
    return list(await transaction.scalars(statement.values(closed=False).returning(workloads.c.id)))


async def abandoned_attempts(transaction: Transaction, job_uids: Collection[str]) -> list[tuple[str, str]]:
    """The worker and the job's UID, for each that had started and was out of sight when its job was deleted."""
    query = (
        sa.select(attempts.c.worker, workloads.c.source_uid)
        .select_from(workloads.join(attempts))
        .where(workloads.c.source_uid == _any_of(job_uids), attempts.c.outcome == Outcome.DELETED.value)
        .where(attempts.c.started_at.is_not(None), attempts.c.unseen_since.is_not(None))
        .order_by(attempts.c.worker, workloads.c.source_uid)
    )
    return [(worker, job_uid) for worker, job_uid in await transaction.execute(query)]


async def sent_since(transaction: Transaction, worker: str, since: datetime | None) -> list[tuple[str, Key]]:
    """The kind and name of each job with an attempt on the worker that had not ended by then."""
    unconfirmed = attempts.c.ended_at.is_(None) | (attempts.c.ended_at >= since if since else sa.false())
    query = (
        sa.select(workloads.c.job_kind, workloads.c.namespace, workloads.c.job_name)
        .select_from(workloads.join(attempts))
        .where(attempts.c.worker == worker, unconfirmed)
        .distinct()
    )
    return [(kind, Key(namespace, name)) for kind, namespace, name in await transaction.execute(query)]
