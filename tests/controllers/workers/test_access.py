"""Workers that are older, or allow less, than the hub would like."""

from contextlib import contextmanager
from dataclasses import replace

from hub.api import keys, resources
from hub.api.crds.kinds import KINDS, crd
from hub.api.resources import CLUSTER_ROLES, CRDS, JOBS, MULTIKUEUE_CLUSTERS, WORKLOADS
from hub.install.worker_role import worker_role
from tests.support.actors.kube import condition, is_true, now
from tests.support.waiting import eventually

BETA = replace(WORKLOADS, version="v1beta1")


def reconnect(hub, manager, kind):
    connected = len(hub.logged("ready for work"))
    manager.patch(MULTIKUEUE_CLUSTERS, "worker1", {"metadata": {"annotations": {keys.WORKER_KIND: kind}}})
    eventually(lambda: len(hub.logged("ready for work")) > connected)


@contextmanager
def serving_only_v1beta1(worker):
    definition = crd(next(kind for kind in KINDS if kind.resource is WORKLOADS), {})
    (beta,) = (version for version in definition["spec"]["versions"] if version["name"] == BETA.version)
    definition["spec"] |= {"versions": [beta | {"storage": True}], "conversion": None}
    name = worker.create(CRDS, definition)["metadata"]["name"]
    eventually(lambda: is_true(worker.get(CRDS, name), "Established"))
    try:
        yield
    finally:
        worker.delete(CRDS, name)
        eventually(lambda: worker.get(CRDS, name) is None)


def test_an_older_queue_is_spoken_to_in_v1beta1_and_by_label(team, hub, manager, workers):
    """The test is that queue."""
    worker = workers["worker1"]
    team.queue(workers=["worker1"])
    team.run("from-before")
    with serving_only_v1beta1(worker):
        reconnect(hub, manager, "Queued")
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
        team.submit("train", labels={keys.PRIORITY_CLASS: team.name})
        team.submit("n" * 60)
        eventually(lambda: "longer than 63 characters" in team.waiting_message("n" * 60))
        (copy,) = eventually(lambda: worker.list(BETA, team.name))
        name, source = copy["metadata"]["name"], f"{keys.KUEUE}/workloadpriorityclass"
        assert (copy["spec"]["priorityClassName"], copy["spec"]["priorityClassSource"]) == (team.name, source)
        manager.patch(WORKLOADS, name, {"spec": {"priority": 5}}, team.name)
        eventually(lambda: worker.get(BETA, name, team.name)["spec"]["priority"] == 5)

        said = {"status": "True", "reason": "Test", "message": "", "lastTransitionTime": now()}
        status = {"conditions": [{"type": type_, **said} for type_ in ("QuotaReserved", "Admitted")]}
        worker.patch(BETA, name, {"status": status}, team.name, "status")
        eventually(lambda: worker.list(JOBS, team.name, labelSelector=f"{keys.PREBUILT_WORKLOAD}={name}"))
        worker.patch(JOBS, "train", {"spec": {"suspend": False}}, team.name)
        team.completes("train")
        eventually(lambda: not worker.list(BETA, team.name))
        assert team.attempts("from-before") == [("worker1", None)]
    reconnect(hub, manager, None)


def test_F_21_a_plain_worker_that_hides_its_nodes_and_forbids_patch_comes_last_and_still_works(
    team, hub, manager, workers
):
    worker = workers["worker1"]
    rules = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "get", "list", "watch"]}]
    worker.patch(CLUSTER_ROLES, worker.hub_role, {"rules": rules})
    try:
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: not as_the_hub.may("list", "", "nodes"))
        reconnect(hub, manager, "Plain")
        restricted = eventually(lambda: condition(manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Restricted"))
        assert (
            "list, watch on nodes and list, watch on pods: jobs are sent without a check for room"
            in restricted["message"]
        )
        team.queue()
        placed = [team.run(f"job{number}", requests={"nvidia.com/gpu": 4}).name for number in range(3)]
        assert placed == ["worker2", "worker2", "worker1"]
    finally:
        worker.patch(CLUSTER_ROLES, worker.hub_role, {"rules": worker_role()["rules"]})
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: as_the_hub.may("list", "", "nodes"))
        reconnect(hub, manager, None)
    eventually(lambda: not condition(manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Restricted"))
