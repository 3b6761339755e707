"""A hub that finds what a Kueue manager has left."""

from hub.api import keys
from hub.api.resources import JOBS, PODS, WORKLOADS
from tests.support.actors import kueue
from tests.support.actors.kube import check_of, is_true
from tests.support.fleets.gpu_fleet import grant
from tests.support.objects import manifests
from tests.support.servers.postgres import new_database
from tests.support.waiting import eventually

ADOPTING = {"adoptFromKueue": True, "multiKueue": {"origin": None}}


def test_running_work_is_adopted_and_waiting_work_is_queued_but_only_when_asked(team, fleet, first, second):
    manager, hub, database = fleet.manager, fleet.hub, new_database(fleet.sandbox.superuser_url)
    for worker in (first, second):
        team.queue(on=worker)
    check = team.queue({"cpu": 3}, workers=[first.name, second.name])
    team.queue(name="here", check=None)
    logs = {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}
    grant(team, first, {"metadata": {"name": "logs"}, "rules": [logs]})
    hub.stop()
    running = kueue.admit(manager, team, "running", "echo hello; sleep infinity", check=check, worker=first.name)
    kueue.send(first, running, job="running")
    kueue.send(second, running)
    kueue.send(second, kueue.admit(manager, team, "ended", "exit 0", check=check, worker=second.name), job="ended")
    kueue.send(first, kueue.admit(manager, team, "nominated", "exit 0", check=check, started=False))
    kueue.admit(manager, team, "local", queue="here")
    eventually(lambda: team.started_pods() == ["ended", "running"] and manager.list(PODS, team.name))
    (local_pod,) = manager.list(PODS, team.name)

    hub.start({"multiKueue": {"origin": None}}, database_url=database, until="not leading")
    assert "Kueue has started 3 of the manager's workloads" in hub.logged("not leading")[0]["error"]
    assert keys.ATTEMPT not in team.job("running")["metadata"].get("annotations", {})

    hub.start(ADOPTING, database_url=database)
    team.completes("ended", "nominated")
    eventually(lambda: second.list(WORKLOADS, team.name) == [])
    attempt = check_of(team.workload("running"), check)["podSetUpdates"][0]["labels"][keys.ATTEMPT]
    labels = team.workload("running", first)["metadata"]["labels"]
    assert (labels[keys.ORIGIN], labels[keys.ATTEMPT]) == ("multikueue", attempt)
    assert "hello" in fleet.run("logs", "running", "-n", team.name)

    # Without the setting, and on a worker where the job itself could not be stamped.
    hub.start(database_url=database)
    fleet.until_connected()
    manager.create(JOBS, manifests.job("too-large", team.name, requests={"cpu": 3}))
    eventually(lambda: "insufficient unused quota" in team.waiting_message("too-large"))
    assert team.started_pods() == ["ended", "nominated", "running"]
    assert [pod["metadata"]["uid"] for pod in manager.list(PODS, team.name)] == [local_pod["metadata"]["uid"]]

    manager.patch(WORKLOADS, running["metadata"]["name"], {"spec": {"active": False}}, team.name)
    team.completes("too-large")
    assert not is_true(team.workload("running"), "QuotaReserved") and not first.get(JOBS, "running", team.name)
    template = eventually(lambda: "nodeSelector" not in (t := team.job("running")["spec"]["template"])["spec"] and t)
    assert f"{keys.KUEUE}/podset" not in template["metadata"]["labels"]
    assert "hello" in fleet.run("logs", "running", "-n", team.name)
    manager.request("DELETE", JOBS.path(team.name), {"propagationPolicy": "Background"})
    eventually(lambda: not manager.list(WORKLOADS, team.name))
