"""What has changed since the last cycle. Informers and actors post here, and only the cycle takes it."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.transitions.observation import Rejection
from hub.scheduling.cache.pending_queue import Gate


class BacklogState(NamedTuple):
    gates: Mapping[str, Sequence[Gate]]
    """By ClusterQueue."""
    counts: Counter[Key]
    """By LocalQueue and by ClusterQueue."""


@dataclass
class Dirty:
    workloads: dict[Key, None] = field(default_factory=dict)
    """An ordered set, like the next two."""
    attempts: dict[str, None] = field(default_factory=dict)
    workers: dict[str, None] = field(default_factory=dict)
    namespaces: set[str] = field(default_factory=set)
    faults: dict[Key, Exception] = field(default_factory=dict)
    rejections: dict[str, Rejection | None] = field(default_factory=dict)
    """By attempt. None withdraws an earlier one."""
    forgotten: set[str] = field(default_factory=set)
    backlog: BacklogState | None = None
    everything: bool = False
    room: bool = False
    audit: bool = False


class DirtySet:
    def __init__(self) -> None:
        self._dirty = Dirty()
        self._arrived = asyncio.Event()

    def wake(self) -> None:
        self._arrived.set()

    def workload_changed(self, key: Key) -> None:
        self._dirty.workloads[key] = None
        self.wake()

    def fault(self, key: Key, error: Exception) -> None:
        """An actor has met an error that it did not expect."""
        self._dirty.faults[key] = error
        self.workload_changed(key)

    def attempt_changed(self, attempt: str) -> None:
        self._dirty.attempts[attempt] = None
        self.wake()

    def worker_changed(self, name: str) -> None:
        self._dirty.workers[name] = None
        self.capacity_changed()

    def namespace_changed(self, name: str) -> None:
        self._dirty.namespaces.add(name)
        self.wake()

    def capacity_changed(self) -> None:
        self._dirty.room = True
        self.wake()

    def everything_changed(self) -> None:
        self._dirty.everything = True
        self.wake()

    def audit_is_due(self) -> None:
        self._dirty.audit = True
        self.wake()

    def rejected(self, attempt: str, rejection: Rejection | None) -> None:
        self._dirty.rejections[attempt] = rejection
        self.attempt_changed(attempt)

    def attempt_forgotten(self, attempt: str) -> None:
        """An operator has given up waiting for it to stop."""
        self._dirty.forgotten.add(attempt)
        self.attempt_changed(attempt)

    def backlog_changed(self, state: BacklogState) -> None:
        self._dirty.backlog = state
        self.wake()

    async def take(self) -> Dirty:
        await self._arrived.wait()
        self._arrived.clear()
        dirty, self._dirty = self._dirty, Dirty()
        return dirty
