"""Where each worker's own RuntimeClasses let pods run.

The worker's role allows only `get`, so a class is read when a waiting job names it, and again while jobs do.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import structlog

from hub import clock
from hub.api.resources import RUNTIME_CLASSES, Key
from hub.api.text import one_line
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.session import WorkerSession
from hub.errors import ForbiddenError
from hub.jobs.pods.constraints import PodSetInfo
from hub.scheduling.placement.worker_snapshot import READING_RUNTIME_CLASS, Unusable

log = structlog.get_logger()

_TICK_SECONDS = 1
_BELIEVED_SECONDS = 30
_LOOK_AGAIN_SECONDS = 3
_FORGOTTEN_SECONDS = 600


@dataclass
class _Reading:
    session: WorkerSession
    wanted_at: float = 0
    due_at: float = 0
    rejection: Unusable | None = READING_RUNTIME_CLASS


class RuntimeClasses(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._readings: dict[tuple[str, str], _Reading] = {}
        self._asked = asyncio.Event()

    def problem(self, session: WorkerSession, name: str) -> Unusable | None:
        """None once the worker's inventory has the class, or the hub knows that it cannot read it."""
        reading = self._readings.get((session.name, name))
        return reading.rejection if reading and reading.session is session else READING_RUNTIME_CLASS

    def look_up(self, worker: str, name: str) -> None:
        if (session := self._connections.session(worker)) is None:
            return
        reading = self._readings.get((worker, name))
        if reading is None or reading.session is not session:
            reading = self._readings[worker, name] = _Reading(session)
            self._asked.set()
        reading.wanted_at = clock.monotonic()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._asked.wait(), _TICK_SECONDS)
                self._asked.clear()
                now = clock.monotonic()
                for (worker, name), reading in list(self._readings.items()):
                    if self._connections.session(worker) is not reading.session:
                        del self._readings[worker, name]
                    elif now > reading.wanted_at + _FORGOTTEN_SECONDS:
                        del self._readings[worker, name]
                        self._dirty_set.capacity_changed()  # A job that still waits for it asks again.
                    elif now >= reading.due_at:
                        reading.due_at = float("inf")
                        tasks.create_task(self._read(name, reading))

    async def _read(self, name: str, reading: _Reading) -> None:
        session, rejection = reading.session, None
        known = session.nodes.inventory.runtime_classes
        before = (reading.rejection, known.get(name))
        try:
            if found := await session.cluster.get(RUNTIME_CLASSES, Key("", name)):
                known[name] = PodSetInfo.of_runtime_class(found)
            else:
                rejection = Unusable(f"{RUNTIME_CLASSES.kind} {name} does not exist there")
        except ForbiddenError:
            known.pop(name, None)
        except Exception as error:
            # What was read before, or else the manager's class, has to do.
            log.warning("cannot read a RuntimeClass", worker=session.name, error=one_line(str(error)))
        reading.rejection = rejection
        reading.due_at = clock.monotonic() + (_LOOK_AGAIN_SECONDS if rejection else _BELIEVED_SECONDS)
        if (rejection, known.get(name)) != before:
            self._dirty_set.capacity_changed()
