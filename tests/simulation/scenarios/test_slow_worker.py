"""A slow worker uses up only its own budget of calls."""

import asyncio

from hub.api import keys, resources
from tests.simulation.infrastructure.api_server import condition
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.run import play
from tests.support.objects import manifests


def submit(world, name, worker, cpu):
    job = manifests.job(name, "calm", "sleep 3; exit 0", requests={"cpu": cpu}, suspend=True)
    job["spec"]["managedBy"] = keys.MULTIKUEUE
    job["metadata"]["annotations"] = {"federation.hub/clusters": worker}
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": cpu}
    world.manager.add(resources.JOBS, name, "calm", metadata=job["metadata"], spec=job["spec"])


def test_P7_a_flood_of_starts_on_a_slow_worker_delays_no_other_workers_status_or_clean_up(virtual_postgres):
    async def scenario(world):
        manager, healthy = world.manager.api, world.workers["calm"].api
        slow = next(worker for worker in world.workers.values() if worker.name != "calm")
        manager.patch("multikueueconfigs", ("", "calm"), {"spec": {"clusters": ["calm", slow.name]}})
        await asyncio.sleep(5)
        world.network.troubles.append(Trouble(slow, (Fate.SLOW,), only_writes=True))
        for number in range(60):
            submit(world, f"flood-{number}", slow.name, cpu="0")
        await asyncio.sleep(1)
        submit(world, "quick", "calm", cpu="1")

        await asyncio.sleep(2.5)
        assert manager.get("jobs", ("calm", "quick"))["status"]["active"] == 1
        await asyncio.sleep(3)
        (workload,) = (each for (_, name), each in manager.objects["workloads"].items() if "quick" in name)
        assert condition(workload, "Finished")
        assert not (workload["metadata"].get("finalizers") or healthy.objects["jobs"])
        admitted = [each for each in manager.objects["workloads"].values() if condition(each, "Admitted")]
        assert (len(admitted), len(slow.api.objects["jobs"]) < 30) == (61, True)

    play(virtual_postgres, scenario)
