"""The ClusterQueues as the hub last decided against them, for the reports."""

from collections.abc import Collection

import sqlalchemy as sa

from hub.scheduling.config.policy import ClusterQueue
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.schema.tables import cluster_queues


async def replace_cluster_queues(transaction: Transaction, queues: Collection[ClusterQueue]) -> None:
    names = [queue.name for queue in queues]
    await transaction.execute(sa.delete(cluster_queues).where(cluster_queues.c.name.not_in(names)))
    rows = [
        {
            "name": queue.name,
            "cohort": queue.cohort,
            "active": queue.active.holds,
            "reason": queue.active.reason,
            "message": queue.active.message,
            "quotas": [
                {"flavor": flavor, "resource": resource, "nominal": quota.nominal}
                for (flavor, resource), quota in queue.quotas.items()
            ],
        }
        for queue in queues
    ]
    if rows:
        await transaction.execute(upsert(cluster_queues), rows)
