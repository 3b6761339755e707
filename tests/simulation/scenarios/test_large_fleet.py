"""What one job or one worker costs the real leader does not follow the size of the fleet."""

import asyncio
import base64
from contextlib import contextmanager
from unittest import mock

from hub.api import keys, resources
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.manager.worker_status import WorkerStatus
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.controllers.workers.credentials import Credentials
from hub.scheduling.placement.worker_filter import WorkerFilter
from hub.scheduling.placement.worker_snapshot import FleetSnapshot
from tests.simulation.infrastructure.api_server import condition
from tests.simulation.infrastructure.cluster import BUILT_IN, MemoryCluster
from tests.simulation.run import play, simulate
from tests.simulation.world import HOME
from tests.support.objects import manifests

NAMES = [f"w{number}" for number in range(30)]


def register(world, name, secret):
    world.manager.add(resources.MULTIKUEUE_CLUSTERS, name, spec={"clusterSource": {"kubeConfig": {"location": secret}}})


async def with_many_workers(world):
    """They take the place of the team calm's one."""
    for name in NAMES:
        world.workers[name] = worker = MemoryCluster(name, BUILT_IN, world.random, world.loop.now, nodes=[2, 2])
        worker.add(resources.NAMESPACES, "calm")
        world.manager.add(resources.SECRETS, name, HOME, data={"kubeconfig": base64.b64encode(name.encode()).decode()})
        register(world, name, name)
    world.manager.api.patch("multikueueconfigs", ("", "calm"), {"spec": {"clusters": NAMES}})
    world.manager.api.patch("clusterqueues", ("", "calm"), {"spec": {"resourceGroups": [_quota(100)]}})
    await asyncio.sleep(4)


def _quota(cpus):
    return manifests.resource_group({"default": {"cpu": str(cpus)}})


async def placed(world, name):
    """The worker on which a new job runs."""
    job = manifests.job(name, "calm", requests={"cpu": "1"}, suspend=True, managedBy=keys.MULTIKUEUE)
    container = job["spec"]["template"]["spec"]["containers"][0]
    container |= {"command": ["sh", "-c", "sleep 600; exit 0"], "resources": {"limits": {"cpu": "1"}}}
    world.manager.add(resources.JOBS, name, "calm", metadata=job["metadata"], spec=job["spec"])
    await asyncio.sleep(1.5)
    (worker,) = (each.name for each in world.workers.values() if each.api.get("jobs", ("calm", name)))
    return worker


@contextmanager
def calls_of(owner, method):
    with mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method)) as spy:
        yield spy.call_args_list


def annotate(world, worker, annotations):
    world.manager.api.patch("multikueueclusters", ("", worker), {"metadata": {"annotations": annotations}})


def test_a_job_or_a_change_to_one_worker_visits_no_other_worker(virtual_postgres):
    async def scenario(world):
        api = world.manager.api
        await with_many_workers(world)
        assert await placed(world, "first") == "w0"
        with calls_of(WorkerNodes, "room") as rooms:
            assert await placed(world, "second") == "w1"
        assert len({call.args[0] for call in rooms}) == 2

        with (
            calls_of(WorkerStatus, "_duplicate") as statuses,
            calls_of(Credentials, "read") as reads,
            calls_of(FleetLimits, "_declared") as limits,
        ):
            annotate(world, "w2", {f"{keys.HUB}/cordoned": "true"})
            api.delete("secrets", (HOME, "w3"))
            await asyncio.sleep(6)
        assert {call.args[1] for call in (*statuses, *limits)} == {"w2", "w3"}
        assert {call.args[1].meta.name for call in reads} == {"w2", "w3"}
        assert condition(api.get("admissionchecks", ("", "calm")), "Active")["message"] == "Inactive clusters: [w3]"

        # Each of the next in line has changed in its own way since it was ranked.
        other = {"nodeName": "node-0", "containers": [{"name": "c", "resources": {"limits": {"cpu": "1"}}}]}
        other["containers"][0]["command"] = ["sh", "-c", "sleep 600; exit 0"]
        world.workers["w4"].add(resources.PODS, "other", "default", spec=other)
        await asyncio.sleep(1)
        assert await placed(world, "third") == "w5"
        annotate(world, "w2", {f"{keys.HUB}/cordoned": None})
        await asyncio.sleep(1)
        assert await placed(world, "fourth") == "w2"

        register(world, "twin", "w9")
        await asyncio.sleep(2)
        assert "twin" in condition(api.get("multikueueclusters", ("", "w9")), "Duplicate")["message"]
        api.delete("multikueueclusters", ("", "twin"))
        await asyncio.sleep(2)
        assert not condition(api.get("multikueueclusters", ("", "w9")), "Duplicate")

    play(virtual_postgres, scenario)


def test_among_faults_the_remembered_order_gives_the_same_placements_as_a_look_at_every_worker(virtual_postgres):
    differences, make = [], WorkerFilter.__init__

    def choices(worker_filter):
        return [(each.worker, each.rank) for each in (*worker_filter.plain(), *worker_filter.queued())]

    def compared(self, fleet, *job):
        make(self, fleet, *job)
        if isinstance(fleet, FleetSnapshot):
            afresh = WorkerFilter(fleet.__call__, *job)
            differences.append(None if choices(self) == choices(afresh) else (choices(self), choices(afresh)))

    with mock.patch.object(WorkerFilter, "__init__", compared):
        simulate(virtual_postgres, 2, jobs=12, faults=4, features=())
    assert len(differences) > 5
    assert not any(differences), next(filter(None, differences))
