"""How far the leader had seen the manager when it last committed.

A cache that has come as far is no older than anything stored, so its holder can lead without a new list.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.store.db.batches import Rows, Write
from hub.store.db.database import Transaction
from hub.store.schema.tables import settings

_NAME = "sight"
_SAVE = Write.upserting(settings)
_LOAD = sa.select(
    sa.select(settings.c.value).where(settings.c.name == _NAME).scalar_subquery(), sa.func.pg_postmaster_start_time()
)


class WatchCheckpoint(NamedTuple):
    versions: Mapping[str, int]
    """By kind."""
    commits: int
    server_started_at: datetime

    def continues(self, earlier: "WatchCheckpoint") -> bool:
        """False if the database may have lost commits in between."""
        return self.server_started_at == earlier.server_started_at and self.commits >= earlier.commits


async def load_checkpoint(transaction: Transaction) -> WatchCheckpoint:
    stored, server_started_at = (await transaction.execute(_LOAD)).one()
    versions, commits = json.loads(stored) if stored else ({}, 0)
    return WatchCheckpoint(versions, commits, server_started_at)


def checkpoint_rows(versions: Mapping[str, int], commits: int) -> dict[Write, Rows]:
    return {_SAVE: [{"name": _NAME, "value": json.dumps([versions, commits])}]}
