"""What admins and researchers are shown of budgets: in status, in conditions, in metrics and about a job."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hub.api import keys
from hub.api.resources import CLUSTER_QUEUES, CLUSTER_ROLES, JOBS, LOCAL_QUEUES, RESOURCE_FLAVORS, ROLE_BINDINGS
from hub.api.resources import WORKLOAD_PRIORITY_CLASSES as CLASSES
from tests.support.actors.kube import condition
from tests.support.actors.kueue import PAST_THE_WEBHOOKS
from tests.support.actors.reading import report, rows
from tests.support.fleets.gpu_fleet import GPU, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually

SPENT = "cpu=0h/month"
STATES = ("state within", "state nearly_spent", "state spent")
IN_BACKLOG = "SELECT 1 FROM hub.submitted_lots WHERE namespace = %s AND jobs > 0"


pytestmark = pytest.mark.usefixtures("renewal")


@pytest.fixture
def annotate(manager):
    def write(resource, name, namespace="", query=(), **annotations):
        manager.patch(resource, name, {"metadata": {"annotations": ours(**annotations)}}, namespace, **dict(query))

    return write


def trouble(status, subject):
    return [(each["severity"], each["message"]) for each in status["trouble"] if each["subject"] == subject]


def metrics(hub, **labels):
    samples = (each for family in text_string_to_metric_families(hub.get("/metrics").text) for each in family.samples)
    return {
        f"{each.name.removeprefix('federation_hub_budget_')} {each.labels.get('state', '')}".strip(): each.value
        for each in samples
        if each.name.startswith("federation_hub_budget_") and labels.items() <= each.labels.items()
    }


def test_a_budget_is_shown_from_its_first_hour_until_it_is_removed(team, hub, ada, manager, annotate, renewal):
    def shown():
        return condition(manager.get(CLUSTER_QUEUES, team.name), "WithinBudget")

    team.queue()
    hours = round((renewal - datetime.now(UTC)) / timedelta(hours=2), 2)
    annotate(CLUSTER_QUEUES, team.name, budget=f"cpu={hours}h/month", on_budget_spent="Stop")
    within = eventually(shown)
    assert (within["status"], within["reason"]) == ("True", "WithinBudget")
    assert f"{hours:g} hours of cpu a month. Once it is spent, running jobs are stopped" in within["message"]
    assert "runs_out_timestamp_seconds" not in metrics(hub, queue=team.name)

    team.run("train", requests={"cpu": 1})
    end = team.row("train")["started_at"] + timedelta(hours=hours)
    checked = ada.hub("status", "--check", "-o", "json")
    (budget,) = json.loads(checked.out)["budgets"]
    assert [budget[name] for name in ("queue", "budget", "perHour", "state")] == [team.name, hours, 1, "within"]
    assert abs(datetime.fromisoformat(budget["runsOutAt"]) - end) < timedelta(seconds=1)
    assert datetime.fromisoformat(budget["renewsAt"]) == renewal
    first, second = metrics(hub, queue=team.name), metrics(hub, queue=team.name)
    assert 0 < budget["spent"] < first["spent"] < second.pop("spent")
    assert second == dict(zip(STATES, (1, 0, 0), strict=True)) | {
        "amount": hours,
        "spent_per_hour": 1,
        "runs_out_timestamp_seconds": pytest.approx(end.timestamp(), abs=1),
        "renews_timestamp_seconds": renewal.timestamp(),
    }
    manager.delete(JOBS, "train", team.name)
    spent = eventually(lambda: (now := metrics(hub, queue=team.name))["spent_per_hour"] == 0 and now["spent"])
    assert shown() == within

    annotate(CLUSTER_QUEUES, team.name, budget=f"cpu={spent / 0.9:.9f}h/month")
    eventually(lambda: shown()["reason"] == "BudgetNearlySpent")
    assert [metrics(hub, queue=team.name)[state] for state in STATES] == [0, 1, 0]
    eventually(lambda: "is nearly spent: " in ada.hub("status", "--check", status=3).out)

    annotate(CLUSTER_QUEUES, team.name, budget=None, on_budget_spent=None)
    eventually(lambda: not shown() and not metrics(hub, queue=team.name) and ada.report("status")["budgets"] == [])
    assert "No trouble" in ada.hub("status", "--check").out


def test_P8_a_researcher_sees_only_their_budgets_and_is_told_the_way_out(team, other, ada, manager, annotate):
    team.queue()
    other.queue(namespaceSelector={"matchLabels": {"team": "other"}})
    other.make(LOCAL_QUEUES, "shared", spec={"clusterQueue": team.name})
    annotate(CLUSTER_QUEUES, team.name, budget=SPENT)
    annotate(CLUSTER_QUEUES, other.name, budget="cpu=777h/month,example.com/typo=1h/month")
    annotate(LOCAL_QUEUES, "queue", other.name, budget=SPENT)
    counted = "SELECT 1 FROM report.budgets WHERE namespace = %s"
    eventually(lambda: team.sql(counted, other.name))
    other.submit("theirs", queue="shared")
    ada.create("train")
    ada.submit("sweep", 300)
    other.reaches("theirs", "inadmissible")

    def last_sentences():
        return [(each["subject"], each["message"].split(". ")[-1]) for each in ada.report("status")["trouble"]]

    eventually(lambda: last_sentences() == [(f"queue {team.name}", f"It holds back 301 workloads in {team.name}")])
    assert team.sql(IN_BACKLOG, team.name)
    shown = ada.hub("status", "--check", status=3).out
    expected = [f"ClusterQueue {team.name}", "cpu hours a month", "0/0", "spent", "Hold", "-"]
    assert expected in (row[:6] for row in rows(shown))
    assert other.name not in ada.hub("status", "--check", "-o", "yaml", status=3).out
    for_admins = report(manager, "status")
    queues = {(each["namespace"], each["queue"], each["clusterQueue"]) for each in for_admins["budgets"]}
    assert queues >= {(None, team.name, team.name), (None, other.name, other.name), (other.name, "queue", other.name)}
    eventually(lambda: trouble(report(manager, "status"), f"queue {team.name}")[0][1].endswith("302 workloads"))
    assert not [each for each in report(manager, "status", team.name)["budgets"] if each["namespace"]]

    explained = ada.hub("explain", "train").out
    assert "is spent: 0 of 0 hours of cpu" in explained and "It renews on" in explained
    way_out = "once that budget renews, or once an admin raises federation.hub/budget"
    assert way_out in explained and way_out in ada.hub("explain", "sweep-299").out
    assert way_out in ada.hub("wait", "train", "--timeout=1s", status=124).err
    assert way_out in ada.hub("wait", "-s", "sweep", "--timeout=1s", status=124).err
    listed = ada.hub("jobs", "train")
    assert "BudgetSpent" in listed.out and f"`hub explain train -n {team.name}` says until when" in listed.err
    assert "sweep-299 stays in the backlog: The budget of ClusterQueue" in ada.hub("jobs", "sweep-299").err

    # Anyone who may make a LocalQueue can point it at another team's queue.
    metadata = {"annotations": ours(budget="example.com/probe=1h/month,cost=1/month")}
    team.make(LOCAL_QUEUES, "nosy", metadata=metadata, spec={"clusterQueue": other.name})
    status = eventually(lambda: len((found := ada.report("status"))["budgets"]) == 3 and found)
    assert {each["queue"] for each in status["budgets"]} == {team.name, "nosy"}
    assert other.name not in json.dumps(status["trouble"])
    assert ada.report("status", "-n", other.name)["budgets"] is None
    assert "nothing was checked" in ada.hub("status", "--check", "-n", other.name, status=1).err


def test_a_lowered_priority_is_explained(team, ada, manager, annotate):
    team.queue({"cpu": 1})
    team.make(CLASSES, value=100)
    annotate(LOCAL_QUEUES, "queue", team.name, budget=SPENT, on_budget_spent="LowerPriority")
    shown = eventually(lambda: condition(manager.get(LOCAL_QUEUES, "queue", team.name), "WithinBudget"))
    assert shown["reason"] == "BudgetSpent" and shown["message"].endswith("Until then, jobs have a lower priority")
    ada.create("train", requests={"cpu": 2}, labels={keys.PRIORITY_CLASS: team.name})
    team.reaches("train", "pending")

    lowered, way_out = "-999999900 (lowered from 100 by a spent budget)", "It gets its own priority back once"
    explained = ada.hub("explain", "train").out
    assert f"priority {lowered}" in explained and way_out in explained
    assert way_out in ada.hub("wait", "train", "--timeout=1s", status=124).err
    assert "at a lower priority since a budget is spent" in ada.hub("jobs").out
    assert lowered in ada.hub("jobs", "-o", "wide").out
    # A simulation of the history applies no budget, and so must not be given the effect of one.
    assert [each["priority"] for each in report(ada.kube, "arrivals", team.name)["items"]] == [100]

    annotate(LOCAL_QUEUES, "queue", team.name, budget=None)
    eventually(lambda: "budget" not in ada.hub("explain", "train").out.lower())


def test_mistakes_in_budgets_and_prices_are_trouble_until_they_are_mended(team, hub, ada, manager, annotate):
    def about(subject):
        return trouble(report(manager, "status"), subject)

    queue, local_queue, flavor = f"queue {team.name}", f"LocalQueue {team.name}/queue", f"flavor {team.name}"
    team.make(RESOURCE_FLAVORS)
    team.queue(resourceGroups=[manifests.resource_group({team.name: {"cpu": 4, GPU: 4}})])
    annotate(RESOURCE_FLAVORS, team.name, prices="memory=1")
    annotate(CLUSTER_QUEUES, team.name, budget=f"cost=10/month,{GPU}s=5h/month,{GPU}s=1h/day,cpu=5h/month")
    annotate(LOCAL_QUEUES, "queue", team.name, on_budget_spent="Stop")
    unpriced, misspelt = eventually(lambda: len(found := about(queue)) == 2 and found)
    assert unpriced[0] == "warning" and f"nothing that ClusterQueue {team.name} can use has a price" in unpriced[1]
    assert f"{GPU}s may be misspelt: ClusterQueue {team.name} has quota only for cpu, {GPU}" in misspelt[1]
    eventually(lambda: "on-budget-spent has no effect" in str(about(local_queue)))
    assert [each["subject"] for each in ada.report("status")["trouble"]] == [local_queue]

    annotate(RESOURCE_FLAVORS, team.name, prices="cpu=1")
    annotate(CLUSTER_QUEUES, team.name, budget="cost=10/month")
    eventually(lambda: not about(queue))

    # As when they were written before the hub was installed.
    annotate(RESOURCE_FLAVORS, team.name, query=PAST_THE_WEBHOOKS, prices="cpu=$1")
    annotate(LOCAL_QUEUES, "queue", team.name, query=PAST_THE_WEBHOOKS, budget="cpu=5h")
    eventually(lambda: metrics(hub, namespace=team.name) == {"unreadable": 1})
    eventually(lambda: "the price of cpu is '$1'" in str(about(flavor)))
    ada.create("train")
    team.reaches("train", "inadmissible")
    (entry,) = json.loads(ada.hub("status", "--check", "-o", "json", status=4).out)["trouble"]
    assert (entry["severity"], entry["subject"]) == ("error", local_queue)
    assert "must end in /day, /week or /month" in entry["message"] and "It holds back 1 workload " in entry["message"]
    assert "The job is not at fault" in ada.hub("explain", "train").out
    seen = (LOCAL_QUEUES, "queue", team.name)
    eventually(lambda: condition(manager.get(*seen), "WithinBudget").get("reason") == "InvalidBudget")

    # One who may list jobs and no queue still hears why they wait.
    subjects = [{"kind": "User", "name": "viewer"}]
    rules = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]
    team.make(CLUSTER_ROLES, rules=rules)
    team.make(ROLE_BINDINGS, "viewer", roleRef={"kind": "ClusterRole", "name": team.name}, subjects=subjects)
    with manager.as_user("viewer") as viewer:
        eventually(lambda: viewer.may("list", "batch", "jobs", team.name))
        status = report(viewer, "status", team.name)
    assert status["budgets"] is None and "cannot be read" in trouble(status, f"1 workload in {team.name}")[0][1]


def test_only_the_leader_has_the_metrics_and_a_check_without_a_hub_ends_with_1(
    team, hub, sql, manager, command, annotate, monkeypatch
):
    team.queue()
    annotate(CLUSTER_QUEUES, team.name, budget=SPENT)
    before = eventually(lambda: condition(manager.get(CLUSTER_QUEUES, team.name), "WithinBudget"))
    assert metrics(hub, queue=team.name)["state spent"] == 1

    sql("UPDATE hub.lease SET token = gen_random_uuid(), holder = 'another', expires_at = now() + interval '1h'")
    try:
        eventually(lambda: not metrics(hub))
        hub.stop()
    finally:
        sql("UPDATE hub.lease SET expires_at = now()")
    monkeypatch.setattr("hub.cli.reader.PATIENCE_SECONDS", 0)
    unanswered = command("status", "--check", "-o", "json", status=1)
    assert unanswered.out == "" and unanswered.err.startswith("error: ")

    hub.start()
    eventually(lambda: metrics(hub, queue=team.name).get("state spent") == 1)
    eventually(lambda: report(manager, "status"))
    assert condition(manager.get(CLUSTER_QUEUES, team.name), "WithinBudget") == before
