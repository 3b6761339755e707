"""The hub's pods that are still on their nodes after their attempt has ended.

A job's result can be seen before its pods' end, and an operator stops a finished job's other pods only afterwards.
Taken for someone else's, those pods would seem to stay for ever, and a start reserved on their nodes would be lost.
"""

from collections.abc import Callable
from datetime import datetime

from hub.api.resources import Key
from hub.lifecycle.model.workload import Workload
from hub.scheduling.quota.snapshot import STOP_TIMEOUT

Owner = str | Key
"""An attempt, or on the manager a workload."""


class LingeringPods:
    def __init__(self) -> None:
        self._with_pods: dict[Owner, None] = {}
        self._ended_at: dict[Owner, datetime | None] = {}
        """For those of them that are known to be this hub's: when each was first found to have ended."""

    def add(self, owner: Owner) -> None:
        self._with_pods[owner] = None

    def discard(self, owner: Owner) -> None:
        self._with_pods.pop(owner, None)
        self._ended_at.pop(owner, None)

    def owners(self, record_of: Callable[[Owner], Workload | None], now: datetime) -> list[Owner]:
        """Without those whose pods have stayed so long that they may never go."""
        for owner in self._with_pods:
            workload = record_of(owner)
            if workload and workload.reservation and (owner == workload.key or owner in workload.open_ids):
                self._ended_at[owner] = None
            elif workload or owner in self._ended_at:
                self._ended_at[owner] = self._ended_at.get(owner) or now
        return [owner for owner, since in self._ended_at.items() if since and now < since + STOP_TIMEOUT]
