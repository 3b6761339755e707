import json
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.history import panels
from tests.support.fleets.gpu_fleet import GPU
from tests.support.waiting import eventually


def test_every_panel_has_something_to_show_after_a_real_run(story, spending, sql):
    variables = {"queue": [story.namespace, "o'ther"], "resource": [GPU], "label": ["kueue.x-k8s.io/queue-name"]}
    variables |= {"namespace": [story.namespace], "job": ["oom"]}

    def empty(span):
        asked = dict(panels.queries(variables, span, datetime.now(UTC)))
        assert len(asked) > 30
        return [title for title, query in asked.items() if not sql(query)]

    def all_show():
        assert empty(timedelta(hours=1)) == []
        return True

    eventually(all_show)
    # Over months, only the first sample of each hour is read, and the story's queue may have none yet.
    assert set(empty(timedelta(days=90))) <= {"queues: $resource in use", "queues: Pending workloads"}


def test_the_panels_of_costs_have_the_figures_of_the_run(spending, sql):
    variables = {name: [GPU] for name in ("queue", "resource", "label", "namespace", "job")}
    asked = dict(panels.queries(variables, timedelta(days=2), datetime.now(UTC)))

    def rows(title, **wanted):
        return [row for row in sql(asked[f"costs: {title}"]) if wanted.items() <= row.items()]

    ours, cost = spending.namespace, pytest.approx(spending.cost("fine", "broken"))
    assert float(sum(row["value"] for row in rows("Cost by day and queue", metric=ours))) == cost
    assert float(sum(row["cost"] or 0 for row in rows("Cost by month and namespace", namespace=ours))) == cost
    (broken,) = rows("Jobs that wasted most", namespace=ours, job_name="broken")
    assert float(broken["wasted_cost"]) == pytest.approx(spending.cost("broken"))
    assert [(row["state"], row["share"]) for row in rows("Budgets", queue=f"{ours}/queue")] == [("spent", 1)]
    assert [row["job_name"] for row in rows("Idle GPUs", namespace=ours)] == ["notebook"]
    # However it is split, it is the same money. Nothing with a price runs meanwhile.
    (total,) = rows("Cost")
    for title in ("Cost by resource", "Cost by worker", "By outcome"):
        assert sum(row["cost"] or 0 for row in rows(title)) == total["cost"], title


def test_panels_read_only_the_reports_and_time_series_have_the_columns_that_grafana_needs():
    for path in panels.DASHBOARDS.glob("*.json"):
        dashboard = json.loads(path.read_text())
        for panel in dashboard["panels"]:
            query = panel["targets"][0]["rawSql"]
            assert " report." in query and " hub." not in query
            if panel["type"] == "timeseries":
                assert " AS time" in query or "$__timeGroupAlias" in query
                assert " AS metric" in query and query.endswith("ORDER BY 1")


def test_the_views_agree_with_the_run(story, sql):
    def view(columns, name, condition="namespace = %s", value=story.namespace):
        return [
            tuple(row.values())
            for row in sql(f"SELECT {columns} FROM report.{name} WHERE {condition} ORDER BY 1", value)
        ]

    ours = story.namespace
    assert view("position, job_name, reason", "pending_workloads", "cluster_queue = %s") == [
        (1, "victim", "NoQuota"),
        (2, "huge", "NoQuota"),
    ]
    assert view("resource, used, nominal_quota", "queue_usage", "cluster_queue = %s") == [("cpu", 3, 100), (GPU, 4, 6)]
    assert view("job_name, by_cluster_queue, reason", "preemptions") == [("victim", ours, "InClusterQueue")]
    assert ("oom", 137, "OOMKilled") in view("job_name, exit_code, reason", "exit_codes")
    assert view("cluster, state, offered, price", "offers", value=story.theirs.name) == [("elsewhere", "Live", 8, 2.5)]
    assert view("cluster, name", "garbage_collections", value=story.theirs.name) == [("worker1", "orphan")]
    # This view is some seconds behind, and other jobs with GPUs may just have ended.
    capacity = ("sum(allocatable) AS whole, sum(used)", "worker_capacity", "resource = %s", GPU)
    eventually(lambda: view(*capacity) == [(16, 4)])
