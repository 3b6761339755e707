"""What has changed since the last cycle. Observers and actors post here; only the cycle takes the news."""

import asyncio
from dataclasses import dataclass, field

from hub.api.resources import Key
from hub.lifecycle.transitions.observation import Rejection, Step


@dataclass
class Dirty:
    workloads: dict[Key, None] = field(default_factory=dict)
    """An ordered set."""
    attempts: set[str] = field(default_factory=set)
    workers: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    faults: dict[Key, Exception] = field(default_factory=dict)
    everything: bool = False
    room: bool = False
    audit: bool = False


class DirtySet:
    def __init__(self) -> None:
        self._news = Dirty()
        self._arrived = asyncio.Event()
        self.refusals: dict[str, Rejection] = {}
        """By attempt."""
        self.forgotten: set[str] = set()
        """Attempts whose stop an operator has given up waiting for."""

    def wake(self) -> None:
        self._arrived.set()

    def workload_changed(self, key: Key) -> None:
        self._news.workloads[key] = None
        self.wake()

    def fault(self, key: Key, error: Exception) -> None:
        """An actor has met an error that it did not expect."""
        self._news.faults[key] = error
        self.workload_changed(key)

    def attempt_changed(self, attempt: str) -> None:
        self._news.attempts.add(attempt)
        self.wake()

    def worker_changed(self, name: str) -> None:
        self._news.workers.add(name)
        self.capacity_changed()

    def namespace_changed(self, name: str) -> None:
        self._news.namespaces.add(name)
        self.wake()

    def capacity_changed(self) -> None:
        self._news.room = True
        self.wake()

    def everything_changed(self) -> None:
        self._news.everything = True
        self.wake()

    def audit_is_due(self) -> None:
        self._news.audit = True
        self.wake()

    def refused(self, attempt: str, message: str, *, passing: bool = False, step: Step = Step.START) -> None:
        if self.refusals.get(attempt) != (rejection := Rejection(message, passing, step)):
            self.refusals[attempt] = rejection
            self.attempt_changed(attempt)

    def relented(self, attempt: str) -> None:
        """What was refused has since been done."""
        if self.refusals.pop(attempt, None):
            self.attempt_changed(attempt)

    async def take(self) -> Dirty:
        await self._arrived.wait()
        self._arrived.clear()
        news, self._news = self._news, Dirty()
        return news
