"""Two borrowers of fair-sharing weight 0, on a real API server."""

from hub.api.resources import CLUSTER_QUEUES, COHORTS
from tests.support.actors.kube import condition
from tests.support.waiting import eventually

WEIGHTLESS = {"fairSharing": {"weight": 0}}


def gauge(hub, scope, name):
    lines = hub.get("/metrics").text.splitlines()
    (line,) = (each for each in lines if f"{scope}_weighted_share{{" in each and f'{scope}="{name}"' in each)
    return line.split()[-1]


def test_S_4_a_queue_and_a_cohort_of_weight_0_end_up_with_half_each(team, hub, manager):
    hub.start({"fairSharing": {}})
    root = f"{team.name}-root"
    team.make(COHORTS, spec={"parentName": root, **WEIGHTLESS})
    team.queue({"cpu": 2}, name="lender", cohortName=root)
    team.queue({"cpu": 0}, cohortName=team.name)
    late = team.queue({"cpu": 0}, name="late", cohortName=root, preemption={"reclaimWithinCohort": "Any"}, **WEIGHTLESS)

    def shares():
        objects = (manager.get(COHORTS, team.name), manager.get(CLUSTER_QUEUES, late))
        return [each.get("status", {}).get("fairSharing", {}).get("weightedShare") for each in objects]

    team.run("first"), team.run("second")
    eventually(lambda: shares() == [2**63 - 1, 0])

    team.run("newcomer", queue="late")
    eventually(lambda: condition(team.workload("second"), "Preempted").get("reason") == "InCohortFairSharing")
    team.submit("greedy", queue="late")
    eventually(lambda: "1 more needed" in team.waiting_message("greedy"))
    assert [team.row(job)["state"] for job in ("first", "second", "newcomer")] == ["running", "pending", "running"]
    eventually(lambda: shares() == [2**63 - 1] * 2)
    assert (gauge(hub, "cohort", team.name), gauge(hub, "cluster_queue", late)) == ("+Inf", "NaN")
