from datetime import datetime, timedelta

import pytest
import requests

from hub.api.resources import EVENTS, PODS
from hub.sandbox.simulated_nodes.logs import NOTICE
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually


def _start(team, name, command, image="trainer:1"):
    """Straight on the first worker. Returns once its node has reported it."""
    container = {"name": "main", "image": image, "command": ["sh", "-c", command]}
    team.make(PODS, name, on=team.workers[0], spec={"containers": [container], "restartPolicy": "Never"})
    eventually(lambda: _state(team, name))
    return team.workers[0].get(PODS, name, team.name)


def _state(team, name):
    return team.workers[0].get(PODS, name, team.name)["status"].get("containerStatuses", [{}])[0].get("state", {})


def test_logs_are_read_through_the_api_server(team, kubectl, sandbox):
    def logs(*options):
        return kubectl("--context=worker1", f"--namespace={team.name}", "logs", "train", *options)

    _start(team, "train", "echo '<b>naïve</b>; exit 3'; sleep 2; exit 1")
    followed = logs("--follow")
    notice, echoed, *steps, error = followed.splitlines()
    assert (notice, echoed, len(steps), error[:5]) == (NOTICE, "<b>naïve</b>; exit 3", 2, "ERROR")
    eventually(lambda: "terminated" in _state(team, "train"))
    assert (logs(), logs("--tail=1"), logs("--limit-bytes=7")) == (followed, f"{error}\n", NOTICE[:7])
    times = [datetime.fromisoformat(line.split()[0]) for line in logs("--timestamps").splitlines()]
    assert times[-1] - times[0] == timedelta(seconds=2)
    with refusal(400, 'previous terminated container "main" in pod "train" not found'):
        team.workers[0].request("GET", PODS.path(team.name, "train", "log"), previous="true")

    direct = f"https://127.0.0.1:{sandbox.kubelet_port('worker1')}/containerLogs/{team.name}/train/main"
    identity = tuple(str(sandbox.authority.with_name(f"kubelet-client.{part}")) for part in ("crt", "key"))
    assert requests.get(direct, verify=str(sandbox.authority), cert=identity, timeout=30).ok
    with pytest.raises(requests.ConnectionError):
        requests.get(direct, verify=str(sandbox.authority), timeout=30)


def test_a_pod_can_run_out_of_memory_or_lack_its_image(team, sandbox):
    worker = team.workers[0]
    _start(team, "greedy", "exit 137")
    assert eventually(lambda: _state(team, "greedy").get("terminated"))["reason"] == "OOMKilled"

    pod = _start(team, "typo", "exit 0", "trainer:missing")
    assert (pod["status"]["phase"], _state(team, "typo")["waiting"]["reason"]) == ("Pending", "ImagePullBackOff")
    events = eventually(lambda: worker.list(EVENTS, team.name, fieldSelector="source=kubelet"))
    expected = ("Warning", "Failed", pod["metadata"]["uid"])
    assert [(event["type"], event["reason"], event["involvedObject"]["uid"]) for event in events] == [expected]
    with refusal(400, "is waiting to start: trying and failing to pull image"):
        worker.request("GET", PODS.path(team.name, "typo", "log"))
    worker.delete(PODS, "typo", team.name)
    eventually(lambda: not worker.get(PODS, "typo", team.name), seconds=20)
    assert team.started_pods() == ["greedy"]


def test_a_stream_into_a_simulated_pod_is_refused_with_the_cause(team, kubectl):
    _start(team, "train", "sleep 600")
    said = kubectl("--context=worker1", f"--namespace={team.name}", "exec", "train", "--", "ls", status=1)
    assert "a simulated pod has no process to reach; start the sandbox with --real-nodes" in said
