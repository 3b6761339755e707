"""Reservations and maintenance windows through changes of leader, which take seconds each in a sandbox."""

import asyncio
from datetime import timedelta

from hub.api import keys, resources
from hub.api.extensions import annotations
from hub.api.meta import timestamp
from tests.simulation.actors.plans import annotate, reserve
from tests.simulation.infrastructure.api_server import condition
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.run import play
from tests.support.objects import manifests


def statuses(world):
    """Grows by the name and the phase with each write."""
    written = []

    def note(plural, change):
        if plural == "reservations" and change.new and world.network.current_call:
            written.append((change.new["metadata"]["name"], change.new["status"]["phase"]))

    world.manager.api.observers.append(note)
    return written


def replace_leader(world):
    world.leader.kill()
    world.start_replica()


def test_a_reservation_is_written_once_for_each_phase_although_a_new_leader_finds_its_workers_slowly(virtual_postgres):
    async def scenario(world):
        written, start = statuses(world), world.loop.now() + timedelta(seconds=60)
        annotate(world, "clusterqueues", "calm", {annotations.FLEET_SHARE.key: "100%"})
        reserve(world, "whole", "calm", world.worker_cpus, start, 10)
        reserve(world, "yet-more", "calm", 1, start, 5)
        await asyncio.sleep(10)
        assert written == [("whole", "Scheduled"), ("yet-more", "Refused")]

        world.network.troubles.append(Trouble(world.workers["calm"], (Fate.SLOW,)))
        world.later(10, world.network.troubles.clear)
        replace_leader(world)
        await asyncio.sleep(70)
        assert world.leader is world.processes[1]
        assert written[2:] == [("whole", "Active"), ("whole", "Ended")]

    play(virtual_postgres, scenario)


def test_a_granted_reservation_is_at_risk_and_not_refused_while_its_fleet_is_smaller(virtual_postgres):
    async def scenario(world):
        written = statuses(world)
        annotate(world, "clusterqueues", "calm", {annotations.FLEET_SHARE.key: "100%"})
        reserve(world, "whole", "calm", world.worker_cpus, world.loop.now() + timedelta(days=1), 10)
        soon = timestamp(world.loop.now() + timedelta(seconds=10))
        annotate(world, "multikueueclusters", "calm", {annotations.MAINTENANCE.key: f"{soon}/10s"})
        await asyncio.sleep(30)
        assert [phase for _, phase in written] == ["Scheduled", "AtRisk", "Scheduled"]

    play(virtual_postgres, scenario)


def test_a_worker_closes_and_opens_by_itself_under_leaders_that_did_not_see_the_window_begin(virtual_postgres):
    async def scenario(world):
        api, began = world.manager.api, world.loop.now()

        def worker():
            return api.get("multikueueclusters", ("", "calm"))

        def running():
            return [pod["status"]["phase"] for pod in world.workers["calm"].api.objects["pods"].values()]

        job = manifests.job("train", "calm", "sleep 999; exit 0", suspend=True, managedBy=keys.MULTIKUEUE)
        job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        world.manager.add(resources.JOBS, "train", "calm", metadata=job["metadata"], spec=job["spec"])
        await asyncio.sleep(5)
        start = timestamp(began + timedelta(seconds=10))
        annotate(world, "multikueueclusters", "calm", {annotations.MAINTENANCE.key: f"{start}/50s"})
        await asyncio.sleep(4)
        assert (running(), condition(worker(), "Closed")) == (["Running"], None)

        replace_leader(world)
        await asyncio.sleep(30)
        assert (running(), condition(worker(), "Closed")["reason"]) == ([], "Drained")
        assert condition(worker(), "Maintenance") and "cordoned" not in worker()["status"]

        replace_leader(world)
        await asyncio.sleep(20)
        assert running() == []
        await asyncio.sleep(5)
        assert running() == ["Running"]
        assert [each["type"] for each in worker()["status"]["conditions"]] == ["Active"]

    play(virtual_postgres, scenario)
