"""What `hub explain` and `hub history` say of a job that was preempted, cut down or kept back."""

from datetime import UTC, datetime

from hub.api import keys, resources
from hub.api.aggregated.reports import JOB_REPORTS
from hub.server.reports.story import folded
from tests.controllers.reporting.test_queue_metrics import value
from tests.support.actors.reading import report, rows
from tests.support.fleets.gpu_fleet import ours
from tests.support.waiting import eventually


def at(text):
    return datetime.fromisoformat(text)


def test_U_3_U_9_a_preempted_job_says_why_and_is_in_line_only_since_then(team, other, ada, hub, manager, command):
    team.queue({"cpu": 2}, preemption={"withinClusterQueue": "LowerPriority"})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    other.make(resources.LOCAL_QUEUES, "queue", spec={"clusterQueue": team.name})
    urgent = {"labels": {keys.PRIORITY_CLASS: team.name}, "requests": {"cpu": 2}}
    team.run("victim")
    other.run("rival", **urgent)
    team.reaches("victim", "pending")

    (attempt,) = team.rows("attempts", "victim", "number")
    status, explained = ada.report("status"), ada.report("explain", "victim")
    (group,), (queue,) = status["workloads"], status["localQueues"]
    since = {group["oldest"], group["waitingSince"], queue["waitingSince"], explained["workload"]["waitingSince"]}
    assert len(since) == 1 and at(*since) >= attempt["ended_at"]
    stop = explained["interruption"]
    assert (stop["attempt"], stop["outcome"], stop["count"], stop["preemptor"]) == (1, "preempted", 1, None)
    for verb in ("explain", "history"):
        assert "rival" not in ada.hub(verb, "victim", "-o", "json").out
        assert ada.hub(verb, "victim").out.splitlines()[2].startswith("Preempted: ")
        assert f"gave way to Job {other.name}/rival" in command(verb, "victim", "-n", team.name).out

    manager.delete(resources.JOBS, "rival", other.name)
    eventually(lambda: team.row("victim")["state"] == "running")
    team.run("colleague", **urgent)
    attempts = rows(ada.hub("history", "victim").out.split("Attempts:")[1])[-2:]
    assert attempts[0][-1].startswith("Preempted for a workload of priority 100")
    assert attempts[1][-1].startswith(f"It gave way to Job {team.name}/colleague")
    assert "It has had to stop 2 times" in ada.hub("explain", "victim").out

    # The metrics count the victim's two waits, and not its first run.
    first, second = team.rows("attempts", "victim", "number")
    in_line = first["assigned_at"] - team.row("victim")["submitted_at"] + second["assigned_at"] - first["ended_at"]
    waited = value(hub, "local_queue_admission_wait_time_seconds_sum", namespace=team.name, priority_class="")
    assert 0 < waited <= in_line.total_seconds() + 0.01


def test_U_9_like_entries_are_folded_within_one_wait():
    waits = [("pending", "NoQuota"), ("reserved", "AwaitingWorker"), ("pending", "NoWorker")] * 12
    told = [*waits, ("running", "Started"), ("stopping", "InClusterQueue"), ("pending", "NoQuota")]
    steps = [{"at": n, "state": s, "reason": r, "message": f"#{n}", "worker": None} for n, (s, r) in enumerate(told)]
    assert [(e["at"], e["lastAt"], e["count"], e["reason"], e["message"]) for e in folded(steps)] == [
        (0, 33, 12, "NoQuota", "#33"),
        (1, 34, 12, "AwaitingWorker", "#34"),
        (2, 35, 12, "NoWorker", "#35"),
        (36, 36, 1, "Started", "#36"),
        (37, 37, 1, "InClusterQueue", "#37"),
        (38, 38, 1, "NoQuota", "#38"),
    ]


def test_U_7_U_25_explain_counts_the_pods_that_were_admitted_and_keeps_to_one_unit(team, ada):
    team.queue({"cpu": 4, "memory": "192Gi"})
    shrinks = {"kueue.x-k8s.io/job-min-parallelism": "5"}
    ada.create(
        "part", "sleep infinity", annotations=shrinks, parallelism=10, requests={"cpu": "500m", "memory": "1500Mi"}
    )
    team.reaches("part", "running")
    assert "cpu 4, memory 11.72Gi, in 8 pods (it asked for 10)" in ada.hub("explain", "part").out
    (listed,) = report(ada.kube, "workloads", team.name)["items"]
    assert (listed["pods"], listed["requestedPods"], listed["requests"]["cpu"]) == (8, 10, "4")

    ada.create("large", requests={"memory": "190Gi"})
    eventually(lambda: "9.72Gi more needed" in team.waiting_message("large"))
    short = "9.72Gi; the queue can have at most 192Gi"
    assert ["memory", "sandbox", "190Gi", "180.28Gi", short] in rows(ada.hub("explain", "large").out)


def test_U_3_jobs_that_are_kept_back_are_counted_apart_and_are_no_trouble(team, ada, manager):
    team.queue({"cpu": 1})
    team.run("first")
    ada.create("held", annotations=ours(hold="true"))
    ada.create("next", annotations=ours(after="first"))
    ada.submit("later", 3, annotations=ours(after="first"))
    ada.submit("capped", 5, "exit 0", "--max-running", 1)
    counts = {("running", "Started"): 1, ("suspended", "OnHold"): 1, ("suspended", "AwaitingDependencies"): 4}
    counts |= {("pending", "NoQuota"): 1, ("pending", "MaxRunning"): 4}
    eventually(lambda: {(g["state"], g["reason"]): g["count"] for g in ada.report("status")["workloads"]} == counts)
    in_line = [group["reason"] for group in ada.report("status")["workloads"] if group["waitingSince"]]
    assert in_line == ["NoQuota"]
    shown = ada.hub("status").out
    assert "5 pending (4 capped)" in shown and "4 waiting for other jobs, 1 on hold" in shown and "No trouble" in shown

    for name, said in {"held": "on hold", "next": "waits for", "later-2": "waits for", "capped-4": "at most 1"}.items():
        explained = ada.hub("explain", name).out
        assert said in explained.splitlines()[0], explained
        assert not any(part in explained for part in ("Position:", "In line:", "Quota:"))
    shown = ada.report("explain", "later-2")["workload"]
    by_id = ada.kube.request("GET", JOB_REPORTS.path(team.name, "later-2", "explanation"), id=shown["id"]).json()
    assert by_id["workload"]["submission"] == "later"

    released_at = datetime.now(UTC)
    manager.patch(resources.JOBS, "held", {"metadata": {"annotations": ours(hold=None)}}, team.name)
    team.reaches("held", "pending")
    assert at(ada.report("explain", "held")["workload"]["waitingSince"]) > released_at
