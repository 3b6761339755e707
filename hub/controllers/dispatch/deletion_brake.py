"""The brake on deleting running jobs whose owner's deletion the hub did not see.

A few such jobs are ordinary orphans. Many mean that the hub is looking at the wrong manager, or an
empty one. Each waits a moment first, so that those on all workers are counted together.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import structlog

from hub import clock
from hub.api.resources import Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.lifecycle.transitions.observation import Reachability
from hub.store.leader import settings

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_GATHER_SECONDS = 2
# How long a worker that is still connecting, and may have more, is waited for.
_CONNECTING_SECONDS = 10
_SETTING = "brake"


@dataclass(frozen=True)
class Suspect:
    worker: str
    kind: str
    key: Key
    remains: Callable[[], bool]
    """False once the job has gone, or its owner is back."""
    proceed: Callable[[], None]
    since: float = field(default_factory=clock.monotonic)


class DeletionBrake(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self.engaged = False
        self._most = self._config.multi_kueue.max_unseen_deletions
        self._pass_seconds = self._config.multi_kueue.gc_interval.total_seconds()
        self._waiting: dict[str, Suspect] = {}
        self._cleared: dict[str, Suspect] = {}
        self._recent: deque[float] = deque()
        self._began = clock.monotonic()

    def allows(self, identity: str, suspect: Suspect) -> bool:
        """If not, `suspect.proceed` is called once it does."""
        if identity in self._cleared:
            return True
        if identity not in self._waiting or not self._waiting[identity].remains():
            self._waiting[identity] = suspect
            if self.engaged:
                self._topics.worker_changed.publish(suspect.worker)
        return False

    def held(self) -> list[Suspect]:
        return [suspect for suspect in self._waiting.values() if suspect.remains()] if self.engaged else []

    def holds_on(self, worker: str) -> bool:
        return self.engaged and any(each.worker == worker and each.remains() for each in self._waiting.values())

    async def release(self) -> None:
        if self.engaged:
            self._clear(list(self._waiting))
            await self._set(engaged=False)

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self.engaged = await settings.read(transaction, _SETTING) == "engaged"

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for key in [key for key, suspect in self._waiting.items() if not suspect.remains()]:
                self._topics.worker_changed.publish(self._waiting.pop(key).worker)
            self._cleared = {key: suspect for key, suspect in self._cleared.items() if suspect.remains()}
            await self._review(clock.monotonic())

    async def _review(self, now: float) -> None:
        while self._recent and self._recent[0] < now - self._pass_seconds:
            self._recent.popleft()
        if self.engaged:
            # What it holds on a worker that cannot be seen just now may well be there still.
            surveyed = all(connector.session and connector.session.accepting for connector in self._connections)
            if not self._waiting and surveyed and now > self._began + _GATHER_SECONDS:
                await self._set(engaged=False)
        elif self._waiting and len(self._waiting) + len(self._recent) > self._most:
            await self._set(engaged=True)
            log.warning("brake engaged: too many running jobs have lost their owner", jobs=len(self._waiting))
        elif self._waiting:
            connecting = any(connector.reach is Reachability.CONNECTING for connector in self._connections)
            wait = _CONNECTING_SECONDS if connecting else _GATHER_SECONDS
            ripe = [key for key, suspect in self._waiting.items() if suspect.since + wait <= now]
            self._recent.extend(now for _ in ripe)
            self._clear(ripe)

    def _clear(self, identities: list[str]) -> None:
        for identity in identities:
            suspect = self._cleared[identity] = self._waiting.pop(identity)
            suspect.proceed()

    async def _set(self, *, engaged: bool) -> None:
        self.engaged = engaged
        async with self._lease.transaction() as transaction:
            await settings.write(transaction, _SETTING, "engaged" if engaged else "released")
        self._topics.brake_changed.publish(None)
