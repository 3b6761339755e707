"""What an admin plans in some seeds: Backfill with time limits, Reservations and maintenance windows."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hub.api import resources
from hub.api.extensions import annotations
from hub.api.meta import timestamp
from tests.simulation.world import TEAMS


@dataclass(eq=False)
class Window:
    """A Reservation, or a worker's maintenance."""

    plural: str
    name: str
    start: datetime
    end: datetime
    declared_at: float
    team: str | None = None
    cpus: int = 0
    known_since: dict = field(default_factory=dict)
    """By process."""

    @property
    def text(self):
        return f"{timestamp(self.start)}/{timestamp(self.end)}"


def reserve(world, name, team, cpus, start, seconds):
    spec = {"clusterQueue": team, "flavor": "default", "resources": {"cpu": cpus}}
    world.manager.add(resources.RESERVATIONS, name, spec=spec | {"start": timestamp(start), "duration": f"{seconds}s"})


def annotate(world, plural, name, changes):
    world.manager.api.patch(plural, ("", name), {"metadata": {"annotations": changes}})


class Plans:
    def __init__(self, world):
        self.windows = []
        self._world = world
        self._random = world.random
        self._reserved_until = world.loop.now()
        for team in self._random.sample(TEAMS, self._random.choice((1, 1, 2))):
            annotate(world, "clusterqueues", team, {annotations.QUEUEING.key: "Backfill"})
            world.tell("admin", f"{team} backfills")
        self._reserve()
        self._plan_maintenance()

    async def work(self, seconds):
        for _ in range(self._random.randint(0, 3)):
            await asyncio.sleep(self._random.uniform(0, seconds / 3))
            self._random.choice((self._reserve, self._plan_maintenance))()

    def stands(self, window):
        """A restore of the manager can take it away."""
        found = self._world.manager.api.get(window.plural, ("", window.name))
        return bool(found) and (bool(window.team) or window.text in self._maintenance_of(window.name))

    def _times(self, after):
        start = after.replace(microsecond=0) + timedelta(seconds=self._random.randint(1, 15))
        return start, start + timedelta(seconds=self._random.randint(3, 15)), self._world.loop.time()

    def _reserve(self):
        """None overlaps another, so none is refused. Most are beyond what the queue could take back by preemption."""
        world, team = self._world, self._random.choice(TEAMS)
        times = self._times(max(self._reserved_until, world.loop.now()))
        cpus = self._random.randint(world.team_cpus - 1, len(TEAMS) * world.team_cpus)
        self.windows.append(window := Window("reservations", f"plan-{len(self.windows)}", *times, team, cpus))
        self._reserved_until = window.end
        reserve(world, window.name, team, cpus, window.start, (window.end - window.start).seconds)
        world.tell("admin", f"reserves {cpus} CPUs for {team}, {window.text}")

    def _plan_maintenance(self):
        worker = self._random.choice(self._world.shared_workers).name
        self.windows.append(window := Window("multikueueclusters", worker, *self._times(self._world.loop.now())))
        listed = f"{self._maintenance_of(worker)}\n{window.text}"
        annotate(self._world, window.plural, worker, {annotations.MAINTENANCE.key: listed})
        self._world.tell("admin", f"plans maintenance of {worker}, {window.text}")

    def _maintenance_of(self, worker):
        found = self._world.manager.api.get("multikueueclusters", ("", worker))
        return found["metadata"].get("annotations", {}).get(annotations.MAINTENANCE.key, "")
