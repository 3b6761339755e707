"""What is kept of an attempt's containers once its job has left the worker."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from hub.lifecycle.containers import Container
from hub.store.database import Transaction
from hub.store.report_tables import containers
from hub.store.upsert import upsert


class Kept(NamedTuple):
    container: Container
    tail: str | None
    remark: str
    """What is missing of its log, and why."""


async def keep(transaction: Transaction, attempt: str, all_kept: Iterable[Kept]) -> None:
    rows = [
        {"attempt_id": attempt, "tail": tail, "remark": remark}
        | {name: getattr(container, name) for name in ("pod", "name", "node", "exit_code", "reason")}
        for container, tail, remark in all_kept
    ]
    # A job that is still there after a takeover is read again, perhaps with less luck.
    loses_nothing = sa.text("excluded.tail IS NOT NULL OR containers.tail IS NULL")
    await transaction.execute(upsert(containers, only_if=loses_nothing), rows)


async def load(transaction: Transaction, attempt: str) -> list[Container]:
    c = containers.c
    columns = (c.pod, c.name, c.node, c.reason, c.exit_code, c.remark, c.tail.is_not(None))
    rows = await transaction.execute(sa.select(*columns).where(c.attempt_id == attempt).order_by(c.pod, c.name))
    return [Container(*row[:6], has_log=row[6]) for row in rows]


async def tail(transaction: Transaction, attempt: str, container: Container) -> str:
    c = containers.c
    query = sa.select(c.tail).where(c.attempt_id == attempt, c.pod == container.pod, c.name == container.name)
    return await transaction.scalar(query) or ""
