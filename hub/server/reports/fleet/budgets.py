"""Whose budgets a viewer sees: those of the queues that they may list, and of the ClusterQueues behind their own."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, LOCAL_QUEUES, RESOURCE_FLAVORS, Key
from hub.controllers.state.config_cache import ConfigCache
from hub.scheduling.config.policy import Policy
from hub.server.reports.fleet.own_queues import open_to
from hub.server.viewer import Viewer
from hub.store.db.database import Transaction
from hub.store.queries.accounting import budgets


@dataclass(frozen=True)
class BudgetScope:
    cluster_queues: Collection[str] | None
    """None for all."""
    namespace: str | None
    """Of the LocalQueues. None is all, and "" is none."""
    sees_flavors: bool

    @classmethod
    async def of(cls, viewer: Viewer, config_cache: ConfigCache, asked: str, home: str) -> Self:
        """`asked` is the namespace that they named, and `home` that or else their own. Either may be empty."""
        own = home if home and await viewer.may("list", LOCAL_QUEUES, home) else ""
        return cls(
            None if await viewer.may("list", CLUSTER_QUEUES) else open_to(config_cache, own).keys(),
            None if not asked and await viewer.may("list", LOCAL_QUEUES) else own,
            await viewer.may("list", RESOURCE_FLAVORS),
        )

    def __contains__(self, queue: Key) -> bool:
        if queue.namespace:
            return self.namespace in (None, queue.namespace)
        return self.cluster_queues is None or queue.name in self.cluster_queues

    async def budgets(self, transaction: Transaction, policy: Policy) -> list[Json] | None:
        if self.cluster_queues is not None and self.namespace == "":
            return None
        found = await budgets.standing(transaction, self.namespace)
        return [each | {"clusterQueue": _charged(queue_of(each), policy)} for each in found if queue_of(each) in self]


def _charged(queue: Key, policy: Policy) -> str | None:
    if not queue.namespace:
        return queue.name
    local_queue = policy.local_queues.get(queue)
    return local_queue.cluster_queue if local_queue else None


def queue_of(budget: Json) -> Key:
    return Key(budget["namespace"] or "", budget["queue"])
