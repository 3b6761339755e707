"""Borrowing, preemption and fair sharing with real workers."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, PODS
from tests.support.actors.kube import condition
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
NODE = {GPU: 4}
HOLD = "example.com/hold"
WITHIN = {"withinClusterQueue": "LowerPriority"}


@pytest.fixture
def urgent(team):
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    return {keys.PRIORITY_CLASS: team.name}


def outcomes(team, job):
    return [outcome for _, outcome in team.attempts(job)]


def test_a_queue_borrows_across_workers_and_the_lender_reclaims_and_the_victims_run_again(team, manager):
    team.queue({GPU: 8}, cohortName=team.name)
    team.queue({GPU: 8}, name="lender", cohortName=team.name, preemption={"reclaimWithinCohort": "Any"})
    names = ["first", "second", "third", "fourth"]
    assert {team.run(name, requests=NODE).name for name in names} == {"worker1", "worker2"}
    usage = [{"name": "sandbox", "resources": [{"name": GPU, "total": "16", "borrowed": "8"}]}]
    eventually(lambda: manager.get(CLUSTER_QUEUES, team.name)["status"]["flavorsUsage"] == usage)

    # Both its pods must go to one worker, so two victims on different workers would be evicted in vain.
    worker = team.run("owner", queue="lender", requests=NODE, parallelism=2)
    victims = [name for name in names if outcomes(team, name) == ["preempted"]]
    assert [team.attempts(name)[0][0] for name in victims] == [worker.name] * 2
    eventually(lambda: condition(team.workload(victims[0]), "Preempted").get("reason") == "InCohortReclamation")
    assert condition(team.workload(victims[0]), "Evicted")["reason"] == "Preempted"
    uids = [each["metadata"]["uid"] for each in (team.job("owner"), team.workload("owner"))]
    eventually(lambda: all(uid in condition(team.workload(victims[0]), "Preempted")["message"] for uid in uids))
    on_workload = f"involvedObject.uid={team.workload(victims[0])['metadata']['uid']},reason=Preempted"
    eventually(lambda: manager.list(resources.EVENTS, team.name, fieldSelector=on_workload))
    eventually(lambda: team.job(victims[0])["spec"]["suspend"] and not team.job(victims[0])["status"].get("active"))

    manager.delete(JOBS, "owner", team.name)
    eventually(lambda: team.started_pods() == sorted([*names, *victims, "owner", "owner"]))
    assert [outcomes(team, name) for name in victims] == [["preempted", None]] * 2


def test_a_preemptor_starts_only_once_its_victim_has_stopped_also_across_a_restart(team, hub, urgent):
    team.queue({"cpu": 2}, preemption=WITHIN)
    team.run("spared")
    worker = team.run("victim")
    (pod,) = (p["metadata"] for p in worker.list(PODS, team.name, labelSelector="job-name=victim"))
    worker.patch(PODS, pod["name"], {"metadata": {"finalizers": [*pod["finalizers"], HOLD]}}, team.name)

    team.submit("urgent", labels=urgent)
    eventually(lambda: "stopping workloads still hold" in team.waiting_message("urgent"))
    hub.start()
    eventually(lambda: len(hub.logged("ready for work")) == 2)
    assert [team.row(job)["state"] for job in ("spared", "victim", "urgent")] == ["running", "stopping", "pending"]

    worker.patch(PODS, pod["name"], {"metadata": {"finalizers": None}}, team.name)
    team.completes("urgent")
    eventually(lambda: outcomes(team, "victim") == ["preempted", None])
    assert outcomes(team, "spared") == [None]


def test_nobody_is_preempted_for_a_job_that_no_worker_could_hold(team, urgent):
    team.queue({GPU: 5}, preemption=WITHIN)
    team.run("low", requests={GPU: 1})
    team.submit("giant", requests={GPU: 5}, labels=urgent)
    eventually(lambda: "1 more needed" in team.waiting_message("giant"))
    assert team.row("low")["state"] == "running"


def test_a_minimum_run_time_delays_preemption(team, manager, urgent):
    team.queue({"cpu": 1}, preemption=WITHIN)
    manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": {keys.MIN_RUN_TIME: "1h"}}})
    team.run("low")
    team.submit("urgent", labels=urgent)
    eventually(lambda: "within its minimum run time until" in team.waiting_message("urgent"))

    manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": {keys.MIN_RUN_TIME: "6s"}}})
    team.completes("urgent")
    first = team.rows("attempts", "low", "number")[0]
    assert (first["outcome"], (first["ended_at"] - first["assigned_at"]).total_seconds() >= 6) == ("preempted", True)


def test_fair_sharing_evens_out_two_borrowers_and_shows_their_shares(team, hub, manager):
    hub.start({"fairSharing": {}})
    team.make(resources.COHORTS, spec={"parentName": f"{team.name}-root"})
    team.queue({"cpu": 2}, name="lender", cohortName=f"{team.name}-root")
    team.queue({"cpu": 0}, cohortName=team.name)
    team.queue({"cpu": 0}, name="late", cohortName=f"{team.name}-root", preemption={"reclaimWithinCohort": "Any"})

    def shares():
        return [
            manager.get(r, team.name).get("status", {}).get("fairSharing") for r in (CLUSTER_QUEUES, resources.COHORTS)
        ]

    team.run("first"), team.run("second")
    eventually(lambda: shares() == [{"weightedShare": 1000}] * 2)
    team.run("newcomer", queue="late")
    eventually(lambda: condition(team.workload("second"), "Preempted").get("reason") == "InCohortFairSharing")
    eventually(lambda: shares() == [{"weightedShare": 500}] * 2)
    assert f'preempting_cluster_queue="{team.name}-late",reason="InCohortFairSharing"' in hub.get("/metrics").text


def test_a_local_queues_usage_survives_a_restart_and_sends_its_sweep_to_the_back(team, hub, manager, sql):
    def stop(policy):
        manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": policy}})
        eventually(
            lambda: sql(
                "SELECT 1 FROM report.cluster_queues WHERE name = %s AND active = %s", team.name, policy == "None"
            )
        )

    team.queue({"cpu": 1}, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    team.make(LOCAL_QUEUES, "other", spec={"clusterQueue": team.name})
    team.submit("sweep1")
    team.completes("sweep1")
    sharing = eventually(lambda: manager.get(LOCAL_QUEUES, "queue", team.name)["status"].get("fairSharing"))
    assert "cpu" in sharing["admissionFairSharingStatus"]["consumedResources"]
    stop("Hold")
    team.submit("sweep2")
    team.submit("colleague", queue="other")

    hub.start()
    stop("None")
    team.completes("sweep2", "colleague")
    assert team.row("colleague")["started_at"] < team.row("sweep2")["started_at"]


def test_S_2_a_reclaim_takes_back_what_was_just_admitted_and_leaves_what_runs(team, manager, urgent):
    team.queue({"cpu": 1}, cohortName=team.name)
    team.queue({"cpu": 2}, name="lender", cohortName=team.name, preemption={"reclaimWithinCohort": "Any"})
    team.run("old", labels=urgent)
    team.run("large", queue="lender", requests={"cpu": 2})
    for name, queue in (("first", "lender"), ("second", "lender"), ("new", "queue")):
        team.submit(name, "sleep infinity", queue=queue)
    eventually(lambda: "insufficient unused quota" in team.waiting_message("new"))
    manager.delete(JOBS, "large", team.name)
    eventually(lambda: team.started_pods() == ["first", "large", "old", "second"])
    assert (outcomes(team, "old"), outcomes(team, "new")) == ([None], [])
