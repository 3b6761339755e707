"""Notices a scheduler that undoes its own decisions for ever. On a virtual clock, no time would pass to end that."""

from datetime import datetime

from hub.api.resources import Key
from hub.errors import HubError
from hub.lifecycle.model.workload import Workload

_MOST_PASSES_IN_VAIN = 500


class LivelockError(HubError):
    """The simulation cannot get past one moment."""


class Progress:
    """It is progress if time passes, a workload ends, or one is admitted for the first time at this moment."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._admitted: set[Key] = set()
        self._passes_in_vain = 0
        self._last_changed: Workload | None = None

    def note(self, workload: Workload) -> None:
        self._last_changed = workload
        if workload.ended_at:
            self._passes_in_vain = 0
        elif workload.admitted_at and workload.key not in self._admitted:
            self._admitted.add(workload.key)
            self._passes_in_vain = 0

    def begin_pass(self, now: datetime) -> None:
        if now > self._now:
            self._now, self._admitted, self._passes_in_vain = now, set(), 0
        self._passes_in_vain += 1
        if self._passes_in_vain > _MOST_PASSES_IN_VAIN:
            where = f" in ClusterQueue {self._last_changed.cluster_queue}" if self._last_changed else ""
            raise LivelockError(
                f"the simulation cannot get past {now:%Y-%m-%d %H:%M:%S} UTC, since the scheduler keeps undoing its "
                f"decisions{where}. That is a fault in the hub: please report it with these files"
            )
