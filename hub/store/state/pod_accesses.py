"""The record of who entered which pod."""

from dataclasses import asdict, dataclass
from typing import Literal

import sqlalchemy as sa

from hub.api.aggregated.streams import Action
from hub.store.db.database import Transaction
from hub.store.schema.report_tables import pod_accesses

_LONGEST_PROGRAM = 256


@dataclass(frozen=True, kw_only=True)
class PodAccess:
    username: str
    action: Action
    via: Literal["hub", "node"]
    worker: str
    namespace: str
    pod: str
    container: str | None = None
    program: str | None = None
    """The first word of the command. The rest may hold secrets, and dashboards read this table."""
    job_kind: str | None = None
    job_name: str | None = None
    attempt_id: str | None = None


async def add(transaction: Transaction, access: PodAccess) -> None:
    row = asdict(access) | {"program": access.program and access.program[:_LONGEST_PROGRAM]}
    await transaction.execute(sa.insert(pod_accesses).values(row))
