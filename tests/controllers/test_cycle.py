from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, WORKLOADS
from tests.support.kube import condition
from tests.support.waiting import eventually


def _start_order(sql, team):
    query = "SELECT job_name FROM report.attempts WHERE namespace = %s ORDER BY assigned_at"
    return [row["job_name"] for row in sql(query, team.name)]


def test_jobs_are_admitted_by_priority_then_age_within_quota(team, manager, sql):
    cluster_queue = team.queue({"cpu": 1})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    team.make(resources.PRIORITY_CLASSES, value=50)
    team.run("blocker")
    team.submit("z-old")
    team.submit("a-new")
    team.submit("by-pod-class", pod={"priorityClassName": team.name})
    team.submit("urgent", labels={keys.PRIORITY_CLASS: team.name})
    team.submit("promoted")
    name = eventually(lambda: team.workload("promoted"))["metadata"]["name"]
    manager.patch(WORKLOADS, name, {"spec": {"priority": 75}}, team.name)
    eventually(lambda: team.row("promoted")["priority"] == 75)
    counts = sql("SELECT pending, admitted FROM report.cluster_queues WHERE name = %s", cluster_queue)
    assert counts == [{"pending": 5, "admitted": 1}]
    eventually(lambda: "insufficient unused quota for cpu in flavor sandbox, 1 more" in team.waiting_message("urgent"))

    for worker in team.workers:
        team.make(resources.PRIORITY_CLASSES, on=worker, value=50)
    manager.delete(JOBS, "blocker", team.name)
    team.completes("a-new")

    assert _start_order(sql, team) == ["blocker", "urgent", "promoted", "by-pod-class", "z-old", "a-new"]
    overlaps = sql(
        """SELECT 1 FROM report.attempts a JOIN report.attempts b USING (namespace)
           WHERE namespace = %s AND a.id < b.id AND a.assigned_at < b.ended_at AND b.assigned_at < a.ended_at""",
        team.name,
    )
    assert overlaps == []


def test_F_22_a_job_that_names_a_missing_queue_says_so_and_runs_once_it_exists(team, manager):
    created = team.submit("early")
    assert "LocalQueue queue doesn't exist" in manager.warnings
    assert created["spec"]["managedBy"] == keys.MULTIKUEUE
    eventually(lambda: team.waiting_message("early") == "LocalQueue queue doesn't exist")
    assert condition(team.workload("early"), "QuotaReserved")["reason"] == "Inadmissible"
    assert team.row("early")["message"] == "LocalQueue queue doesn't exist"

    team.queue()
    team.completes("early")
    assert manager.list(PODS, team.name) == []


def test_raising_the_quota_admits_what_waits(team, manager):
    cluster_queue = team.queue({"cpu": 1})
    team.submit("large", requests={"cpu": 2})
    eventually(lambda: "(2 > 1)" in team.waiting_message("large"))
    groups = manager.get(resources.CLUSTER_QUEUES, cluster_queue)["spec"]["resourceGroups"]
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = 2
    manager.patch(resources.CLUSTER_QUEUES, cluster_queue, {"spec": {"resourceGroups": groups}})
    team.completes("large")


def test_a_namespace_gets_in_once_the_selector_matches_it(team, manager):
    team.queue(namespaceSelector={"matchLabels": {"team": "vision"}})
    team.submit("train")
    eventually(lambda: "doesn't match ClusterQueue selector" in team.waiting_message("train"))
    manager.patch(resources.NAMESPACES, team.name, {"metadata": {"labels": {"team": "vision"}}})
    team.completes("train")


def test_a_job_managed_by_something_else_is_told_to_be_recreated(team):
    team.queue()
    team.submit("train", managedBy="example.com/other")
    eventually(lambda: "delete the job and create it again" in team.waiting_message("train"))
    assert team.attempts("train") == []


def test_a_job_whose_workers_cannot_be_used_names_them(team):
    team.queue(workers=["nowhere"])
    team.submit("train")
    eventually(lambda: "Missing clusters: [nowhere]" in team.waiting_message("train"))
