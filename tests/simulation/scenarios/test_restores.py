"""Restores at moments that seeded faults seldom meet."""

import asyncio
from unittest import mock

import pytest

from hub.api import keys, resources
from hub.controllers.cycle import cycle
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from tests.simulation.actors.tenants import Tenants
from tests.simulation.checkers.checker import Checker
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.run import play
from tests.support.objects import manifests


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


def test_a_job_that_is_adopted_while_stale_ones_are_looked_for_is_not_taken_for_one(virtual_postgres):
    def late(method, seconds):
        async def call(*arguments):
            await asyncio.sleep(seconds)
            return await method(*arguments)

        return call

    async def scenario(world):
        for name in ("first", "second"):
            job = manifests.job(name, "calm", "sleep 999; exit 0", suspend=True, managedBy=keys.MULTIKUEUE)
            world.manager.add(resources.JOBS, name, "calm", metadata=job["metadata"], spec=job["spec"])
        await asyncio.sleep(5)
        copies = world.workers["calm"].api.objects["jobs"]
        before = [copy["metadata"]["uid"] for copy in copies.values()]

        # The suspects are chosen between the two adoptions, and the database is asked about them after both.
        with (
            mock.patch.object(cycle, "_BATCH", 1),
            mock.patch.object(cycle.Cycle, "_advance_all", late(cycle.Cycle._advance_all, 1)),
            mock.patch.object(GarbageCollector, "_known", late(GarbageCollector._known, 4)),
        ):
            world.database.restart()
            world.database.postgres.load(world.database.postgres.empty)
            await asyncio.sleep(40)
        assert [copy["metadata"]["uid"] for copy in copies.values()] == before
        assert [row.state for row in world.database.postgres.rows("SELECT state FROM hub.workloads")] == ["running"] * 2

    play(virtual_postgres, scenario)


@pytest.mark.parametrize(("by_someone_else", "broken"), [(True, []), (False, ["P1"])])
def test_a_job_whose_result_is_gone_everywhere_runs_again_which_only_anothers_deletion_excuses(
    virtual_postgres, by_someone_else, broken
):
    async def scenario(world):
        checker = Checker(world, tenants := Tenants(world))
        worker, database = world.workers["calm"].api, world.database
        await asyncio.sleep(5)
        job, manifest = tenants.new_job("calm", seconds=5, pods=1, cpus=1)
        tenants.create(job, manifest)
        await asyncio.sleep(2)
        dump, backup = database.postgres.dump(), checker.backup(is_empty=False)

        world.network.troubles.append(Trouble(world.manager, (Fate.FAILED,), only_writes=True))
        await asyncio.sleep(6)
        assert job.stored_result and not job.shown_result
        database.restart()
        database.postgres.load(dump)
        checker.database_restored(backup)
        if by_someone_else:
            checker.someone_deletes(worker.get("jobs", ("calm", job.name)))
        worker.delete("jobs", ("calm", job.name), "Background")

        await asyncio.sleep(10)
        world.network.troubles.clear()
        await asyncio.sleep(60)
        assert len(job.attempts) == 2 and job.shown_result
        assert [violation.promise for violation in checker.violations] == broken

    play(virtual_postgres, scenario)
