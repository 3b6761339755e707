"""What the simulation takes a cluster to do. Each test runs through the hub's client, in memory and on a real one."""

import asyncio
import uuid
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import pytest

from hub.api.meta import Meta
from hub.api.resources import CONFIG_MAPS, JOBS, NAMESPACES, PODS, WORKLOADS, Key
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.kube.client import Cluster
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.discovery import Presence, presences
from hub.lifecycle.objects.attempt_pods import AttemptPod
from tests.simulation.infrastructure.api_server import FOREGROUND, condition
from tests.simulation.infrastructure.cluster import BUILT_IN, MemoryCluster
from tests.simulation.infrastructure.network import Network
from tests.simulation.infrastructure.replicas import Process
from tests.support.objects import manifests

KEPT = "example.com/kept"


class Namespace:
    def __init__(self, client):
        self.client = client
        self.name = f"contract-{uuid.uuid4().hex[:8]}"

    async def create(self, resource, manifest, **options):
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        return await self.client.create(resource, identity | manifest, **options)

    async def config_map(self, name="a", data=None, **metadata):
        metadata |= {"name": name, "namespace": self.name}
        return Meta.of(await self.create(CONFIG_MAPS, {"metadata": metadata, "data": data or {"a": "1"}}))

    async def job(self, command, **spec):
        job = manifests.job("a", self.name, command, queue=None, pod={"terminationGracePeriodSeconds": 1}, **spec)
        job["spec"]["template"]["metadata"] = {"labels": {"federation.hub/attempt": "1"}}
        return Meta.of(await self.create(JOBS, job))

    async def get(self, resource, name="a"):
        return await self.client.get(resource, Key(self.name, name))

    async def pods(self, **selectors):
        return await self.client.listed(PODS, self.name, selectors)

    async def running_pods(self):
        return await self.pods(fieldSelector="status.phase=Running")

    async def events(self, resource, version, count, **selectors):
        seen = []
        async with aclosing(await self.client.watch(resource, self.name, selectors, version)) as events:
            async for event in events:
                seen += [event] if event["type"] != "BOOKMARK" else []
                if len(seen) == count:
                    return seen
        return seen


async def until(probe):
    async with asyncio.timeout(60):
        while not (result := await probe()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return result


async def opened(request, sandbox, cluster, served):
    if request.param == "real":
        client = await connect_trusted(str(sandbox.kubeconfig()), cluster)
    else:
        random = Random(1)
        memory = MemoryCluster(cluster, served, random, lambda: datetime.now(UTC), nodes=[4])
        client = Network(random, lambda *_: None).client(Cluster, Process("test"), memory)
    namespace = Namespace(client)
    await namespace.create(NAMESPACES, {"metadata": {"name": namespace.name}})
    return namespace


@pytest.fixture(params=["memory", "real"])
async def worker(request, sandbox):
    namespace = await opened(request, sandbox, "worker1", BUILT_IN)
    yield namespace
    for job in await namespace.client.listed(JOBS, namespace.name):
        await namespace.client.delete(JOBS, Meta.of(job))
    await namespace.client.close()


@pytest.fixture(params=["memory", "real"])
async def manager(request, sandbox, hub):
    namespace = await opened(request, sandbox, "manager", [*BUILT_IN, WORKLOADS])
    yield namespace
    for workload in await namespace.client.listed(WORKLOADS, namespace.name):
        await namespace.client.delete(WORKLOADS, Meta.of(workload))
    await namespace.client.close()


async def test_a_name_is_taken_once_and_a_dry_run_takes_none(worker):
    manifest = {"metadata": {"name": "a", "namespace": worker.name}}
    assert (await worker.create(CONFIG_MAPS, manifest, dry_run=True))["metadata"]["uid"]
    assert await worker.get(CONFIG_MAPS) is None
    await worker.config_map()
    with pytest.raises(ConflictError):
        await worker.config_map()
    with pytest.raises(NotFoundError):
        await worker.create(CONFIG_MAPS, {"metadata": {"name": "a", "namespace": "no-such-namespace"}})


async def test_a_merge_patch_merges_removes_and_moves_the_version_only_if_it_changes_something(worker):
    first = await worker.config_map(data={"a": "1", "b": "2"})
    patched = await worker.client.patch(CONFIG_MAPS, first, {"data": {"a": None, "c": "3"}})
    second = Meta.of(patched)
    assert (patched["data"], int(second.resource_version) > int(first.resource_version)) == ({"b": "2", "c": "3"}, True)
    assert Meta.of(await worker.client.patch(CONFIG_MAPS, second, {"data": {"b": "2"}})) == second
    with pytest.raises(ConflictError):
        await worker.client.patch(CONFIG_MAPS, first, {"data": {"d": "4"}})
    assert "d" in (await worker.client.patch(CONFIG_MAPS, first, {"data": {"d": "4"}}, if_unchanged=False))["data"]


async def test_a_write_for_an_earlier_object_of_that_name_changes_nothing(worker):
    earlier = await worker.job("sleep 0; exit 0", suspend=True)
    await worker.client.delete(JOBS, earlier)
    with pytest.raises(NotFoundError):
        await worker.client.patch(JOBS, earlier, {"spec": {"suspend": False}}, if_unchanged=False)
    later = await worker.job("sleep 0; exit 0", suspend=True)
    await worker.client.delete(JOBS, earlier)
    with pytest.raises(ClusterError) as refusal:
        await worker.client.patch(JOBS, earlier, {"spec": {"suspend": False}}, if_unchanged=False)
    found = await worker.get(JOBS)
    assert (refusal.value.status, found["metadata"]["uid"], found["spec"]["suspend"]) == (422, later.uid, True)


async def test_status_is_written_only_through_its_subresource_and_is_no_new_generation(manager):
    status, client = {"accumulatedPastExecutionTimeSeconds": 5}, manager.client
    # Kueue's label for a job that is gone keeps the running hub from taking it for a workload of its own.
    manifest = manifests.workload("a", manager.name, metadata={"labels": {"kueue.x-k8s.io/job-uid": "gone"}})
    created = await manager.create(WORKLOADS, manifest | {"status": status})
    assert "status" not in created
    ignored = await client.patch(WORKLOADS, Meta.of(created), {"status": status, "spec": {"priority": 1}})
    assert ("status" in ignored, ignored["metadata"]["generation"]) == (False, 2)
    written = await client.replace_status(WORKLOADS, Meta.of(ignored), status)
    assert (written["status"], written["spec"], written["metadata"]["generation"]) == (status, ignored["spec"], 2)
    for stale in (Meta.of(ignored), replace(Meta.of(written), uid=str(uuid.uuid4()))):
        with pytest.raises(ConflictError):
            await client.replace_status(WORKLOADS, stale, {})
    changes = {"status": {"accumulatedPastExecutionTimeSeconds": 6}, "spec": {"priority": 2}}
    patched = await client.patch(WORKLOADS, Meta.of(written), changes, "status")
    assert (patched["status"], patched["spec"]["priority"]) == (changes["status"], 1)


async def test_a_finalizer_keeps_a_deleted_object_until_it_is_taken_off(worker):
    await worker.client.delete(CONFIG_MAPS, await worker.config_map(finalizers=[KEPT]))
    kept = Meta.of(await worker.get(CONFIG_MAPS))
    assert kept.deleting
    await worker.client.patch(CONFIG_MAPS, kept, {"metadata": {"finalizers": []}})
    assert await worker.get(CONFIG_MAPS) is None


async def test_a_watch_reports_from_its_version_on_and_what_leaves_its_selector_as_deleted(worker):
    before = await worker.config_map("before", labels={"ours": "yes"})
    await worker.config_map("other")
    ours = await worker.config_map(labels={"ours": "yes"})
    ours = Meta.of(await worker.client.patch(CONFIG_MAPS, ours, {"data": {"a": "2"}}))
    await worker.client.patch(CONFIG_MAPS, ours, {"metadata": {"labels": {"ours": "no"}}})
    await worker.client.delete(CONFIG_MAPS, before)
    events = await worker.events(CONFIG_MAPS, before.resource_version, 4, labelSelector="ours=yes")
    seen = [(event["type"], event["object"]["metadata"]["name"]) for event in events]
    assert seen == [("ADDED", "a"), ("MODIFIED", "a"), ("DELETED", "a"), ("DELETED", "before")]
    versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in events]
    assert versions == sorted(set(versions))
    listed = await worker.client.listed(CONFIG_MAPS, worker.name, {"labelSelector": "ours"})
    assert [each["metadata"]["name"] for each in listed] == ["a"]


async def test_discovery_tells_a_kind_that_is_served_from_one_that_is_not(worker):
    found = await presences(worker.client, [JOBS, WORKLOADS])
    assert found == {JOBS: Presence.SERVED, WORKLOADS: Presence.ABSENT}
    with pytest.raises(NotFoundError):
        await worker.client.listed(WORKLOADS)


@pytest.mark.parametrize(("code", "ending"), [(0, "Complete"), (3, "Failed")])
async def test_a_job_makes_pods_only_once_it_is_unsuspended_and_ends_as_they_do(worker, code, ending):
    async def ended():
        return condition(await worker.get(JOBS), ending)

    job = await worker.job(f"sleep 0; exit {code}", suspend=True)
    await worker.events(JOBS, job.resource_version, 1)  # The controller has looked at it.
    assert await worker.pods() == []
    await worker.client.patch(JOBS, job, {"spec": {"suspend": False}}, if_unchanged=False)
    await until(ended)
    (pod,) = map(AttemptPod.of, await worker.pods())
    assert (pod.can_run, pod.containers[0].exit_code) == (False, code)
    assert await worker.pods(fieldSelector="status.phase!=Succeeded,status.phase!=Failed") == []


async def test_a_job_that_is_deleted_in_the_foreground_goes_only_after_its_pods(worker):
    async def is_gone():
        return await worker.get(JOBS) is None

    async def ended_pod():
        return [pod for pod in await worker.pods() if not AttemptPod.of(pod).can_run]

    job = await worker.job("sleep 1000; exit 0")
    (pod,) = map(Meta.of, await until(worker.running_pods))
    await worker.client.patch(PODS, pod, {"metadata": {"finalizers": [*pod.finalizers, KEPT]}}, if_unchanged=False)
    await worker.client.delete(JOBS, job, "Foreground")
    await until(ended_pod)
    assert Meta.of(await worker.get(JOBS)).finalizers == (FOREGROUND,)
    await worker.client.patch(PODS, pod, {"metadata": {"finalizers": []}}, if_unchanged=False)
    await until(is_gone)
    assert await worker.pods() == []


async def test_a_job_that_is_deleted_in_the_background_goes_at_once_and_its_pods_gracefully(worker):
    async def has_no_pods():
        return not await worker.pods()

    job = await worker.job("sleep 1000; exit 0")
    (pod,) = await until(worker.running_pods)
    await worker.client.delete(JOBS, job)
    assert await worker.get(JOBS) is None
    (event,) = await worker.events(PODS, pod["metadata"]["resourceVersion"], 1)
    assert event["type"] == "MODIFIED"
    await until(has_no_pods)
