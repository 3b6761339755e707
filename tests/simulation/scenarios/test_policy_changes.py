"""What a change to the queues costs the real leader."""

import asyncio
from unittest import mock

from hub.api import keys, resources
from hub.controllers.cycle.observer import Observer
from hub.controllers.reporting.estimator import Estimator
from hub.scheduling.assignment import assign
from hub.scheduling.scheduler import Scheduler
from tests.simulation.run import play
from tests.support.objects import manifests


def test_S_12_a_quota_that_follows_the_fleet_costs_other_queues_nothing(virtual_postgres):
    async def scenario(world):
        api = world.manager.api

        async def after(change):
            """The namespaces whose workloads were observed again, and those that were judged or explained again."""
            with (
                mock.patch.object(Observer, "observe", autospec=True, side_effect=Observer.observe) as observe,
                mock.patch.object(Scheduler, "reason_for", autospec=True, side_effect=Scheduler.reason_for) as explain,
                mock.patch("hub.scheduling.planning.calendar.assign", side_effect=assign) as judge,
                # A forecast judges every queue with a scheduler of its own, within a budget of its own.
                mock.patch.object(Estimator, "_has_long_wait", return_value=False),
            ):
                change()
                await asyncio.sleep(6)
            observed = {call.args[1].key.namespace for call in observe.call_args_list}
            judged = {call.args[3].key.namespace for call in judge.call_args_list}
            return observed, judged | {call.args[1].namespace for call in explain.call_args_list}

        def quota():
            return api.objects["clusterqueues"]["", "red"]["status"]["conditions"][-1]["message"]

        api.patch("clusterqueues", ("", "red"), {"metadata": {"annotations": {f"{keys.HUB}/fleet-share": "100%"}}})
        for team in ("red", "blue", "calm"):
            job = manifests.job("huge", team, requests={"cpu": "1000"}, suspend=True, managedBy=keys.MULTIKUEUE)
            world.manager.add(resources.JOBS, "huge", team, metadata=job["metadata"], spec=job["spec"])
        await asyncio.sleep(8)
        before = quota()

        observed, explained = await after(lambda: world.set_offer(1))
        assert quota() != before
        assert ("calm" in observed, explained) == (False, {"red", "blue"})

        observed, _ = await after(lambda: api.patch("clusterqueues", ("", "calm"), {"spec": {"stopPolicy": "Hold"}}))
        assert observed == {"calm"}

    play(virtual_postgres, scenario)
