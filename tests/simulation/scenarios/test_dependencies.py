"""Dependencies over spans of time that only a virtual clock makes cheap."""

import asyncio

from hub.api import keys, resources
from hub.lifecycle.model.backlog import GroupKey
from tests.simulation.actors.tenants import Tenants
from tests.simulation.infrastructure.cluster import result_of
from tests.simulation.run import play
from tests.support.objects import manifests


def submit(world, name, command="sleep 1; exit 0", after="", after_any="", **options):
    job = manifests.job(name, "calm", command, suspend=True, managedBy=keys.MULTIKUEUE, **options)
    metadata = job["metadata"] | {"annotations": {keys.AFTER: after, keys.AFTER_ANY: after_any}}
    world.manager.add(resources.JOBS, name, "calm", metadata=metadata, spec=job["spec"])


def reason(world, name):
    query = "SELECT reason FROM hub.workloads WHERE job_name = %s ORDER BY submitted_at DESC"
    return world.database.postgres.rows(query, name)[0].reason


def test_an_earlier_success_does_not_count_while_the_watch_has_yet_to_show_the_new_job(virtual_postgres):
    async def scenario(world):
        submit(world, "prepare")
        await asyncio.sleep(10)
        assert reason(world, "prepare") == "Succeeded"
        world.manager.api.delete("jobs", ("calm", "prepare"))
        await asyncio.sleep(2)
        submit(world, "train", after="prepare")
        await asyncio.sleep(1)
        watches = [watch for call, watch in world.network.open_watches(world.manager) if call.request.plural == "jobs"]
        for watch in watches:
            watch.stall(is_stalled=True)
        submit(world, "prepare", "sleep 1; exit 1")
        await asyncio.sleep(25)
        assert reason(world, "train") == "AwaitingDependencies"
        for watch in watches:
            watch.stall(is_stalled=False)
        await asyncio.sleep(10)
        assert reason(world, "train") == "DependencyFailed"

    play(virtual_postgres, scenario)


def test_verdicts_outlast_the_leader_and_the_history(virtual_postgres):
    async def scenario(world):
        api = world.manager.api
        submit(world, "good")
        submit(world, "bad", "sleep 1; exit 1")
        await asyncio.sleep(5)
        api.patch("clusterqueues", ("", "calm"), {"spec": {"stopPolicy": "Hold"}})
        submit(world, "met", after="good")
        submit(world, "unmet", after="bad")
        await asyncio.sleep(15)
        for name in ("good", "bad"):
            api.delete("jobs", ("calm", name))
        await asyncio.sleep(5)
        world.leader.kill()
        world.database.postgres.driver.execute("DELETE FROM hub.workloads WHERE closed")
        world.start_replica()
        api.patch("clusterqueues", ("", "calm"), {"spec": {"stopPolicy": "None"}})
        await asyncio.sleep(60)
        assert result_of(api.get("jobs", ("calm", "met"))) == "Complete"
        assert reason(world, "unmet") == "DependencyFailed"

    play(virtual_postgres, scenario)


def test_a_job_that_the_hub_stops_at_its_time_limit_has_ended_and_not_succeeded(virtual_postgres):
    async def scenario(world):
        limited = {"labels": {keys.MAX_EXECUTION_TIME: "3"}, "pod": {"terminationGracePeriodSeconds": 1}}
        submit(world, "train", "sleep 999; exit 0", **limited)
        submit(world, "resume", after_any="train")
        submit(world, "report", after="train")
        await asyncio.sleep(15)
        assert [reason(world, name) for name in ("resume", "report")] == ["Succeeded", "DependencyFailed"]

    play(virtual_postgres, scenario)


def test_a_submission_has_not_succeeded_if_the_history_has_lost_one_of_its_results(virtual_postgres):
    async def scenario(world):
        tenants = Tenants(world)
        for name in ("whole", "holed"):
            new = [tenants.new_job("calm", f"{name}-{n}", seconds=1, pods=1, cpus=1) for n in range(2)]
            for _, manifest in new:
                manifest["spec"]["template"] = manifests.job("any", "calm", "sleep 1; exit 0")["spec"]["template"]
            await tenants.store(name, GroupKey("calm", "Job", "queue", None, 0, "alike"), new)
        await asyncio.sleep(20)
        world.database.postgres.driver.execute("DELETE FROM hub.workloads WHERE job_name = 'holed-1' AND closed")
        submit(world, "first", after="whole")
        submit(world, "second", after="holed")
        await asyncio.sleep(20)
        assert [reason(world, name) for name in ("first", "second")] == ["Succeeded", "DependencyFailed"]

    play(virtual_postgres, scenario)
