"""What the configuration's `history` does to a running hub, and the reports when things are not well."""

import json
import subprocess
import sys
import threading
import uuid

import psycopg

from hub.api.resources import JOBS
from tests.support.waiting import eventually

KEPT = "SELECT 1 FROM report.exit_codes WHERE namespace = %s AND job_name = %s"


def test_logs_are_cut_to_size_the_role_is_granted_and_old_history_goes(team, hub, sql, command, sandbox, manager):
    role = f"reader_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(sandbox.superuser_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role}")
    hub.start({"history": {"logs": {"maxBytes": 25}, "reportRole": role}})
    team.queue()
    team.submit("chatty", "echo a line that does not fit; sleep 1; echo all but last; echo last")
    eventually(lambda: sql(KEPT, team.name, "chatty"))
    shown = command("logs", "chatty", "-n", team.name)
    assert (shown.out, "Only the end of the log was kept" in shown.err) == ("all but last\nlast\n", True)
    assert sql("SELECT has_table_privilege(%s, 'report.waits', 'SELECT') AS may", role) == [{"may": True}]

    team.completes("chatty")
    manager.delete(JOBS, "chatty", team.name)
    eventually(lambda: sql("SELECT 1 FROM hub.workloads WHERE namespace = %s AND closed", team.name))
    hub.start({"history": {"logs": {"enable": False}, "retention": "1ms"}})
    team.submit("quiet", "echo nothing stays")
    eventually(lambda: not team.row("chatty"))
    assert sql("SELECT 1 FROM report.resource_hours WHERE namespace = %s AND hours > 0.9 / 3600", team.name)
    team.completes("quiet")
    eventually(lambda: not team.remote(JOBS))
    assert sql(KEPT, team.name, "quiet") == []


def test_a_worker_that_cannot_be_reached_is_named_and_its_time_is_counted_apart(team, plain_fleet, command, sql):
    team.queue(workers=["worker1"])
    team.run("train")
    plain_fleet.cut("worker1")
    lost = "SELECT 1 FROM report.resource_hours WHERE namespace = %s AND lost_hours > 0"
    eventually(lambda: sql(lost, team.name))
    assert command("logs", "train", "-n", team.name, status=1).err == "error: Worker worker1 cannot be reached\n"
    assert "Worker worker1 cannot be reached" in command("explain", "train", "-n", team.name).err
    trouble = json.loads(command("status", "-o", "json").out)["trouble"]
    assert {("error", "worker worker1"), ("warning", "1 workload")} <= {(t["severity"], t["subject"]) for t in trouble}
    plain_fleet.mend("worker1")
    eventually(lambda: not sql(lost, team.name))


def test_a_job_on_the_manager_shows_its_own_pods_only(team, command):
    team.queue(check=None)
    for name in ("local", "local-too"):
        team.submit(name)
    eventually(lambda: all(team.job(name)["status"].get("active") for name in ("local", "local-too")))
    report = json.loads(command("explain", "local", "-n", team.name, "-o", "json").out)
    assert [(c["pod"].rpartition("-")[0], c["reason"]) for c in report["containers"]] == [("local", "Pending")]


def test_following_a_log_goes_on_after_its_stream_broke(team, plain_fleet, sandbox):
    team.queue(workers=["worker1"])
    team.run("train", "echo before; sleep 6; echo after; sleep infinity")
    words = ["-m", "hub", "logs", "-f", "train", "-n", team.name, f"--kubeconfig={sandbox.kubeconfig()}"]
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as follower:
        lines = []
        reader = threading.Thread(target=lambda: [lines.append(line.decode().strip()) for line in follower.stdout])
        reader.start()
        try:
            eventually(lambda: "before" in lines)
            plain_fleet.cut("worker1")
            broke = eventually(lambda: [number for number, line in enumerate(lines) if "broke off" in line])[0]
            plain_fleet.mend("worker1")
            eventually(lambda: any(not line.startswith("note:") for line in lines[broke:]) and "after" in lines)
        finally:
            follower.terminate()
            reader.join()
