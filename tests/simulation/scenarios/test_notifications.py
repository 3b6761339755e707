"""Notifications over spans of time that only a virtual clock makes cheap."""

import asyncio
from itertools import pairwise
from unittest import mock

import aiohttp

from hub.api import keys
from hub.api.aggregated.backlog import Action
from hub.api.extensions.receivers import Answer
from hub.controllers.backlog.amendments import order_of
from hub.controllers.backlog.changes.amendment import Amendment
from hub.controllers.notifications import delivery
from hub.lifecycle.model.backlog import GroupKey
from hub.store.backlog.changing import Selection
from tests.simulation.actors.notifications import Receivers, choice
from tests.simulation.actors.tenants import Tenants
from tests.simulation.infrastructure.network import Fate, Trouble
from tests.simulation.run import play
from tests.simulation.scenarios.test_budgets import rows, submit


def heard(receivers, name="steady"):
    """In the order of their arrival."""
    bodies = receivers.received[name].values()
    return [(body["event"], body.get(body["event"].partition(".")[0]).get("name")) for body in bodies]


def restart(world):
    world.leader.kill()
    world.start_replica()


def test_a_backoff_doubles_across_a_restart_and_retry_after_lengthens_it(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)
        receivers.fixed_answer = Answer(503, "It answered 503")
        submit(world, "job", 1, annotations=choice("ended", ["flaky"]))
        await asyncio.sleep(25)
        restart(world)
        receivers.fixed_answer = Answer(429, "It answered 429", retry_after=50)
        await asyncio.sleep(25)
        assert await rows(world, "SELECT state, tries, error FROM report.notifications") == [
            ("pending", 6, "It answered 429")
        ]
        receivers.fixed_answer = None
        await asyncio.sleep(45)
        pauses = [later - earlier for earlier, later in pairwise(receivers.requests["flaky"])]
        assert all(0 <= took - least < 1.5 for took, least in zip(pauses, (1, 2, 4, 8, 16, 50), strict=True)), pauses
        assert heard(receivers, "flaky") == [("job.succeeded", "job")]
        assert await rows(world, "SELECT DISTINCT failures, error FROM report.receivers") == [(0, None)]

    play(virtual_postgres, scenario)


def test_what_is_refused_or_expires_stays_visible_and_holds_up_nothing(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)
        receivers.fixed_answer = Answer(400, "It answered 400")
        submit(world, "bad", 1, annotations=choice("ended", ["flaky", "absent"]))
        await asyncio.sleep(6)
        receivers.fixed_answer = Answer(404, "It answered 404")
        submit(world, "gone", 1, annotations=choice("ended", ["flaky"]))
        await asyncio.sleep(15)
        receivers.fixed_answer = None
        submit(world, "good", 1, annotations=choice("ended", ["flaky"]))
        await asyncio.sleep(12)
        assert await rows(world, "SELECT subject, receiver, state, error FROM report.notifications ORDER BY 1, 2") == [
            ("bad", "absent", "expired", "There is no such receiver"),
            ("bad", "flaky", "refused", "It answered 400"),
            ("gone", "flaky", "expired", "It answered 404"),
            ("good", "flaky", "delivered", None),
        ]

    play(virtual_postgres, scenario, {"notifications": {"giveUpAfter": "10s"}})


def test_a_flood_is_counted_in_a_digest_and_another_namespace_need_not_wait_for_it(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)
        receivers.fixed_answer = Answer(429, "busy", retry_after=25)
        for number in range(12):
            submit(world, f"many-{number}", 0.2, team="blue", annotations=choice("ended", ["flaky"]))
            made_up = choice("ended", [f"made-up-{number}"])
            submit(world, f"lost-{number}", 0.2, team="blue", annotations=made_up)
        await asyncio.sleep(15)
        submit(world, "one", 0.2, team="red", annotations=choice("ended", ["flaky"]))
        await asyncio.sleep(5)
        counts = "SELECT receiver = 'flaky', state, count(*) FROM hub.outbox WHERE namespace = 'blue' GROUP BY 1, 2"
        assert sorted(await rows(world, counts)) == [
            (False, "pending", 10),
            (False, "refused", 2),
            (True, "pending", 5),
        ]
        receivers.fixed_answer = None
        await asyncio.sleep(15)
        first, *singles, digest = receivers.received["flaky"].values()
        assert (first["job"]["name"], digest["digest"]["counts"]) == ("one", {"job.succeeded": 8})
        names = [*(each["job"]["name"] for each in singles), *(each["name"] for each in digest["digest"]["first"])]
        assert sorted(names) == sorted(f"many-{number}" for number in range(12))

    async def with_short_lanes(world):
        with mock.patch.object(delivery, "_MOST_IN_A_LANE", 3):
            await scenario(world)

    play(virtual_postgres, with_short_lanes)


def test_each_wait_is_told_once_also_across_a_restart_and_a_hold_is_no_wait(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)

        def hold(value):
            receivers.annotate("jobs", ("calm", "large"), {keys.HOLD: value})

        receivers.annotate("clusterqueues", ("", "calm"), choice("waiting=10s"))
        submit(world, "large", cpus=99, annotations=choice("waiting=8s"))
        submit(world, "prompt")
        await asyncio.sleep(7)
        assert heard(receivers) == []
        await asyncio.sleep(8)
        assert heard(receivers) == [("job.waiting", "large")]
        await rows(world, "DELETE FROM hub.outbox RETURNING 1")
        restart(world)
        await asyncio.sleep(12)
        hold("true")
        await asyncio.sleep(12)
        hold("false")
        await asyncio.sleep(7)
        assert len(receivers.requests["steady"]) == 1
        await asyncio.sleep(8)
        assert heard(receivers) == [("job.waiting", "large")] * 2

    play(virtual_postgres, scenario)


def test_a_submission_is_told_of_as_a_whole_also_while_all_of_it_is_in_the_backlog(virtual_postgres):
    async def scenario(world):
        receivers, tenants = Receivers(world), Tenants(world)
        jobs = [tenants.new_job("calm", seconds=1, pods=1, cpus=1, from_backlog=True) for _ in range(6)]
        for number, (_, manifest) in enumerate(jobs):
            manifest["metadata"]["annotations"] = choice("failed,waiting=5s")
            manifest["spec"]["template"]["spec"]["containers"][0]["command"][-1] = f"sleep 1; exit {number % 2}"
        world.manager.api.patch("localqueues", ("calm", "queue"), {"spec": {"stopPolicy": "Hold"}})
        await tenants.store("sweep", GroupKey("calm", "Job", "queue", None, 0, "alike"), jobs)
        await asyncio.sleep(12)
        assert (heard(receivers), world.manager.api.objects["jobs"]) == ([("submission.waiting", "sweep")], {})
        world.manager.api.patch("localqueues", ("calm", "queue"), {"spec": {"stopPolicy": "None"}})
        await asyncio.sleep(20)
        assert heard(receivers)[1:] == [("submission.failing", "sweep"), ("submission.failed", "sweep")]
        assert [*receivers.received["steady"].values()][-1]["text"].endswith("has ended: 3 succeeded, 3 failed")
        assert len(receivers.requests["steady"]) == 3

    play(virtual_postgres, scenario)


def test_a_job_keeps_its_latest_choice_when_it_goes_while_no_hub_runs_and_a_time_limit_is_a_failure(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)
        submit(world, "late", annotations=choice("ended"), labels={keys.MAX_EXECUTION_TIME: "2"})
        submit(world, "fine", 1, annotations=choice("failed"))
        submit(world, "gone")
        await asyncio.sleep(4)
        receivers.annotate("jobs", ("calm", "gone"), choice("deleted"))
        await asyncio.sleep(6)
        world.leader.kill()
        for name in ("gone", "late"):
            world.manager.api.delete("jobs", ("calm", name))
        world.start_replica()
        await asyncio.sleep(12)
        assert heard(receivers) == [("job.failed", "late"), ("job.deleted", "gone")]

    play(virtual_postgres, scenario)


def test_a_cluster_queue_hears_nothing_of_a_namespace_that_it_does_not_select(virtual_postgres):
    async def scenario(world):
        receivers, api = Receivers(world), world.manager.api
        only_calm = {"matchLabels": {"kubernetes.io/metadata.name": "calm"}}
        api.patch("namespaces", ("", "calm"), {"metadata": {"labels": only_calm["matchLabels"]}})
        api.patch("clusterqueues", ("", "calm"), {"spec": {"namespaceSelector": only_calm}})
        api.patch("localqueues", ("red", "queue"), {"spec": {"clusterQueue": "calm"}})
        receivers.annotate("clusterqueues", ("", "calm"), choice("ended,waiting=3s"))
        submit(world, "stranger", team="red")
        submit(world, "member", 1)
        await asyncio.sleep(8)
        api.delete("jobs", ("red", "stranger"))
        await asyncio.sleep(4)
        assert heard(receivers) == [("job.succeeded", "member")]

    play(virtual_postgres, scenario)


def test_a_worker_is_down_and_up_once_across_a_restart_and_a_blip_is_neither(virtual_postgres):
    async def scenario(world):
        receivers = Receivers(world)

        async def cut(seconds, meanwhile=lambda: None):
            world.network.troubles.append(trouble := Trouble(world.workers["plain"], (Fate.UNREACHABLE,)))
            for _, watch in world.network.open_watches(trouble.cluster, None):
                watch.fail(aiohttp.ClientPayloadError())
            await asyncio.sleep(seconds)
            meanwhile()
            await asyncio.sleep(seconds)
            world.network.troubles.remove(trouble)

        await asyncio.sleep(5)
        await cut(1)
        await asyncio.sleep(10)
        assert (heard(receivers), await rows(world, "SELECT 1 FROM hub.outages")) == ([], [])
        assert await rows(world, "SELECT FROM hub.connection_changes WHERE reason = 'ClientConnectionFailed'")
        await cut(14, lambda: restart(world))
        await asyncio.sleep(45)  # Its connection has a backoff.
        assert heard(receivers) == [("worker.down", "plain"), ("worker.up", "plain")]
        assert len(receivers.requests["steady"]) == 2

    play(virtual_postgres, scenario, {"notifications": {"workerReceivers": ["steady"], "workerDownAfter": "8s"}})


def test_a_submission_ends_although_none_of_its_jobs_was_ever_created(virtual_postgres):
    async def scenario(world):
        receivers, tenants = Receivers(world), Tenants(world)
        receivers.annotate("localqueues", ("calm", "queue"), choice("ended"))
        jobs = [tenants.new_job("calm", from_backlog=True) for _ in range(2)]
        await tenants.store("sweep", GroupKey("calm", "Job", "queue", None, 0, "alike", on_hold=True), jobs)
        await asyncio.sleep(5)
        assert heard(receivers) == []
        cancel = Amendment(Action.CANCEL, Selection("calm", ["Job"], submission="sweep"))
        await tenants.order(*order_of(cancel), "cancels it")
        await asyncio.sleep(6)
        restart(world)
        await asyncio.sleep(10)
        (body,) = receivers.received["steady"].values()
        assert (body["event"], body["submission"]["cancelled"]) == ("submission.deleted", 2)
        assert len(receivers.requests["steady"]) == 1

    play(virtual_postgres, scenario)


def test_the_outbox_is_not_read_until_someone_declares_or_chooses_a_receiver(virtual_postgres):
    async def scenario(world):
        with mock.patch.object(delivery.lanes, "load", wraps=delivery.lanes.load) as load:
            submit(world, "plain", 1)
            await asyncio.sleep(5)
            assert not load.called
            submit(world, "chooser", annotations=choice("ended"))
            await asyncio.sleep(2)
            assert load.called

    play(virtual_postgres, scenario)
