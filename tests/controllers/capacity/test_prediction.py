"""The hub expects of a job what the worker's API server and scheduler make of it."""

import pytest

from hub.api import quantity, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, LIMIT_RANGES, PODS, RESOURCE_FLAVORS, RUNTIME_CLASSES
from tests.support.fleets import released_roles
from tests.support.fleets.gpu_fleet import FOREVER, GPU
from tests.support.objects import manifests
from tests.support.waiting import eventually

GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
RUNTIME_TAINT = {"key": "runtime", "value": "x", "effect": "NoSchedule"}
TOLERANT = {"tolerations": [{"key": "runtime", "operator": "Exists"}]}
PINNED = {"nodeSelector": {"pool": "sandboxed"}}


def flavors(team, **specs):
    for name, spec in specs.items():
        team.make(RESOURCE_FLAVORS, f"{team.name}-{name}", spec=spec)
    team.queue(resourceGroups=[manifests.resource_group({f"{team.name}-{n}": {GPU: 8, "cpu": 8} for n in specs})])


def flavor_of(team, job):
    (assignment,) = team.workload(job)["status"]["admission"]["podSetAssignments"]
    return assignment["flavors"][GPU].removeprefix(f"{team.name}-")


def runtime_class(team, scheduling, *clusters):
    for cluster in clusters:
        team.make(RUNTIME_CLASSES, on=cluster, handler="runc", scheduling=scheduling)
    return {"runtimeClassName": team.name}


def test_R_1_a_container_with_only_limits_is_charged_those_and_not_the_defaults(team, admin):
    admin.node("worker1", 8)
    team.queue({"cpu": 2, GPU: 1})
    defaults = {"type": "Container", "default": {GPU: "0"}, "defaultRequest": {"cpu": "500m"}}
    team.make(LIMIT_RANGES, spec={"limits": [defaults]})
    team.submit("gpu", FOREVER, requests={GPU: 2})
    team.submit("cpu", FOREVER, requests={"cpu": 3})
    admin.waits("gpu", f"insufficient quota for {GPU}", "(2 > 1)")
    admin.waits("cpu", "insufficient quota for cpu", "(3 > 2)")


def test_R_2_a_request_for_gpus_tolerates_their_taint_and_the_copy_says_so(fleet, team, admin):
    admin.node("worker1", 8, taints=[GPU_TAINT])
    admin.node("worker2", 8, taints=[GPU_TAINT | {"effect": "NoExecute"}])
    flavors(team, gke={"nodeTaints": [GPU_TAINT]})
    assert admin.run("train") == "worker1"
    copy, own = (cluster.get(JOBS, "train", team.name) for cluster in (fleet.workers["worker1"], fleet.manager))
    assert copy["spec"]["template"]["spec"]["tolerations"] == [
        {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
    ]
    assert "tolerations" not in own["spec"]["template"]["spec"]
    team.submit("no-gpus")
    admin.waits("no-gpus", f"untolerated taint {GPU}=present:NoSchedule")


def test_R_3_a_runtime_classes_tolerations_count_for_flavor_and_room(fleet, team, admin):
    admin.node("worker2", 8, taints=[RUNTIME_TAINT])
    flavors(team, sandboxed={"nodeTaints": [RUNTIME_TAINT]})
    assert admin.run("train", pod=runtime_class(team, TOLERANT, fleet.manager, fleet.workers["worker2"])) == "worker2"


def test_R_3_a_runtime_classes_selector_counts_for_flavor_and_room(fleet, team, admin):
    admin.node("worker1", 8, {"pool": "plain"})
    admin.node("worker2", 8, {"pool": "sandboxed"})
    flavors(team, plain={"nodeLabels": {"pool": "plain"}}, sandboxed={"nodeLabels": {"pool": "sandboxed"}})
    pod = runtime_class(team, PINNED, fleet.manager, *fleet.workers.values())
    assert (admin.run("train", pod=pod), flavor_of(team, "train")) == ("worker2", "sandboxed")


def test_R_3_a_workers_own_runtime_class_decides_its_room_even_with_the_released_role(fleet, team, admin):
    worker = fleet.workers["worker1"]
    admin.node("worker1", 8, {"pool": "plain"})
    node = admin.node("worker1", 8, {"pool": "sandboxed"}, [RUNTIME_TAINT])
    flavors(team, plain={"nodeLabels": {"pool": "plain"}}, sandboxed={"nodeLabels": {"pool": "sandboxed"}})
    runtime_class(team, {"nodeSelector": {"only-on": "the-manager"}}, fleet.manager)
    with released_roles.with_released_role(fleet, worker):
        admin.run("train", pod=runtime_class(team, PINNED | TOLERANT, worker))
    assert (admin.nodes_of("train"), flavor_of(team, "train")) == ([node], "sandboxed")
    assert team.attempts("train") == [("worker1", None)]


def test_R_9_a_placeholder_takes_room_only_from_pods_that_cannot_evict_it(fleet, team, admin):
    worker = fleet.workers["worker1"]
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    classes = {"low": {"value": -10}, "less-low": {"value": -5}, "polite": {"value": 9, "preemptionPolicy": "Never"}}
    for name, fields in classes.items():
        for cluster in (fleet.manager, worker):
            team.make(resources.PRIORITY_CLASSES, f"{team.name}-{name}", on=cluster, **fields)

    def of_class(name):
        return {"priorityClassName": f"{team.name}-{name}"}

    for name in ("warm1", "warm2"):
        team.make(PODS, name, on=worker, **manifests.pod_template(FOREVER, {GPU: 4}, **of_class("low")))
        eventually(lambda name=name: worker.get(PODS, name, team.name)["status"]["phase"] == "Running")
    team.submit("probe")
    team.completes("probe")
    for name in ("low", "polite"):
        admin.submit(name, 4, pod=of_class(name))
        admin.waits(name, "worker1: no room at the moment")
    admin.run("less-low", 4, pod=of_class("less-low"))
    admin.run("ordinary", 4)
    assert [worker.get(PODS, name, team.name) for name in ("warm1", "warm2")] == [None, None]
    assert (team.attempts("low"), team.attempts("polite")) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "conditions", "free"),
    [(6, 2, [], 2), (2, 6, [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}], 6)],
    ids=["shrinking", "infeasible"],
)
def test_R_9_a_pod_being_resized_takes_what_the_scheduler_counts(fleet, team, admin, old, new, conditions, free):
    worker = fleet.workers["worker1"]
    admin.node("worker1", 8, cpu=8)
    team.queue(workers=["worker1"])
    team.make(PODS, "theirs", on=worker, **manifests.pod_template(FOREVER, {"cpu": old}))
    status = eventually(lambda: (now := worker.get(PODS, "theirs", team.name)["status"])["phase"] == "Running" and now)
    held = {"resources": {"requests": {"cpu": old}}, "allocatedResources": {"cpu": old}}
    status = {"containerStatuses": [status["containerStatuses"][0] | held], "conditions": conditions}
    worker.patch(PODS, "theirs", {"status": status}, team.name, "status")
    resized = {"name": "c", "resources": {"requests": {"cpu": new}, "limits": {"cpu": new}}}
    path = PODS.path(team.name, "theirs", "resize")
    worker.request("PATCH", path, {"spec": {"containers": [resized]}}, "application/strategic-merge-patch+json")
    admin.submit("probe", command="exit 0")
    team.completes("probe")

    team.submit("too-large", FOREVER, requests={"cpu": free + 1})
    admin.waits("too-large", "worker1: no room at the moment")
    team.run("fits", requests={"cpu": free})


def test_R_13_indexes_that_have_failed_for_good_free_their_quota(fleet, team, admin):
    def in_use():
        (flavor,) = fleet.manager.get(CLUSTER_QUEUES, team.name)["status"]["flavorsUsage"]
        return next(quantity.parse(each["total"]) for each in flavor["resources"] if each["name"] == GPU)

    worker = fleet.workers["worker1"]
    admin.node("worker1", 8)
    team.queue({GPU: 4}, workers=["worker1"])
    indexed = {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "backoffLimit": None}
    admin.run("sweep", parallelism=4, completions=4, **indexed)
    admin.submit("next", 3)
    admin.waits("next", "insufficient unused quota")
    for pod in worker.list(PODS, team.name, labelSelector="batch.kubernetes.io/job-completion-index!=0"):
        worker.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Failed"}}, team.name, "status")
    admin.running("next")
    admin.finish("next")
    eventually(lambda: in_use() == 1)
    assert team.attempts("sweep") == [("worker1", None)]
