"""`hub run` and `hub wait`, as a user who has only the documented role."""

import os
import signal

import yaml

from hub.api import keys
from hub.api.resources import JOBS, PODS
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


def shell(script, *flags):
    return "run", "--image", "busybox", *flags, "--", "sh", "-c", script


def exit_codes(ada, *flags):
    return {job["jobName"]: (job["exitCode"], job["exitReason"]) for job in ada.report("jobs", *flags)["items"]}


def test_run_says_why_it_waits_follows_the_log_and_ends_as_the_job_does(ada, team, start):
    team.queue({"cpu": 100, GPU: 2})
    first = start(*shell("echo begun; sleep infinity", "--gpus", 2, "--name", "first"))
    first.says("begun\n")
    odd = ["-n=3", "--", "", "a b", "--help"]
    second = start(*shell("echo last words; exit 3", "--gpus", 2, "--name", "second"), *odd)
    limit = {keys.MAX_EXECUTION_TIME: "1"}
    others = {
        0: start("run", "-f", ada.file(ada.job("from-file", "echo fine"))),
        137: start(*shell("exit 137", "--name", "oom", "--pods", 2)),
        143: start(*shell("sleep infinity", "--name", "late", "--time", "0:02")),
        125: start(*shell("exit 0", "--name", "next", "--after", "oom")),
    }
    deactivated = start(*shell("sleep infinity", "--name", "spent", *(f"-l{k}={v}" for k, v in limit.items())))
    second.says("job/second is pending (NoQuota)")
    ada.hub("hold", "first", "--stop")
    first.says("job/first is suspended (OnHold)")
    ada.hub("release", "first")
    eventually(lambda: first.said.count("begun\n") == 2)

    os.kill(first.process.pid, signal.SIGINT)
    assert "the job goes on" in first.ends(130)
    assert team.row("first")["state"] == "running"
    assert "stopped waiting after 0" in ada.hub("wait", "first", "--timeout", 0, status=124).err
    waiting = start("wait", "first")
    ada.kube.delete(JOBS, "first", team.name)
    assert "first was cancelled" in waiting.ends(125)

    said = second.ends(3)
    assert said.index("last words\n") < said.index("job/second failed with exit code 3")
    assert team.job("second")["spec"]["template"]["spec"]["containers"][0]["command"][3:] == odd
    said = {status: each.ends(status) for status, each in others.items()}
    assert "fine\n" in said[0]
    assert "cannot go on by itself (DependencyFailed)" in said[125]
    assert "MaximumExecutionTimeExceeded" in deactivated.ends(143)
    assert "`hub rerun job/spent` runs it anew" in deactivated.said

    for name in ("second", "oom", "late"):
        ada.kube.delete(JOBS, name, team.name)
    assert exit_codes(ada) == {
        "first": (None, None),
        "second": (3, "Error"),
        "from-file": (0, None),
        "oom": (137, "OOMKilled"),
        "late": (143, "DeadlineExceeded"),
        "next": (None, None),
        "spent": (143, "DeadlineExceeded"),
    }
    ada.hub("wait", "from-file", "oom", "second", status=137)


def test_run_chooses_the_queue_and_creates_nothing_that_it_could_not_wait_for(ada, team, manager, command):
    def refusal(*flags):
        return ada.hub("run", *flags, status=1).err

    assert "has no LocalQueue;" in refusal("--image=busybox")
    team.queue()
    printed = yaml.safe_load(ada.hub("run", "--image=busybox", "--dry-run").out)
    assert printed["metadata"]["labels"] == {keys.QUEUE_NAME: "queue"}
    team.queue(name="other")
    assert "give --queue with one of other, queue" in refusal("--image=busybox")
    assert 'has no LocalQueue "typo"' in refusal("--image=busybox", "-q", "typo")
    assert "several manifests" in refusal("-f", ada.file(ada.job("a"), ada.job("b")))
    assert 'unknown field "spec.backofLimit"' in refusal("-f", ada.file(ada.job("a", backofLimit=1)))
    assert "no kind of job Jab" in refusal("-f", ada.file(ada.job("a") | {"kind": "Jab"}))
    assert 'knows no job "a"' in ada.hub("wait", "a", status=1).err
    assert 'knows no submission "a"' in ada.hub("wait", "-s", "a", status=1).err
    assert manager.list(JOBS, team.name) == []

    team.queue(name="default")
    (name,) = ada.hub("run", "--image=busybox", "--hold", "--detach").out.splitlines()
    assert team.job(name)["metadata"]["labels"][keys.QUEUE_NAME] == "default"
    assert team.reaches(name, "suspended")["reason"] == "OnHold"
    assert "exists already" in refusal("--image=busybox", "--name", name)
    command("run", "--image=busybox", "--name=admins", "--detach", "-n", team.name)
    assert team.job("admins")["spec"]["managedBy"] == keys.MULTIKUEUE
    misspelt = ada.job("misspelt", annotations={f"{keys.HUB}/aftr": "a"})
    assert "warning: " in ada.hub("run", "-d", "-f", ada.file(misspelt)).err


def test_wait_outlasts_the_leader_and_takes_no_earlier_job_for_one_just_applied(ada, team, hub, start, monkeypatch):
    team.queue()
    ada.create("train", "exit 0")
    ada.hub("wait", "train")
    ada.kube.delete(JOBS, "train", team.name)
    eventually(lambda: not team.job("train") and not team.workload("train"))

    # It answers and takes jobs, but records none.
    hub.start(role="api", until="serving")
    eventually(lambda: not team.is_refused("train"))
    ada.create("train", "exit 7")
    eventually(lambda: ada.hub("jobs", status=None).status == 0)
    monkeypatch.setattr("hub.cli.jobs.running.waiting._SECONDS_UNRECORDED", 0)
    assert "has not recorded it yet" in ada.hub("wait", "train", "--timeout", 0, status=124).err
    waiting = start("wait", "train")
    hub.kill()
    waiting.says("trying again")
    hub.start({"history": {"logs": {"enable": False}}})
    assert "train failed with exit code 7" in waiting.ends(7)


def test_the_exit_code_of_a_job_on_the_manager_outlives_its_pods(ada, team, manager):
    team.queue(check=None)
    ada.create("local", "exit 9")
    ada.create("late", "sleep infinity", activeDeadlineSeconds=1)
    # The manager has no nodes, so the test is the kubelet.
    (pod,) = eventually(lambda: manager.list(PODS, team.name, labelSelector="job-name=local"))
    ended = {"terminated": {"exitCode": 9, "reason": "Error"}}
    container = {"name": "c", "image": "busybox", "imageID": "", "ready": False, "restartCount": 0, "state": ended}
    status = {"status": {"phase": "Failed", "containerStatuses": [container]}}
    manager.patch(PODS, pod["metadata"]["name"], status, team.name, subresource="status")

    ada.hub("wait", "local", status=9)
    ada.hub("wait", "late", status=143)
    manager.delete(PODS, pod["metadata"]["name"], team.name)
    ada.kube.delete(JOBS, "local", team.name)
    assert exit_codes(ada) == {"local": (9, "Error"), "late": (143, "DeadlineExceeded")}
