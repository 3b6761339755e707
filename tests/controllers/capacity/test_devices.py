"""Devices that the workers' real schedulers allocate from ResourceSlices."""

from hub.api import keys, resources
from hub.api.resources import (
    CLAIM_TEMPLATES,
    CLUSTER_QUEUES,
    DEVICE_CLASSES,
    MULTIKUEUE_CLUSTERS,
    PODS,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
)
from hub.install.worker_role import copier_role, copy_reader_role, worker_role
from tests.support.actors.kube import condition
from tests.support.fleets import released_roles
from tests.support.fleets.gpu_fleet import FOREVER, grant
from tests.support.objects import devices, manifests
from tests.support.objects.devices import DRIVER, QUOTA, claiming, exactly, template
from tests.support.waiting import eventually

CONFIG = devices.mappings("gpu")
COPY = {"labels": {keys.COPY: "true"}}


def add_gpus(fleet, team, admin, name, count):
    worker, node = fleet.workers[name], admin.node(name, 0)
    team.make(DEVICE_CLASSES, "gpu", on=worker, spec={"selectors": devices.selectors(f"device.driver == '{DRIVER}'")})
    team.make(RESOURCE_SLICES, on=worker, spec=devices.slice_spec(node, *["h100"] * count))
    return worker


def charged(fleet, team):
    (flavor,) = fleet.manager.get(CLUSTER_QUEUES, team.name)["status"]["flavorsUsage"]
    return next(int(each["total"]) for each in flavor["resources"] if each["name"] == QUOTA)


def allocated(worker, team):
    claims = [claim.get("status", {}).get("allocation") for claim in worker.list(RESOURCE_CLAIMS, team.name)]
    return sorted(len(claim["devices"]["results"]) for claim in claims if claim)


def test_devices_are_charged_to_quota_take_room_and_are_freed_by_preemption(fleet, team, admin):
    worker = add_gpus(fleet, team, admin, "worker1", 5)
    team.queue({"cpu": 100, QUOTA: 6}, workers=["worker1"], preemption={"withinClusterQueue": "LowerPriority"})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    team.make(CLAIM_TEMPLATES, "one", on=worker, **template(exactly(1)))
    team.make(PODS, "theirs", on=worker, **manifests.pod_template(FOREVER, **claiming("one")))
    fleet.hub.start(CONFIG)

    team.submit("first", FOREVER, pod=claiming("pair"))
    admin.waits("first", "ResourceClaimTemplate pair doesn't exist")
    team.make(CLAIM_TEMPLATES, "pair", on=worker, **template(exactly(3)))
    team.make(CLAIM_TEMPLATES, "pair", metadata=COPY, **template(exactly(2)))
    admin.waits(
        "first", "worker1: its ResourceClaimTemplate pair asks for 3 of DeviceClass gpu, and the manager's for 2"
    )

    grant(team, worker, copier_role())
    grant(team, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)
    admin.mark("worker1", copy_dependencies="true")
    worker.delete(CLAIM_TEMPLATES, "pair", team.name)
    admin.running("first")
    team.run("second", pod=claiming("pair"))
    assert allocated(worker, team) == [1, 2, 2]
    eventually(lambda: charged(fleet, team) == 4)

    team.make(CLAIM_TEMPLATES, "single", metadata=COPY, **template(exactly(1)))
    team.submit("third", FOREVER, pod=claiming("single"))
    admin.waits("third", "worker1: no room at the moment")
    team.submit("large", FOREVER, pod=claiming("single", "single", "single"))
    admin.waits("large", f"quota for {QUOTA}")

    fleet.manager.delete(CLAIM_TEMPLATES, "pair", team.name)
    team.run("urgent", pod=claiming("single", "single"), labels={keys.PRIORITY_CLASS: team.name})
    assert [team.attempts(name) for name in ("first", "second")] == [[("worker1", None)], [("worker1", "preempted")]]


def reconnect_with(fleet, rules, kind):
    """A change of the worker's kind makes the hub read its rights at once."""
    worker, connected = fleet.workers["worker1"], len(fleet.hub.logged("ready for work"))
    worker.patch(resources.CLUSTER_ROLES, worker.hub_role, {"rules": rules})
    is_granted = any("resourceslices" in rule["resources"] for rule in rules)
    with worker.as_user(worker.hub_user) as as_the_hub:
        eventually(lambda: as_the_hub.may("list", "resource.k8s.io", "resourceslices") == is_granted)
    fleet.manager.patch(MULTIKUEUE_CLUSTERS, "worker1", {"metadata": {"annotations": {keys.WORKER_KIND: kind}}})
    eventually(lambda: len(fleet.hub.logged("ready for work")) > connected)


def test_P5_a_job_runs_on_under_the_released_role_and_is_charged_for_the_devices_that_it_gets(fleet, team, admin):
    worker = add_gpus(fleet, team, admin, "worker1", 4)
    team.queue({"cpu": 100, QUOTA: 4}, workers=["worker1"])
    for cluster in (fleet.manager, worker):
        team.make(CLAIM_TEMPLATES, "gpus", on=cluster, **template(exactly(1)))
    fleet.hub.start(CONFIG)
    team.run("train", pod=claiming("gpus"), completions=2)
    fleet.until_connected()

    try:
        reconnect_with(fleet, released_roles.WORKER, "Plain")
        team.submit("next", pod=claiming("gpus"))
        admin.waits("next", "worker1: the hub may not list and watch deviceclasses, resourceslices, resourceclaims")
        restricted = eventually(lambda: condition(fleet.manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Restricted"))
        assert "watch on resourceclaims: no job that claims devices is sent there" in restricted["message"]
        worker.delete(CLAIM_TEMPLATES, "gpus", team.name)
        team.make(CLAIM_TEMPLATES, "gpus", on=worker, **template(exactly(3)))
    finally:
        reconnect_with(fleet, worker_role()["rules"], None)

    (pod,) = worker.list(PODS, team.name)
    worker.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")
    eventually(lambda: charged(fleet, team) == 3)
    assert team.attempts("train") == [("worker1", None)]
