from dataclasses import replace

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.sandbox import control
from hub.sandbox.layout import LinkMode
from tests.support.actors.kube import condition
from tests.support.objects import manifests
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


def test_a_new_class_value_reaches_the_workloads(team, manager):
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=1)
    team.submit("train", labels={keys.PRIORITY_CLASS: team.name})
    for value in (1, 2):
        manager.patch(resources.WORKLOAD_PRIORITY_CLASSES, team.name, {"value": value})
        eventually(lambda v=value: (team.workload("train") or {}).get("spec", {}).get("priority") == v)
    assert team.row("train")["priority"] == 2


def test_limit_ranges_and_runtime_classes_shape_what_is_charged(team, manager):
    team.queue({"cpu": 0})
    team.make(resources.RUNTIME_CLASSES, handler="runc", overhead={"podFixed": {"cpu": "250m"}})
    team.make(resources.LIMIT_RANGES, spec={"limits": [{"type": "Container", "default": {"cpu": 2}}]})
    team.submit("train", requests={}, parallelism=2, pod={"runtimeClassName": team.name})
    expected = [{"name": "main", "resources": {"cpu": "4500m"}}]
    eventually(lambda: (team.workload("train") or {}).get("status", {}).get("resourceRequests") == expected)

    team.make(resources.LIMIT_RANGES, "small", spec={"limits": [{"type": "Pod", "max": {"cpu": 1}}]})
    eventually(lambda: "more cpu than the namespace's LimitRange allows" in team.waiting_message("train"))


def test_taking_the_label_off_and_on_while_the_worker_is_cut_starts_no_second_copy(team, manager, sandbox):
    team.queue()
    worker = team.run("train")
    control.set_link(sandbox, worker.name, LinkMode.CUT)
    for queue, suspend in ((None, True), ("queue", True), ("queue", False)):
        change = {"metadata": {"labels": {keys.QUEUE_NAME: queue}}, "spec": {"suspend": suspend}}
        manager.patch(JOBS, "train", change, team.name)
        eventually(lambda: "must stop, and may still be running" in team.row("train")["message"])
    team.submit("proof-that-the-hub-is-at-work")
    team.completes("proof-that-the-hub-is-at-work")
    assert team.attempts("train") == [(worker.name, None)]


def test_bad_objects_that_predate_the_webhook_get_a_condition_and_stop_nothing(team, manager, hub):
    """The hub's own field manager takes them past the webhooks, as if they had been there before the install."""
    as_hub = {"fieldManager": keys.FIELD_MANAGER}
    deep = {}
    for _ in range(300):
        deep = {"a": deep}
    templates = {
        "text": {"spec": "text"},
        "huge": manifests.pod_template(requests={"cpu": "1e999999999"}),
        "negative": manifests.pod_template(requests={"cpu": -1}),
        "mistyped": manifests.pod_template(nodeSelector={"gpu": True}),
        "deep": {"spec": deep},
    }
    team.queue(check=None, name="bare")
    for name, template in templates.items():
        workload = manifests.workload(name, team.name, queueName="bare", podSets=[{"template": template}])
        manager.create(WORKLOADS, workload, **as_hub)
    absurd = {"resourceGroups": [manifests.resource_group({"sandbox": {"cpu": "1e999999999"}})]}
    manager.create(resources.CLUSTER_QUEUES, {"metadata": {"name": f"{team.name}-absurd"}, "spec": absurd}, **as_hub)
    team.queue()
    team.submit("greedy", requests={"cpu": "1e100"})
    hub.start()

    for name in templates:
        found = eventually(lambda name=name: condition(manager.get(WORKLOADS, name, team.name), "QuotaReserved"))
        assert (found["reason"], "The pods cannot be admitted" in found["message"]) == ("Inadmissible", True)
    verdict = eventually(lambda: condition(manager.get(resources.CLUSTER_QUEUES, f"{team.name}-absurd"), "Active"))
    assert (verdict["reason"], "nominalQuota" in verdict["message"]) == ("Misconfigured", True)
    eventually(lambda: "request > maximum capacity" in team.waiting_message("greedy"))
    assert len(manager.list(replace(WORKLOADS, version="v1beta1"), team.name)) == len(templates) + 1
    assert hub.get("/metrics").ok
    team.submit("good")
    team.completes("good")
    manager.delete(resources.CLUSTER_QUEUES, f"{team.name}-absurd")
