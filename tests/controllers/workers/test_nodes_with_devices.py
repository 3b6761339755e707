"""A worker's room in devices, from objects that are put straight into its informers."""

from dataclasses import replace
from itertools import count, permutations

import pytest

from hub.api import keys
from hub.api.resources import Key
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.jobs.pods.claims import ClaimTemplate
from hub.lifecycle.model.records import AssignedPodSet, Reservation
from hub.lifecycle.transitions.moves import admit, release
from hub.scheduling.placement import fleet_quota
from tests.support.objects import devices, manifests, queues, values
from tests.support.objects.devices import CLASS_PREFIX, DRIVER, QUOTA, exactly, of_model, selectors, slice_spec

GPU, H100 = f"{CLASS_PREFIX}gpu", f"{CLASS_PREFIX}h100"


class Worker:
    def __init__(self):
        quotas = {"gpu": QUOTA, "h100": QUOTA}
        self.nodes = WorkerNodes(None, DirtySet(), lambda attempt: True, quotas, lambda pod: None, counts_room=True)
        self._versions = count(1)

    def put(self, informer, name, metadata=(), **fields):
        metadata = {"name": name, **dict(metadata)}
        version = str(next(self._versions))
        stored = manifests.as_stored({"metadata": metadata, **fields}, uid=f"uid-{name}", resourceVersion=version)
        assert informer.wrote(stored) is not None

    def node(self, name="n1", ready="True"):
        status = {"allocatable": {"cpu": 8, "pods": 10}, "conditions": [{"type": "Ready", "status": ready}]}
        self.put(self.nodes.nodes, name, status=status)

    def device_class(self, name="gpu", expression=f"device.driver == '{DRIVER}'"):
        self.put(self.nodes.devices.classes, name, spec={"selectors": selectors(expression)})

    def slice(self, name, spec):
        self.put(self.nodes.devices.slices, name, spec=spec)

    def pod(self, name, node="n1", attempt=None, **spec):
        metadata = {"namespace": "ns", "labels": {keys.ATTEMPT: attempt} if attempt else {}}
        self.put(
            self.nodes.pods, name, metadata, **manifests.pod_template(nodeName=node, **devices.claiming("t"), **spec)
        )

    def claim(self, name, *numbers, pods=(), annotations=(), **result):
        """The first pod owns it."""
        results = [{"request": "gpus", "driver": DRIVER, "pool": "n1", "device": f"gpu-{n}", **result} for n in numbers]
        consumers = [{"resource": "pods", "name": pod, "uid": f"uid-{pod}"} for pod in pods]
        owners = [each | {"apiVersion": "v1", "kind": "Pod", "controller": True} for each in consumers[:1]]
        status = {"allocation": {"devices": {"results": results}}, "reservedFor": consumers}
        metadata = {"namespace": "ns", "ownerReferences": owners, "annotations": dict(annotations)}
        self.put(self.nodes.devices.claims, name, metadata, spec=devices.claim_spec(exactly()), status=status)

    def room(self, *starting):
        by_key = {workload.key: workload for workload in starting}
        return self.nodes.room(by_key, (), by_key.get, lambda attempt: None)

    def free(self, resource=GPU, room=None):
        room = room or self.room()
        return next(n for n in count() if room.plan([values.pods(**{resource: n + 1})]) is None)


@pytest.fixture
def worker():
    made = Worker()
    made.node()
    made.device_class()
    made.device_class("h100", of_model("h100"))
    made.slice("s", slice_spec("n1", "h100", "h100", "t4", "t4"))
    return made


def running(*pod_sets):
    assignments = tuple(AssignedPodSet(each.name, each.count, ()) for each in pod_sets)
    admitted = admit(values.record("train", *pod_sets), Reservation("r", "cq", assignments, values.NOW, "c"), "w", "a1")
    return release(admitted, admitted.attempt, values.NOW)


def test_room_does_not_depend_on_the_order_of_the_watches():
    steps = [
        Worker.node,
        Worker.device_class,
        lambda worker: worker.slice("s", slice_spec("n1", "t4", "t4", "t4")),
        lambda worker: worker.claim("c", 0, pods=["theirs"]),
        lambda worker: worker.pod("theirs"),
    ]
    for order in permutations(steps):
        worker = Worker()
        for step in order:
            step(worker)
        assert worker.free() == 2
        for informer in (worker.nodes.devices.slices, worker.nodes.devices.claims, worker.nodes.pods):
            informer.clear()
        assert (worker.free(), any(worker.nodes.inventory.in_use.values())) == (0, False)


def test_a_device_that_is_claimed_by_one_class_is_gone_for_all_that_select_it(worker):
    assert (worker.free(GPU), worker.free(H100)) == (4, 2)
    worker.claim("c", 0, 2)
    assert (worker.free(GPU), worker.free(H100)) == (2, 1)
    worker.claim("c")
    assert (worker.free(GPU), worker.free(H100)) == (4, 2)


def test_a_shared_device_is_taken_once_and_admin_access_takes_none(worker):
    worker.claim("one", 0)
    worker.claim("other", 0)
    worker.claim("monitor", 1, 2, adminAccess=True)
    assert worker.free() == 3
    worker.claim("one")
    assert worker.free() == 3


def test_only_a_pools_newest_generation_counts(worker):
    worker.claim("c", 3)
    worker.slice("newer", slice_spec("n1", "t4", generation=2))
    assert worker.free() == 1
    worker.slice("s", slice_spec("n1", "t4", "t4", "t4", generation=2, first=1))
    assert worker.free() == 3


def test_devices_that_are_tainted_unselected_or_on_no_single_ready_node_are_no_room(worker):
    tainted = slice_spec("n1", "t4", "t4")
    tainted["devices"][0]["taints"] = [{"key": "broken", "effect": "NoSchedule"}]
    worker.slice("s", tainted)
    worker.slice("nics", slice_spec("n1", "nic", driver="nic.example.com"))
    worker.slice("fabric", slice_spec(None, "t4", pool="fabric"))
    assert worker.free() == 1
    worker.node(ready="False")
    assert worker.free() == 0
    worker.node()
    assert worker.free() == 1
    worker.device_class(expression="false")
    assert worker.free() == 0


def test_a_placeholder_keeps_its_devices(worker):
    worker.pod("warm", priority=-10)
    worker.claim("c", 0, pods=["warm"])
    assert worker.free() == 3


def test_a_jobs_devices_are_counted_once_at_each_step_of_its_start(worker):
    job = running(values.pods(cpu=1, **{GPU: 2}), values.pods(name="launcher", cpu=1))
    worker.pod("pod", node=None, attempt="a1")
    assert worker.free(room=worker.room(job)) == 2
    worker.pod("pod", attempt="a1")
    assert worker.free(room=worker.room(job)) == 2
    worker.claim("c", 0, 1, pods=["pod"])
    assert (worker.free(room=worker.room(job)), worker.free("cpu", worker.room(job))) == (2, 6)


def test_a_victim_frees_the_devices_that_only_it_holds_and_they_go_with_its_pod(worker):
    job = running(values.pods(cpu=1, **{GPU: 3}))
    worker.pod("pod", attempt="a1")
    worker.pod("theirs")
    worker.claim("own", 0, 1, pods=["pod"])
    worker.claim("shared", 2, pods=["pod", "theirs"])
    room = worker.room(job)
    assert (worker.free(room=room), worker.free(room=room.without([job.key]))) == (1, 3)
    worker.nodes.pods.clear()
    assert worker.free() == 4


def test_a_pod_is_charged_only_for_claims_from_its_own_templates(worker):
    worker.claim("own", 0, 1, pods=["pod"])
    worker.claim("shared", 2, pods=["theirs", "pod"])
    worker.claim("extended", 3, pods=["pod"], annotations={"resource.kubernetes.io/extended-resource-claim": "true"})
    assert worker.nodes.ledger.claimed_by("uid-pod", Key("ns", "pod")) == ((GPU, 2000),)


async def test_a_lender_offers_the_devices_that_other_people_do_not_hold(worker):
    worker.pod("pod", attempt="a1")
    worker.claim("ours", 0, pods=["pod"])
    worker.claim("theirs", 2)
    assert {name: n for name, n in (await worker.nodes.lendable(())).items() if "/" in name} == {GPU: 3000, H100: 2000}


def test_quota_that_follows_the_fleet_has_each_device_once(worker):
    queue = queues.policy([queues.cq("cq", 1)]).cluster_queues["cq"]
    (group,) = queue.groups
    queue = replace(queue, groups=(replace(group, resources=(QUOTA,)),))
    capacity = fleet_quota.on_nodes(queue, [(worker.nodes.inventory.nodes["n1"], 1)])
    assert capacity == {(group.flavors[0].name, QUOTA): 4000}


@pytest.mark.parametrize(
    ("asked", "may_add_nodes", "shortfall"),
    [
        (exactly(2, selectors=selectors(of_model("t4"))), False, None),
        (exactly(3, selectors=selectors(of_model("t4"))), False, "no node has enough devices of DeviceClass gpu that"),
        (exactly(3, selectors=selectors(of_model("t4"))), True, None),
        (exactly(1, "other"), True, "DeviceClass other does not exist there"),
    ],
)
async def test_a_template_that_no_node_could_serve_is_noticed(worker, asked, may_add_nodes, shortfall):
    worker.slice("s2", slice_spec("n2", "t4", "t4"))
    template = ClaimTemplate.of(devices.template(asked))
    found = await worker.nodes.devices.shortfall(template, may_add_nodes=may_add_nodes)
    assert shortfall in found if shortfall else found is None


async def test_a_shortfall_follows_the_slices(worker):
    template = ClaimTemplate.of(devices.template(exactly()))
    assert await worker.nodes.devices.shortfall(template, may_add_nodes=False) is None
    worker.slice("s", slice_spec(None, "t4", pool="fabric"))
    assert "belong to no single node" in await worker.nodes.devices.shortfall(template, may_add_nodes=False)
