"""Budgets over spans of time that only a virtual clock makes cheap. The team `calm` has four CPUs."""

import asyncio
from datetime import timedelta

from hub.api import keys, resources
from hub.lifecycle.model.backlog import GroupKey
from tests.simulation.actors.budgets import Budget, declare, set_price
from tests.simulation.actors.tenants import Tenants
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.run import play
from tests.simulation.world import OFFER
from tests.support.objects import manifests


def limit(world, cpu_seconds, action="Hold", team="calm"):
    declare(world, Budget(team, True, "cpu", "day", str(cpu_seconds / 3600), action))


def submit(world, name, seconds=999, cpus=1, team="calm", annotations=(), **options):
    options |= {"requests": {"cpu": str(cpus)}, "pod": {"terminationGracePeriodSeconds": 1}}
    job = manifests.job(name, team, f"sleep {seconds}; exit 0", suspend=True, managedBy=keys.MULTIKUEUE, **options)
    metadata = job["metadata"] | {"annotations": dict(annotations)}
    world.manager.add(resources.JOBS, name, team, metadata=metadata, spec=job["spec"])


async def rows(world, query):
    while not world.database.is_idle:  # noqa: ASYNC110 - virtual time.
        await asyncio.sleep(0.001)
    return [tuple(row) for row in world.database.postgres.rows(query)]


async def reasons(world):
    return dict(await rows(world, "SELECT job_name, reason FROM hub.workloads"))


async def seconds_spent(world):
    return round((await rows(world, "SELECT spent * 3600 FROM hub.budgets"))[0][0])


def test_a_spent_budget_holds_until_it_renews_whatever_becomes_of_the_leader_and_the_history(virtual_postgres):
    async def scenario(world):
        world.loop.epoch -= timedelta(seconds=100)
        limit(world, 36)
        submit(world, "first", 10, parallelism=4, completions=4)
        submit(world, "second", 1)
        await asyncio.sleep(20)
        assert await reasons(world) == {"first": "Succeeded", "second": "BudgetSpent"}
        told = await rows(world, "SELECT message FROM hub.workloads WHERE NOT closed")
        assert "0.01 of 0.01 hours of cpu by 2029-12-31 23:58 UTC. It renews on 2030-01-01" in told[0][0]
        world.leader.kill()
        world.database.postgres.run("DELETE FROM hub.workloads WHERE closed; TRUNCATE hub.daily_facet_usage")
        world.start_replica()
        await asyncio.sleep(79)
        assert await rows(world, "SELECT message FROM hub.workloads") == told
        await asyncio.sleep(5)
        assert await reasons(world) == {"second": "Succeeded"}

    play(virtual_postgres, scenario)


def test_stop_ends_a_job_as_its_budget_runs_out_and_a_larger_budget_starts_it_again(virtual_postgres):
    async def scenario(world):
        limit(world, 36, "Stop")
        submit(world, "train", cpus=2)
        await asyncio.sleep(30)
        assert await rows(world, "SELECT state, reason FROM hub.workloads") == [("inadmissible", "BudgetSpent")]
        assert 36 <= await seconds_spent(world) <= 40
        limit(world, 72, "Stop")
        await asyncio.sleep(5)
        assert await rows(world, "SELECT outcome FROM hub.attempts ORDER BY number") == [("evicted",), (None,)]

    play(virtual_postgres, scenario)


def test_the_hubs_downtime_stops_no_job_for_hours_that_another_did_not_use(virtual_postgres):
    async def scenario(world):
        limit(world, 180, "Stop")
        submit(world, "short", 10, parallelism=3, completions=3)
        submit(world, "long")
        await asyncio.sleep(5)
        world.leader.kill()
        await asyncio.sleep(60)
        world.start_replica()
        await asyncio.sleep(20)
        assert await reasons(world) == {"short": "Succeeded", "long": "Started"}
        assert await rows(world, "SELECT count(*) FROM hub.attempts") == [(2,)]

    play(virtual_postgres, scenario)


def test_a_job_that_has_quota_and_no_worker_yet_is_not_admitted_once_the_budget_is_spent(virtual_postgres):
    async def scenario(world):
        limit(world, 9, team="red")
        submit(world, "spender", team="red", annotations={f"{keys.HUB}/clusters": "plain"})
        await asyncio.sleep(5)
        world.network.troubles.append(Trouble(world.workers["queued"], (Fate.LOST,), only_writes=True))
        submit(world, "late", team="red", annotations={f"{keys.HUB}/clusters": "queued"})
        await asyncio.sleep(1)
        assert (await reasons(world))["late"] == "AwaitingWorker"
        await asyncio.sleep(5)
        world.network.troubles.clear()
        await asyncio.sleep(60)
        assert await reasons(world) == {"spender": "Started", "late": "BudgetSpent"}
        assert await rows(world, "SELECT count(*) FROM hub.attempts") == [(1,)]

    play(virtual_postgres, scenario)


def test_an_elastic_job_does_not_grow_on_a_spent_budget(virtual_postgres):
    async def scenario(world):
        limit(world, 9)
        submit(world, "train", annotations={keys.ELASTIC_JOB: "true"}, parallelism=1, completions=9)
        await asyncio.sleep(15)
        world.manager.api.patch("jobs", ("calm", "train"), {"spec": {"parallelism": 3}})
        await asyncio.sleep(5)
        ((message,),) = await rows(world, "SELECT message FROM hub.workloads")
        assert "It waits to grow by 2: The budget of LocalQueue queue for this day is spent" in message

    play(virtual_postgres, scenario)


async def sweep(world, count):
    tenants = Tenants(world)
    new = [tenants.new_job("calm", f"point-{n}", seconds=2, pods=1, cpus=2) for n in range(count)]
    await tenants.store("sweep", GroupKey("calm", "Job", "queue", None, 0, "alike"), new)


def test_a_held_sweep_stays_in_the_backlog_and_says_why(virtual_postgres):
    async def scenario(world):
        limit(world, 0)
        await sweep(world, 12)
        await asyncio.sleep(10)
        ((waiting, message),) = await rows(world, "SELECT jobs, message FROM hub.submitted_lots")
        assert waiting >= 9 and message.startswith("The budget of LocalQueue queue for this day is spent")
        limit(world, 3600)
        await asyncio.sleep(40)
        assert await rows(world, "SELECT count(*) FROM hub.workloads WHERE state IN ('succeeded', 'failed')") == [(12,)]

    play(virtual_postgres, scenario)


def test_a_sweep_at_lowered_priority_lets_later_jobs_pass_and_then_goes_on(virtual_postgres):
    async def scenario(world):
        world.manager.add(resources.LOCAL_QUEUES, "other", "calm", spec={"clusterQueue": "calm"})
        limit(world, 0, "LowerPriority")
        await sweep(world, 20)
        await asyncio.sleep(5)
        assert len(world.manager.api.objects["jobs"]) < 10
        for number in range(4):
            submit(world, f"later-{number}", 2, cpus=2, queue="other")
        await asyncio.sleep(60)
        order = [name for (name,) in await rows(world, "SELECT job_name FROM report.attempts ORDER BY started_at")]
        first = order.index("later-0")
        assert (len(order), first < 8, sorted(order[first : first + 4])) == (24, True, [f"later-{n}" for n in range(4)])

    play(virtual_postgres, scenario)


def test_after_a_restore_what_ended_since_the_backup_is_forgiven_and_what_runs_counts_from_its_start(virtual_postgres):
    async def scenario(world):
        limit(world, 3600)
        submit(world, "before", 10)
        await asyncio.sleep(15)
        await rows(world, "SELECT")
        backup = world.database.postgres.dump()
        submit(world, "between", 20)
        submit(world, "running", 60)
        await asyncio.sleep(30)
        world.database.restart()
        world.database.postgres.load(backup)
        await asyncio.sleep(60)
        assert 70 <= await seconds_spent(world) <= 73

    play(virtual_postgres, scenario)


def test_a_job_of_the_backup_that_has_left_no_trace_is_not_charged_until_the_restore(virtual_postgres):
    async def scenario(world):
        limit(world, 450, "Stop")
        submit(world, "gone", 30)
        submit(world, "running")
        await asyncio.sleep(25)
        await rows(world, "SELECT")
        backup = world.database.postgres.dump()
        await asyncio.sleep(15)
        world.manager.api.delete("jobs", ("calm", "gone"))
        await asyncio.sleep(260)
        world.database.restart()
        world.database.postgres.load(backup)
        await asyncio.sleep(60)
        assert await reasons(world) == {"gone": "Deleted", "running": "Started"}
        query = "SELECT hours * 3600 AS s, lost_hours * 3600 FROM report.resource_hours WHERE lost_hours > 0"
        ((seconds, lost_seconds),) = await rows(world, query)
        assert 15 <= seconds <= 25 and lost_seconds > 275

    play(virtual_postgres, scenario)


def test_after_a_restore_an_attempt_is_not_charged_beside_the_one_that_followed_it(virtual_postgres):
    async def scenario(world):
        limit(world, 3600)
        submit(world, "train")
        await asyncio.sleep(25)
        await rows(world, "SELECT")
        backup = world.database.postgres.dump()
        for active in (False, True):
            (key,) = world.manager.api.objects["workloads"]
            world.manager.api.patch("workloads", key, {"spec": {"active": active}})
            await asyncio.sleep(5)
        await asyncio.sleep(200)
        world.database.restart()
        world.database.postgres.load(backup)
        await asyncio.sleep(30)
        assert await rows(world, "SELECT outcome FROM hub.attempts ORDER BY number") == [("lost",), (None,)]
        assert 220 <= await seconds_spent(world) <= 265

    play(virtual_postgres, scenario)


def test_an_offer_that_comes_before_its_worker_has_its_price_from_the_start(virtual_postgres):
    async def scenario(world):
        api = world.manager.api
        spec = api.get("multikueueclusters", ("", "lent"))["spec"]
        api.delete("multikueueclusters", ("", "lent"))
        api.patch("resourceoffers", OFFER, {"spec": {"prices": {"cpu": "3"}}})
        await asyncio.sleep(10)
        world.manager.add(resources.MULTIKUEUE_CLUSTERS, "lent", spec=spec)
        await asyncio.sleep(0.2)
        assert await rows(world, "SELECT cluster, price FROM report.prices") == [("lent", 3)]

    play(virtual_postgres, scenario)


def test_the_hours_of_a_release_without_budgets_count(virtual_postgres):
    async def scenario(world):
        submit(world, "settled", 10)
        await asyncio.sleep(25)
        submit(world, "unsettled", 2, cpus=2)
        await asyncio.sleep(3)
        assert await rows(world, "SELECT settled FROM hub.attempts WHERE outcome = 'succeeded' ORDER BY 1") == [
            (False,),
            (True,),
        ]
        world.leader.kill()
        world.database.postgres.driver.execute("TRUNCATE hub.spending")
        limit(world, 3600)
        world.start_replica()
        await asyncio.sleep(20)
        assert 14 <= await seconds_spent(world) <= 15

    play(virtual_postgres, scenario)


def test_prices_outlast_a_lapsed_offer_and_an_unreadable_annotation_but_not_their_removal(virtual_postgres):
    async def scenario(world):
        api, holding = world.manager.api, "SELECT flavor, cluster, price::text FROM report.prices WHERE until IS NULL"
        set_price(world, "2")
        api.patch("resourceoffers", OFFER, {"spec": {"prices": {"cpu": "30m"}}})
        await asyncio.sleep(5)
        set_price(world, "two")
        api.delete("resourceoffers", OFFER)
        await asyncio.sleep(5)
        assert set(await rows(world, holding)) == {("default", None, "2"), (None, "lent", "0.03")}
        api.patch("resourceflavors", ("", "default"), {"metadata": {"annotations": {f"{keys.HUB}/prices": None}}})
        api.delete("foreignclusters", ("", "lent"))
        await asyncio.sleep(5)
        assert await rows(world, holding) == []

    play(virtual_postgres, scenario)
