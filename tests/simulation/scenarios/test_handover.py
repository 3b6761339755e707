"""Jobs that are slow on their way from the backlog to the cycle."""

import asyncio
from contextlib import asynccontextmanager
from unittest import mock

from hub.api import keys
from hub.api.aggregated.backlog import Action
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment
from hub.controllers.state.dirty_set import DirtySet
from hub.kube.informer import Informer
from hub.lifecycle.model.backlog import GroupKey
from hub.store.backlog.changing import Selection
from tests.simulation.actors.tenants import Tenants
from tests.simulation.run import play

GROUP = GroupKey("calm", "Job", "queue", None, 0, "alike")


def points(tenants, count):
    return [tenants.new_job("calm", seconds=500, pods=1, cpus=1) for _ in range(count)]


def recorded(world):
    query = "SELECT state, id IN (SELECT id FROM hub.submissions) AS is_first_point FROM hub.workloads"
    return [tuple(row) for row in world.database.postgres.rows(query)]


@asynccontextmanager
async def without_news_of_jobs(world):
    """As after a restore of the manager: the watch is silent, and the answer to a write seems too old to take in."""
    await asyncio.sleep(3)
    watches = [watch for call, watch in world.network.open_watches(world.manager) if call.request.plural == "jobs"]
    for watch in watches:
        watch.stall(is_stalled=True)
    with mock.patch.object(Informer, "wrote", return_value=None):
        yield
    for watch in watches:
        watch.stall(is_stalled=False)


def test_a_job_stays_under_its_cap_however_long_the_cycle_takes_to_get_to_it(virtual_postgres):
    async def slowly(dirty_set, take=DirtySet.take):
        await asyncio.sleep(25)
        return await take(dirty_set)

    async def scenario(world):
        tenants = Tenants(world)
        with mock.patch.object(DirtySet, "take", slowly):
            await tenants.store("sweep", GROUP, points(tenants, 3), max_running=1)
            await asyncio.sleep(20)
        await asyncio.sleep(20)
        assert recorded(world) == [("running", True)]

    play(virtual_postgres, scenario)


def test_a_job_that_lands_after_its_hold_waits_for_the_release_and_then_runs_once(virtual_postgres):
    async def scenario(world):
        tenants = Tenants(world)
        ((job, manifest),) = new = points(tenants, 1)
        await tenants.store("sweep", GROUP._replace(on_hold=True), new)
        await asyncio.sleep(3)
        ((job_id,),) = world.database.postgres.rows("SELECT id::text FROM report.backlog")
        manifest["metadata"]["annotations"] = {keys.BACKLOG_ID: job_id}
        tenants.create(job, manifest)
        await asyncio.sleep(30)
        assert recorded(world) == []
        await tenants.order(*order_of(Amendment(Action.RELEASE, Selection("calm", ["Job"], "sweep"))), "releases")
        await asyncio.sleep(30)
        assert recorded(world) == [("running", True)]
        assert not world.database.postgres.rows("SELECT 1 FROM report.backlog")

    play(virtual_postgres, scenario)


def test_a_job_stays_under_its_cap_while_the_cache_lacks_it_and_the_manager_has_it(virtual_postgres):
    async def scenario(world):
        tenants = Tenants(world)
        async with without_news_of_jobs(world):
            await tenants.store("sweep", GROUP, points(tenants, 3), max_running=1)
            await asyncio.sleep(25)
        await asyncio.sleep(10)
        assert recorded(world) == [("running", True)]

    play(virtual_postgres, scenario)


def test_a_job_that_is_deleted_before_the_cache_has_it_makes_way_for_the_next(virtual_postgres):
    async def scenario(world):
        tenants, api = Tenants(world), world.manager.api
        async with without_news_of_jobs(world):
            await tenants.store("sweep", GROUP, points(tenants, 3), max_running=1)
            await asyncio.sleep(3)
            api.delete("jobs", ("calm", "job-1"))
            await asyncio.sleep(15)
            assert list(api.objects["jobs"]) == [("calm", "job-2")]

    play(virtual_postgres, scenario)
