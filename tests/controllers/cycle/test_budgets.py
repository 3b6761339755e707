"""Budgets on real API servers. The simulation has what takes long."""

import pytest

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.resources import CLUSTER_QUEUES, LOCAL_QUEUES, RESOURCE_FLAVORS
from tests.support.actors.kube import condition, refusal
from tests.support.objects.values import GPU
from tests.support.waiting import eventually

# Two seconds of one GPU.
SMALL = f"{GPU}=0.00055h/month"


def set_budget(manager, team, budget, action=None, resource=LOCAL_QUEUES):
    name, namespace = ("queue", team.name) if resource is LOCAL_QUEUES else (team.name, "")
    changes = {keys.BUDGET: budget, keys.ON_BUDGET_SPENT: action}
    manager.patch(resource, name, {"metadata": {"annotations": changes}}, namespace)


def test_a_spent_budget_holds_new_jobs_across_a_restart_and_then_stops_one(team, manager, hub, renewal):
    team.queue()
    set_budget(manager, team, SMALL, resource=CLUSTER_QUEUES)
    team.run("spender", requests={GPU: 1}, pod={"terminationGracePeriodSeconds": 0})
    eventually(lambda: team.sql("SELECT 1 FROM report.budgets WHERE queue = %s AND state = 'spent'", team.name))
    hub.start()
    team.submit("held", requests={GPU: 1})
    team.submit("without-gpus")
    team.completes("without-gpus")
    message = eventually(lambda: team.waiting_message("held"))
    assert "is spent: 0.0005" in message and f"of 0.00055 hours of {GPU}" in message
    assert f"It renews on {renewal:%Y-%m-%d}" in message
    assert (team.row("held")["reason"], team.row("spender")["state"]) == ("BudgetSpent", "running")

    set_budget(manager, team, SMALL, "Stop", CLUSTER_QUEUES)
    team.reaches("spender", "inadmissible")
    eventually(lambda: condition(team.workload("spender"), "Evicted").get("reason") == "BudgetSpent")
    assert team.started_pods() == ["spender", "without-gpus"]

    set_budget(manager, team, SMALL, "Warn", CLUSTER_QUEUES)
    team.completes("held")
    set_budget(manager, team, None, resource=CLUSTER_QUEUES)
    eventually(lambda: not team.sql("SELECT 1 FROM report.budgets WHERE queue = %s", team.name))


def test_a_job_at_lowered_priority_runs_gives_way_and_keeps_its_own_on_its_workload(team, manager):
    team.queue({"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    team.make(LOCAL_QUEUES, "other", spec={"clusterQueue": team.name})
    set_budget(manager, team, "cost=0/day", "LowerPriority")
    eventually(lambda: team.sql("SELECT 1 FROM report.budgets WHERE namespace = %s", team.name))
    team.run("scavenger", requests={"cpu": 1}, pod={"terminationGracePeriodSeconds": 0})
    assert (team.row("scavenger")["priority"], team.workload("scavenger")["spec"]["priority"]) == (-(10**9), 0)
    team.submit("within-budget", requests={"cpu": 1}, queue="other")
    team.completes("within-budget")
    assert team.attempts("scavenger")[0][1] == "preempted"
    set_budget(manager, team, None)
    eventually(lambda: team.row("scavenger")["priority"] == 0)


@pytest.mark.parametrize(
    ("resource", "key", "value", "problem"),
    [
        (RESOURCE_FLAVORS, annotations.PRICES.key, f"{GPU}=2,50", "has a comma"),
        (CLUSTER_QUEUES, keys.BUDGET, f"{GPU}=5000/month", "must be in hours"),
        (LOCAL_QUEUES, keys.ON_BUDGET_SPENT, "hold", "must be one of Hold"),
    ],
)
def test_a_setting_that_cannot_be_read_is_refused(hub, manager, resource, key, value, problem):
    metadata = {"name": "probe", "namespace": "default" * resource.namespaced, "annotations": {key: value}}
    with refusal(403, problem):
        manager.create(resource, {"metadata": metadata, "spec": {}}, dryRun="All")
