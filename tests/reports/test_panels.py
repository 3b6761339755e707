import json
from datetime import UTC, datetime, timedelta

from benchmarks import panels
from tests.support.gpu_fleet import GPU
from tests.support.waiting import eventually


def test_every_panel_has_something_to_show_after_a_real_run(story, sql):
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
    assert view("sum(allocatable) AS whole, sum(used)", "worker_capacity", "resource = %s", GPU) == [(16, 4)]
