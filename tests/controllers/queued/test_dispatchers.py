"""Which queued workers are offered a job."""

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, WORKLOADS
from tests.support.actors.kube import is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def nominated(team, job="train"):
    return (team.workload(job) or {}).get("status", {}).get("nominatedClusterNames")


def fill(team, worker, name="local"):
    """With a job of the worker's own users."""
    worker.create(JOBS, manifests.job(name, team.name, "sleep infinity"))
    eventually(lambda: worker.get(CLUSTER_QUEUES, team.name)["status"].get("admittedWorkloads"))


def use(fleet, dispatcher, **settings):
    fleet.hub.start({"multiKueue": {"dispatcherName": dispatcher, **settings}})
    fleet.until_connected()


def test_the_worker_with_free_quota_is_nominated_first(team, first, second):
    gate = team.check("gate", on=second)
    team.queue({"cpu": 1}, on=first)
    team.queue({"cpu": 1}, on=second, checks=[gate])
    fill(team, first)
    team.queue(workers=[first.name, second.name])
    team.submit("train")
    assert eventually(lambda: nominated(team))[0] == second.name
    team.decide("train", gate, "Ready", on=second)
    team.completes("train")
    assert team.attempts("train") == [(second.name, "succeeded")]


def test_the_offer_widens_if_the_likely_worker_does_not_admit_and_outlasts_a_restart(team, fleet, first, second):
    team.queue(on=first, checks=[team.check("never", on=first)])
    team.queue({"cpu": 1}, on=second)
    fill(team, second)
    team.queue(workers=[second.name, first.name])
    team.submit("train")
    eventually(lambda: nominated(team) == [first.name, second.name])
    eventually(lambda: f"{second.name}: couldn't assign flavors" in team.row("train")["message"])

    copy = team.workload("train", second)["metadata"]["uid"]
    fleet.hub.start()
    fleet.until_connected()
    assert team.workload("train", second)["metadata"]["uid"] == copy
    second.delete(JOBS, "local", team.name)
    team.completes("train")
    assert team.attempts("train") == [(second.name, "succeeded")]
    eventually(lambda: not first.list(WORKLOADS, team.name))


def test_F_21_a_worker_without_the_queue_is_named_and_a_plain_one_takes_over_once_it_has_room(team, fleet, first):
    team.queue(workers=[first.name, "worker1"])
    for name in ("one", "two"):
        team.run(name, requests={"nvidia.com/gpu": 4})
    team.submit("train", requests={"nvidia.com/gpu": 4})
    eventually(lambda: "LocalQueue queue doesn't exist; worker1: no room" in team.row("train").get("message", ""))

    fleet.manager.delete(JOBS, "one", team.name)
    team.completes("train")
    assert team.attempts("train") == [("worker1", "succeeded")]
    eventually(lambda: not first.list(WORKLOADS, team.name))


def test_all_at_once_nominates_every_worker_but_lets_only_one_preempt(team, fleet, first, second):
    use(fleet, keys.ALL_AT_ONCE)
    for worker in (first, second):
        team.queue({"cpu": 0}, name="full", on=worker)
        team.queue({"cpu": 1}, on=worker, preemption={"withinClusterQueue": "LowerPriority"})
        fill(team, worker)
    team.queue(name="full", workers=[first.name, second.name])
    team.queue(workers=[first.name, second.name])
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)

    team.submit("waits", queue="full")
    assert sorted(eventually(lambda: nominated(team, "waits"))) == [first.name, second.name]
    team.run("urgent", labels={keys.PRIORITY_CLASS: team.name})
    assert sum(is_true(team.workload("local", worker), "Evicted") for worker in (first, second)) == 1


def test_the_incremental_dispatcher_starts_with_the_first_workers_of_the_list(team, fleet, first, second):
    use(fleet, keys.INCREMENTAL, incrementalDispatcherConfig={"stepSize": 1})
    team.queue({"cpu": 0}, on=second)
    team.queue(on=first)
    team.queue(workers=[second.name, first.name, "worker1"])
    team.submit("train")
    eventually(lambda: "insufficient quota" in team.row("train").get("message", "") and nominated(team))
    assert (nominated(team), team.attempts("train")) == ([second.name], [])


def test_an_outside_dispatcher_chooses_the_workers(team, fleet, first, second):
    def nominate(job, *workers):
        def write():
            workload = team.workload(job)
            assert is_true(workload, "QuotaReserved")
            return fleet.manager.patch_if_unchanged(WORKLOADS, workload, {"nominatedClusterNames": workers})

        eventually(write)

    use(fleet, "example.com/dispatcher")
    team.queue({"cpu": 0}, on=first)
    team.queue(on=second)
    team.queue(workers=["worker1", first.name, second.name])
    for name in ("train", "plain"):
        team.submit(name)
    eventually(lambda: "waits for its dispatcher" in team.row("train").get("message", ""))

    nominate("train", first.name)
    eventually(lambda: team.workload("train", first))
    nominate("train", second.name)
    nominate("plain", "worker1")
    team.completes("train", "plain")
    assert team.attempts("train") + team.attempts("plain") == [(second.name, "succeeded"), ("worker1", "succeeded")]
    eventually(lambda: not first.list(WORKLOADS, team.name))
