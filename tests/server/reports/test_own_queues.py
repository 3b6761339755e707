"""What a batch user sees of their queues, and of the line in them."""

from hub.api import keys, resources
from tests.support.actors.kube import refusal
from tests.support.actors.reading import report, rows
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_U_5_P8_status_shows_own_queues_by_flavor_and_nothing_of_other_teams(team, other, ada, manager, command):
    spare = f"{team.name}-spare"
    team.make(resources.RESOURCE_FLAVORS, spare)
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, f"{team.name}-high", value=100)
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, other.name, value=200)
    group = manifests.resource_group({"sandbox": {"cpu": {"nominalQuota": 2, "borrowingLimit": 3}}, spare: {"cpu": 4}})
    team.queue(resourceGroups=[group], cohortName=f"with-{other.name}")
    allowed = {"metadata": {"annotations": {keys.PRIORITY_CLASSES: f"{team.name}-high"}}}
    manager.patch(resources.CLUSTER_QUEUES, team.name, allowed)
    other.queue({"cpu": 9}, cohortName=f"with-{other.name}", namespaceSelector={"matchLabels": {"team": "other"}})
    other.make(resources.LOCAL_QUEUES, "shared", spec={"clusterQueue": team.name})
    other.run("secret-plan", queue="shared")
    team.run("ours", requests={"cpu": 2})

    shown = ada.hub("status")
    assert ["queue", "Active", team.name, "0", "1 of 2", "-", f"{team.name}-high (100)"] in rows(shown.out)
    assert [team.name, "sandbox", "cpu", "3/2", "1", "3", "2"] in rows(shown.out)
    assert [team.name, spare, "cpu", "0/4", "-", "any", "0"] in rows(shown.out)
    assert "No trouble" in shown.out
    whole = ada.hub("status", "-o", "json").out
    assert other.name not in whole and "secret-plan" not in whole
    assert ada.report("status", "-n", other.name)["localQueues"] is None

    for_admins = rows(command("status").out)
    first = for_admins.index([team.name, "Active", f"with-{other.name}", "0", "2", "sandbox: cpu 3/2 (1 borrowed)"])
    assert for_admins[first + 1] == [f"{spare}: cpu 0/4"]

    # Anyone who may make a LocalQueue can point it at another team's queue.
    team.make(resources.LOCAL_QUEUES, "nosy", spec={"clusterQueue": other.name})
    nosy, _ = eventually(lambda: (found := ada.report("status")["localQueues"]) and len(found) == 2 and found)
    assert (nosy["reason"], nosy["usage"], nosy["queuePending"]) == ("NamespaceNotSelected", [], None)
    for name in ("line", "trends"):
        with refusal(403, "cannot list clusterqueues"):
            report(ada.kube, name, team.name, queue=other.name)
    counts = eventually(lambda: report(ada.kube, "trends", team.name)["counts"], seconds=30)
    assert {each["clusterQueue"] for each in counts} == {team.name}


def test_U_10_the_head_of_the_line_counts_every_team_and_the_backlog(team, other, ada, manager):
    team.queue({"cpu": 1})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    other.make(resources.LOCAL_QUEUES, "queue", spec={"clusterQueue": team.name})
    team.run("runs")
    other.submit("theirs")
    other.reaches("theirs", "pending")
    # A Job's creation time is in whole seconds, so within the same one neither team would have waited longer.
    over = "SELECT 1 FROM report.workloads WHERE namespace = %s AND submitted_at < date_trunc('second', now())"
    eventually(lambda: team.sql(over, other.name))
    # A stopped LocalQueue keeps the submission in the backlog.
    manager.patch(resources.LOCAL_QUEUES, "queue", {"spec": {"stopPolicy": "Hold"}}, team.name)
    eventually(lambda: not ada.report("status")["localQueues"][0]["active"])
    ada.submit("sweep", 12)
    ada.create("urgent", labels={keys.PRIORITY_CLASS: team.name})
    team.reaches("urgent", "inadmissible")

    def head(kube, namespace=""):
        found = report(kube, "line", namespace, queue=team.name, limit=4)
        listed = [(each["position"], each["jobName"], each["inBacklog"]) for each in found["items"]]
        return found["total"], found["visible"], listed

    sweep = [(3 + number, f"sweep-{number}", True) for number in range(3)]
    eventually(lambda: head(manager) == (14, 14, [(1, "urgent", False), (2, "theirs", False), *sweep[:2]]))
    assert head(ada.kube, team.name) == (14, 13, [(1, "urgent", False), *sweep])
    teams = [each for each in report(manager, "status")["teams"] if each["clusterQueue"] == team.name]
    assert [(t["namespace"], t["pending"], t["admitted"]) for t in teams] == [(other.name, 1, 0), (team.name, 13, 1)]
    with refusal(404, "there is no ClusterQueue"):
        report(manager, "line", queue="absent")
