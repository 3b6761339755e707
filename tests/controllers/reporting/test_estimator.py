"""Estimated starts from a real leader, through `hub explain` and SQL."""

import json
import re
from datetime import timedelta

from hub.api import keys
from hub.api.resources import JOBS, LOCAL_QUEUES
from tests.support.fleets.gpu_fleet import GPU
from tests.support.objects import manifests
from tests.support.waiting import eventually

HOUR = timedelta(hours=1)


def test_waiting_jobs_get_estimates_from_limits_and_history_or_are_told_why_not(team, manager, sql, command, tmp_path):
    def estimated(name, basis):
        return eventually(lambda: (row := team.row(name)).get("estimate_basis") == basis and row)

    def explain(name, *options):
        return command("explain", name, "-n", team.name, *options).out

    team.queue({"cpu": 100, GPU: 1000}, workers=["worker1"])
    team.queue({"cpu": 1}, name="small", workers=["worker2"])
    team.make(LOCAL_QUEUES, "held", spec={"clusterQueue": team.name, "stopPolicy": "Hold"})
    team.submit("like", queue="small")
    whole_worker = {"requests": {GPU: 4}, "parallelism": 2, "completions": 2}
    team.run("first", labels={keys.MAX_EXECUTION_TIME: "3600"}, **whole_worker)
    team.submit("second", "sleep infinity", activeDeadlineSeconds=7200, **whole_worker)
    team.submit("third", "sleep infinity", **whole_worker)
    team.submit("fourth", "sleep infinity", **whole_worker)
    team.submit("too-large", requests={GPU: 5})
    team.submit("stray", queue="absent")
    took_hours = "UPDATE hub.attempts SET assigned_at = assigned_at - interval '5 hours' WHERE workload_id = %s"
    sql(took_hours, team.reaches("like", "succeeded")["id"])
    team.run("running", queue="small")
    team.submit("next", queue="small")

    (attempt,) = team.rows("attempts", "first", "number")
    second, third = estimated("second", "TimeLimits"), estimated("third", "TimeLimits")
    assert [row["estimated_start"] - attempt["assigned_at"] for row in (second, third)] == [HOUR, 3 * HOUR]
    assert (second["time_limit_seconds"], second["reserved_start"]) == (7200, None)
    assert second["estimated_at"] > second["submitted_at"]
    for name, basis in {"fourth": "NoTimeLimit", "too-large": "NeverFits", "stray": "NotQueued"}.items():
        assert estimated(name, basis)["estimated_start"] is None
    assert "May run:   for 1h\n" in explain("first") and "Starts" not in explain("first")
    assert re.search(r"Starts: +about [-\d: ]+ UTC, in 5\dm.*ago\)\n +It rests on the time limits", explain("second"))
    assert re.search(r"Starts: +unknown .*\n +Jobs ahead of it have no time limit", explain("fourth"))
    assert json.loads(explain("third", "-o", "json"))["workload"]["estimateBasis"] == "TimeLimits"

    (like,) = team.rows("attempts", "like", "number")
    (running,) = team.rows("attempts", "running", "number")
    expected = running["assigned_at"] + (like["ended_at"] - like["assigned_at"])
    assert estimated("next", "History")["estimated_start"] == expected

    (file := tmp_path / "job.json").write_text(json.dumps(manifests.job("uncreated", team.name, queue="held")))
    command("submit", "-f", file, "-n", team.name)
    assert re.search(r"Starts: +unknown\n +It is in the backlog, and gets an estimate", explain("uncreated"))
    command("backlog", "cancel", "uncreated", "-n", team.name)

    manager.delete(JOBS, "first", team.name)
    started = team.reaches("second", "running")
    assert [started[column] for column in ("estimated_start", "estimate_basis", "estimated_at")] == [None] * 3
    eventually(lambda: team.row("third")["estimated_start"] < third["estimated_start"] - HOUR / 2)
