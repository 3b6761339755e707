"""What is kept and shown of containers that a real kubelet runs."""

import pytest

from hub.api import keys, resources
from tests.support.waiting import eventually

SMALL = {"cpu": "10m"}


@pytest.fixture
def evidence(real_fleet, team):
    def of(job):
        """The exit codes and the log of its first attempt, once its pods have left the worker."""
        eventually(lambda: not team.workers[0].list(resources.PODS, team.name, labelSelector=f"job-name={job}"))
        query = "SELECT exit_code FROM report.exit_codes WHERE attempt_id = %s AND exit_code IS NOT NULL"
        found = eventually(lambda: real_fleet.sql(query, team.rows("attempts", job, "number")[0]["id"]))
        log = real_fleet.run("logs", job, f"--namespace={team.name}", "--attempt=1")
        return [row["exit_code"] for row in found], log

    return of


def test_R_20_a_job_that_uses_up_its_restarts_keeps_its_last_log_and_exit_code(team, evidence):
    team.queue()
    team.submit("train", "echo no dataset; exit 7", requests=SMALL, backoffLimit=1, pod={"restartPolicy": "OnFailure"})
    team.reaches("train", "failed")
    codes, log = evidence("train")
    assert (codes, "no dataset" in log) == ([7], True)
    eventually(lambda: team.row("train")["message"].endswith("ended with exit code 7"))


def test_R_21_a_job_past_its_deadline_keeps_its_log_and_exit_code(team, evidence):
    team.queue()
    script = "trap 'echo cut off; exit 9' TERM; echo epoch 1; sleep 1000 & wait"
    team.run("train", script, requests=SMALL, activeDeadlineSeconds=3000)
    team.workers[0].patch(resources.JOBS, "train", {"spec": {"activeDeadlineSeconds": 1}}, team.name)
    assert "deadline" in team.reaches("train", "failed")["message"]
    codes, log = evidence("train")
    assert (codes, "epoch 1\ncut off\n" in log) == ([9], True)


def test_R_22_the_log_of_a_preempted_job_runs_to_its_end(team, evidence):
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=10)
    team.queue({"cpu": "10m"}, preemption={"withinClusterQueue": "LowerPriority"})
    script = "trap 'echo saving; sleep 8; echo saved; exit 143' TERM; echo epoch 1; sleep 1000 & wait"
    team.run("train", script, requests=SMALL)
    urgent = {keys.PRIORITY_CLASS: team.name}
    team.submit("urgent", "sleep 1000", requests=SMALL, labels=urgent, pod={"terminationGracePeriodSeconds": 1})
    codes, log = evidence("train")
    assert (codes, "epoch 1\nsaving\nsaved\n" in log) == ([143], True)


def test_R_15_a_crash_loop_and_a_bad_configuration_are_the_reasons_of_running_jobs(team):
    team.queue()
    team.submit("crashing", "exit 5", requests=SMALL, backoffLimit=99, pod={"restartPolicy": "OnFailure"})
    team.submit("unconfigured", requests=SMALL, pod={"securityContext": {"runAsNonRoot": True}})
    eventually(lambda: team.row("unconfigured").get("reason") == "CreateContainerConfigError")
    eventually(lambda: team.row("crashing").get("reason") == "CrashLoopBackOff")
    assert "runAsNonRoot" in team.row("unconfigured")["message"]
    assert "exit code 5" in team.row("crashing")["message"]
