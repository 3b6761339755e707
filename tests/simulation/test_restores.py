"""Restores at moments that seeded faults seldom meet."""

import asyncio

from hub.api import keys, resources
from tests.simulation.network import Fate, Trouble
from tests.simulation.run import play
from tests.support import manifests


def test_an_admission_that_ended_in_lost_commits_does_not_start_past_the_quota(virtual_postgres):
    async def scenario(world):
        manager, worker, database = world.manager, world.workers["calm"], world.database

        def submit(name):
            job = manifests.job(name, "calm", "sleep 999; exit 0", requests={"cpu": "1"}, suspend=True)
            job["spec"] |= {"parallelism": world.team_cpus, "managedBy": keys.MULTIKUEUE}
            manager.add(resources.JOBS, name, "calm", metadata=job["metadata"], spec=job["spec"])

        def set_active(name, active):
            (key,) = (key for key in manager.api.objects["workloads"] if key[1].startswith(f"job-{name}-"))
            manager.api.patch("workloads", key, {"spec": {"active": active}})

        async def states():
            while not database.is_idle:  # noqa: ASYNC110 - virtual time.
                await asyncio.sleep(0.001)
            return dict(map(tuple, database.postgres.rows("SELECT job_name, state FROM report.workloads")))

        await asyncio.sleep(5)
        world.network.troubles.append(Trouble(worker, (Fate.LOST,), only_writes=True))
        submit("first")
        await asyncio.sleep(1)
        assert await states() == {"first": "admitted"}
        backup = database.postgres.dump()

        set_active("first", False)
        submit("second")
        await asyncio.sleep(1)
        world.network.troubles.clear()
        await asyncio.sleep(20)
        set_active("first", True)
        await asyncio.sleep(5)
        assert await states() == {"first": "pending", "second": "running"}

        database.restart()
        database.postgres.load(backup)
        await asyncio.sleep(60)
        assert await states() == {"first": "pending", "second": "running"}
        assert list(worker.api.objects["jobs"]) == [("calm", "second")]

    play(virtual_postgres, scenario)
