"""Which of several workers with room gets a job: by the job's cluster affinity, the strategy, and cordons."""

import pytest

from hub.api import resources
from hub.api.resources import JOBS, MULTIKUEUE_CONFIGS, SERVICE_ACCOUNTS
from hub.sandbox import control
from hub.sandbox.layout import LinkMode
from tests.support.actors.kube import refusal
from tests.support.fleets.gpu_fleet import GPU, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_a_job_can_require_or_prefer_workers_by_name_or_by_label(fleet, team, admin):
    admin.mark("worker2", {"region": "eu"})
    admin.both(4)
    team.queue()
    affinity = {
        "clusters": "worker2, elsewhere",
        "cluster_selector": "region in (eu,uk)",
        "preferred_clusters": "worker2,worker1",
        "preferred_cluster_selector": "region=eu",
    }
    assert [admin.run(key.replace("_", "-"), affinity={key: value}) for key, value in affinity.items()] == [
        "worker2"
    ] * 4

    assert admin.run("prefers", affinity={"preferred_clusters": "worker2"}) == "worker1"
    admin.submit("requires", affinity={"clusters": affinity["clusters"]})
    admin.waits("requires", "worker2: no room", "worker1: it is not in the job's", "queue's workers: elsewhere")
    fleet.manager.patch(JOBS, "requires", {"metadata": {"annotations": ours(clusters=None)}}, team.name)
    assert admin.running("requires") == "worker1"
    with refusal(403, "is not a label selector"):
        admin.submit("typo", affinity={"cluster_selector": "region in eu"})


@pytest.mark.parametrize(
    ("strategy", "expected"), [("Spread", "121"), ("Pack", "221"), ("ListOrder", "111"), ("Cheapest", "221")]
)
def test_the_config_chooses_the_strategy(fleet, team, admin, strategy, expected):
    """worker2 is listed second. It starts with a job for Spread and Pack, and costs less for Cheapest."""
    team.queue(workers=["worker1", "worker2"])
    fleet.manager.patch(MULTIKUEUE_CONFIGS, team.name, {"metadata": {"annotations": ours(strategy=strategy)}})
    admin.node("worker1", 4)
    admin.node("worker2", 6)
    for worker, gpus, price in (("worker1", 4, "3"), ("worker2", 2, "2.5")) if strategy == "Cheapest" else ():
        admin.lender(worker)
        admin.offer(worker, gpus, spec={"prices": {GPU: price}})
    if gpus := {"Spread": 1, "Pack": 4}.get(strategy):
        admin.someone_elses_pod("worker2", "theirs", gpus)
    admin.until_seen()
    assert "".join(admin.run(f"job{number}")[-1] for number in range(3)) == expected


def test_a_requeued_job_prefers_the_worker_that_it_ran_on(fleet, team, admin):
    admin.both(4)
    team.queue()
    admin.run("neighbour", affinity={"clusters": "worker2"})
    admin.run("train", affinity={"clusters": "worker2"})
    changes = {"metadata": {"annotations": ours(clusters=None)}, "spec": {"suspend": True}}
    fleet.manager.patch(JOBS, "train", changes, team.name)
    team.reaches("train", "suspended")
    fleet.manager.patch(JOBS, "train", {"spec": {"suspend": False}}, team.name)
    assert eventually(lambda: team.attempts("train")[1:]) == [("worker2", None)]


def test_a_job_does_not_wait_for_a_frozen_worker_to_say_what_it_has(fleet, team, admin):
    admin.both(4)
    team.queue()
    for worker in fleet.workers.values():
        team.make(SERVICE_ACCOUNTS, on=worker)
    control.set_link(fleet.sandbox, "worker1", LinkMode.FROZEN)
    admin.run("train", affinity={"preferred_clusters": "worker1"}, pod={"serviceAccountName": team.name})
    assert team.attempts("train") == [("worker2", None)]


def test_a_cordon_keeps_new_work_away_and_a_drain_moves_the_rest_at_its_deadline(fleet, team, admin):
    admin.both(4)
    team.queue()
    admin.run("running", affinity={"preferred_clusters": "worker1"})
    assert fleet.hub.command("cluster", "cordon", "worker1").returncode == 0
    eventually(lambda: fleet.worker_condition("worker1", "Closed"))
    admin.submit("new", affinity={"clusters": "worker1"})
    admin.waits("new", "worker1: it is cordoned")
    assert team.attempts("running") == [("worker1", None)]

    drained = fleet.hub.command("cluster", "drain", "worker1", "--deadline", "2s", "--wait")
    assert drained.stdout.splitlines()[-1] == "Worker worker1 is drained."
    assert fleet.workers["worker1"].get(JOBS, "running", team.name) is None
    eventually(lambda: team.attempts("running") == [("worker1", "evicted"), ("worker2", None)])

    assert fleet.hub.command("cluster", "uncordon", "worker1").returncode == 0
    assert admin.running("new") == "worker1"
    assert "there is no MultiKueueCluster 'absent'" in fleet.hub.command("cluster", "cordon", "absent").stderr


def test_S_3_S_5_S_6_workers_of_different_flavors_in_a_queue_that_covers_only_gpus(fleet, team, admin):
    models = {f"{team.name}-a100": "worker1", f"{team.name}-h100": "worker2"}
    for model, worker in models.items():
        admin.node(worker, 4, {"model": model})
        team.make(resources.RESOURCE_FLAVORS, model, spec={"nodeLabels": {"model": model}})
    fleet.hub.start({"resources": {"quotaCheckStrategy": "IgnoreUndeclared"}})
    fleet.until_connected()
    team.queue(resourceGroups=[manifests.resource_group({model: {GPU: 100} for model in models})])
    requests = {GPU: 4, "cpu": 1}
    assert team.run("picky", annotations=ours(preferred_clusters="worker2"), requests=requests).name == "worker2"
    assert team.run("other", requests=requests).name == "worker1"
    admin.submit("third", 4)
    admin.waits("third", "worker1: no room at the moment; worker2: no room at the moment")
