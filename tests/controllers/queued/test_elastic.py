"""Jobs that change their size while they run."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, PODS, WORKLOADS
from tests.support.actors.kube import condition, is_true
from tests.support.fleets.worker_rights import granted
from tests.support.objects import manifests
from tests.support.objects.services import most_at_once
from tests.support.waiting import eventually

ELASTIC = {keys.ELASTIC_JOB: "true"}
everywhere = pytest.mark.parametrize("user", ["manager", "plain", "first"], indirect=True)
on_a_queued_worker = pytest.mark.parametrize("user", ["first"], indirect=True)


@pytest.fixture
def user(user, fleet):
    """On the second queued worker the hub keeps the narrow role."""
    if user.worker is not (fleet.workers.get("kueue1") or fleet.workers["hub1"]):
        yield user
        return
    with granted(fleet, user.worker, {JOBS: ["patch"]}):
        yield user


def start(user, pods, name="train", **spec):
    user.team.submit(name, "sleep infinity", ELASTIC, parallelism=pods, **spec)
    return runs(user, pods)


def resize(user, pods, name="train", **spec):
    user.manager.patch(JOBS, name, {"spec": {"parallelism": pods, **spec}}, user.team.name)


def runs(user, count):
    def has_that_many():
        pods = [name for name in user.on_nodes() if name.startswith("train")]
        assert len(pods) == count, user.team.row("train").get("message")
        return set(pods) or True

    return eventually(has_that_many)


def shown(user):
    workload = user.workload("train")
    return workload["spec"]["podSets"][0]["count"], workload["status"]["admission"]["podSetAssignments"][0]["count"]


@everywhere
def test_growth_waits_for_quota_and_shrinking_frees_it_once_the_pods_are_gone(user):
    team = user.team
    user.queue(cpu=4)
    first = start(user, 2, completions=100, pod={"terminationGracePeriodSeconds": 1})
    team.submit("other", "sleep infinity", requests={"cpu": 1})
    user.uses(3)

    resize(user, 4)
    user.waits("train", "It waits to grow by 2: couldn't assign flavors to pod set main: insufficient unused quota")
    eventually(lambda: condition(user.workload("train"), "WaitingToGrow").get("reason") == "NoQuota")
    assert (runs(user, 2), shown(user)) == (first, (2, 2))
    user.manager.delete(JOBS, "other", team.name)
    grown = runs(user, 4)
    user.uses(4)
    eventually(lambda: shown(user) == (4, 4) and team.job("train")["status"].get("ready") == 4)

    for name in grown:  # As on a node that has died, they stay until the test ends them.
        slow = [user.cluster.get(PODS, name, team.name)["spec"]["containers"][0] | {"image": "busybox:dead-node"}]
        user.cluster.patch(PODS, name, {"spec": {"containers": slow}}, team.name)
    resize(user, 1)
    team.submit("next", requests={"cpu": 3})
    going = eventually(lambda: len(found := user.terminating()) == 3 and found)
    user.waits("train", "It shrinks by 3")
    user.waits("next", "insufficient unused quota")
    for name in going:
        user.cluster.request("DELETE", PODS.path(team.name, name), {"gracePeriodSeconds": 0})
    team.completes("next")
    eventually(lambda: shown(user) == (1, 1))
    last = runs(user, 1)
    assert first < grown > last
    assert [outcome for _, outcome in team.attempts("train")] == [None]
    user.cluster.request("DELETE", PODS.path(team.name, *last), {"gracePeriodSeconds": 0})


def test_growth_keeps_to_its_flavor_and_its_worker_and_preempts_like_any_workload(user, team, first):
    for name, value in (("high", 10), ("low", 1)):
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, f"{team.name}-{name}", value=value)
    team.make(resources.RESOURCE_FLAVORS)
    groups = [manifests.resource_group({"sandbox": {"cpu": 3}, team.name: {"cpu": 100}})]
    team.queue(on=first)
    team.queue(
        workers=["worker1", first.name], resourceGroups=groups, preemption={"withinClusterQueue": "LowerPriority"}
    )
    here = {f"{keys.HUB}/clusters": "worker1"}
    team.submit(
        "train", "sleep infinity", ELASTIC | here, parallelism=1, labels={keys.PRIORITY_CLASS: f"{team.name}-high"}
    )
    team.run("small", labels={keys.PRIORITY_CLASS: f"{team.name}-low"}, annotations=here)
    before = runs(user, 1)

    resize(user, 3)
    assert before < runs(user, 3)
    assert team.attempts("small")[0] == ("worker1", "preempted")
    resize(user, 4)
    user.waits("train", "insufficient unused quota for cpu in flavor sandbox, 1 more needed")
    resize(user, 0)
    runs(user, 0)
    resize(user, 2)
    runs(user, 2)
    assert team.attempts("train") == [("worker1", None)]


def test_an_indexed_job_grows_with_its_completions_and_is_not_done_without_them(user, team):
    user.queue(cpu=3)
    start(user, 2, completions=2, completionMode="Indexed")
    resize(user, 3, completions=3)
    pods = runs(user, 3)
    resize(user, 4, completions=4)
    user.waits("train", "It waits to grow by 1")
    user.manager.patch(resources.CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "Hold"}})
    user.waits("train", "stopped")
    for name in pods:
        user.end(name, "Succeeded")
    eventually(lambda: team.attempts("train")[0][1])
    attempt = team.rows("attempts", "train", "number")[0]
    assert attempt["outcome"] == "evicted" and "before it had grown" in attempt["message"]


def set_worker_quota(user, cpu):
    groups = [manifests.resource_group({"sandbox": {"cpu": cpu}})]
    user.worker.patch(CLUSTER_QUEUES, user.team.name, {"spec": {"resourceGroups": groups}})


def worker_holds(user, pods, waiting=0):
    """Its queue charges that many, and has no Workload left over."""

    def holds_them():
        status = user.worker.get(CLUSTER_QUEUES, user.team.name)["status"]
        assert status["flavorsReservation"][0]["resources"][0]["total"] == str(pods)
        # Only Kueue gets a Workload for the pods that wait.
        sizes = [each["spec"]["podSets"][0]["count"] for each in user.worker.list(WORKLOADS, user.team.name)]
        assert sorted(sizes) == [pods] + [waiting] * (waiting > 0 and user.worker.name.startswith("kueue"))
        return True

    eventually(holds_them)


@on_a_queued_worker
def test_growth_also_waits_in_the_workers_own_queue_and_leaves_nothing_there(user, team, fleet):
    user.queue(cpu=10)
    set_worker_quota(user, 3)
    first = start(user, 2, pod={"terminationGracePeriodSeconds": 1})

    resize(user, 5)
    user.waits("train", "It waits to grow by 3 in that worker's queue: couldn't assign flavors to pod set main")
    eventually(lambda: condition(user.workload("train"), "WaitingToGrow").get("reason") == "WaitingOnWorker")
    resize(user, 4)
    user.uses(4)
    worker_holds(user, 2, waiting=4)
    assert runs(user, 2) == first
    resize(user, 1)
    user.uses(1)
    worker_holds(user, 1)
    last = runs(user, 1)

    resize(user, 3)
    assert last < runs(user, 3)
    resize(user, 4)
    user.waits("train", "It waits to grow by 1 in that worker's queue: couldn't")
    assert most_at_once(fleet.sandbox, [user.worker.name], team.name) == 3
    set_worker_quota(user, 4)
    assert last < runs(user, 4)
    worker_holds(user, 4)
    eventually(
        lambda: not is_true(user.workload("train"), "WaitingToGrow") and team.row("train")["reason"] == "Started"
    )

    resize(user, 5)
    worker_holds(user, 4, waiting=5)
    assert team.attempts("train") == [(user.worker.name, None)]
    user.manager.delete(JOBS, "train", team.name)
    eventually(lambda: not any(user.worker.list(each, team.name) for each in (JOBS, WORKLOADS)))


@pytest.mark.parametrize("user", ["second"], indirect=True)
def test_where_the_hub_may_not_patch_it_starts_again_at_its_new_size(user, team):
    user.queue()
    before = start(user, 1)
    resize(user, 2)
    assert not before & runs(user, 2)
    attempt = team.rows("attempts", "train", "number")[0]
    assert attempt["outcome"] == "evicted" and "the hub may not patch it" in attempt["message"]


@pytest.mark.long
@on_a_queued_worker
def test_a_job_that_has_grown_outlives_the_database_and_follows_its_workers_eviction(user, team, fleet, empty_database):
    user.queue(cpu=10)
    set_worker_quota(user, 3)
    start(user, 1, pod={"terminationGracePeriodSeconds": 1})
    resize(user, 3)
    grown = runs(user, 3)
    resize(user, 4)
    user.waits("train", "It waits to grow by 1 in that worker's queue: couldn't")
    eventually(lambda: shown(user) == (4, 4))

    copy = user.worker.get(JOBS, "train", team.name)["metadata"]["uid"]
    fleet.hub.start(database_url=empty_database)
    fleet.until_connected()
    set_worker_quota(user, 4)
    assert grown < runs(user, 4)
    worker_holds(user, 4)
    assert user.worker.get(JOBS, "train", team.name)["metadata"]["uid"] == copy

    fleet.hub.start()
    user.worker.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "HoldAndDrain"}})
    eventually(lambda: team.attempts("train")[0][1])
    assert "evicted on worker" in team.rows("attempts", "train", "number")[0]["message"]
    user.worker.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "None"}})
    assert not grown & runs(user, 4)
    worker_holds(user, 4)
