"""Reservations and maintenance windows, from the commands to the workers."""

import json
from datetime import datetime

import yaml

from hub.api import keys
from hub.api.resources import CLUSTER_ROLES, MULTIKUEUE_CLUSTERS, RESERVATIONS
from tests.support.actors.kube import condition, refusal
from tests.support.fleets import chart
from tests.support.fleets.gpu_fleet import GPU, in_seconds, ours
from tests.support.waiting import eventually


def limited(seconds):
    return {"labels": {keys.MAX_EXECUTION_TIME: str(seconds)}}


def refused(fleet, *arguments):
    status, said = fleet.outcome(*arguments)
    assert status == 1 and "Traceback" not in said, said
    return said


def test_a_reservation_is_kept_against_a_long_job_and_shows_how_it_stands(fleet, team, admin):
    manager, name = fleet.manager, team.name

    def reaches(phase):
        found = eventually(lambda: (each := manager.get(RESERVATIONS, name))["status"]["phase"] == phase and each)
        assert found["status"]["observedGeneration"] == found["metadata"]["generation"]
        return condition(found, "Honoured")["message"]

    admin.node("worker1", 8)
    team.queue({GPU: 4}, cohortName=name)
    owner = team.queue({GPU: 4}, name="owner", cohortName=name)
    admin.run("early", 2)
    reserve = ("reserve", f"--queue={owner}", "--at=+1h", "--for=90m")
    try:
        said = fleet.run(*reserve, name, "--gpus=8")
        assert f"keeps 8 {GPU} of flavor sandbox for ClusterQueue {owner} from" in said
        assert "warning: it is at risk. Other queues' workloads may run past its start" in said
        trouble = json.loads(fleet.run("status", "-o", "json"))["trouble"]
        assert f"reservation {name}" in [each["subject"] for each in trouble]
        admin.finish("early")
        reaches("Scheduled")

        admin.submit("long", 2, **limited(7200))
        admin.waits("long", f"Reservation {name}")
        admin.run("short", 2, **limited(600))
        admin.finish("short")
        assert f"older Reservations leave 0: {name}" in refused(fleet, *reserve, "--gpus=1")
        assert "exists already" in refused(fleet, *reserve, name, "--gpus=1")
        assert [each["metadata"]["name"] for each in manager.list(RESERVATIONS)] == [name]
        assert fleet.kubectl("get", "reservations").splitlines()[1].split()[-3:-1] == ["1h30m", "Scheduled"]
        assert f"{name}  Scheduled  {owner}  sandbox  {GPU} 8" in fleet.run("status")

        manager.patch(RESERVATIONS, name, {"spec": {"start": in_seconds(0)}})
        reaches("Active")
        admin.run("own", 8, queue="owner")
        admin.finish("own")
        assert team.attempts("long") == []
        with refusal(403, "spec.duration: '2 days' is not a duration"):
            manager.patch(RESERVATIONS, name, {"spec": {"duration": "2 days"}})
        manager.patch(RESERVATIONS, name, {"spec": {"start": in_seconds(0), "duration": "2s"}})
        assert reaches("Ended").startswith("It ended at")
        admin.running("long")
    finally:
        manager.delete(RESERVATIONS, name)


def test_a_hub_without_the_right_to_read_reservations_runs_jobs_and_takes_them_up_once_it_has_it(fleet, team, admin):
    manager = fleet.manager
    rules = manager.get(CLUSTER_ROLES, "federation-hub")["rules"]

    def give(rules, *, allowed):
        manager.patch(CLUSTER_ROLES, "federation-hub", {"rules": rules})
        with manager.as_user(chart.USER) as account:
            eventually(lambda: account.may("list", keys.HUB, "reservations") == allowed)

    admin.node("worker1", 2)
    queue = team.queue()
    printed = fleet.run("reserve", f"--queue={queue}", "--resource=cpu=1", "--at=+1d", "--for=1h", "--dry-run")
    assert manager.list(RESERVATIONS) == []
    try:
        give([rule for rule in rules if "reservations" not in rule["resources"]], allowed=False)
        fleet.hub.start()
        team.make(RESERVATIONS, spec=yaml.safe_load(printed)["spec"])
        admin.run("train")
        assert "status" not in manager.get(RESERVATIONS, team.name)
    finally:
        give(rules, allowed=True)
    eventually(lambda: manager.get(RESERVATIONS, team.name).get("status", {}).get("phase") == "Scheduled")


def test_a_worker_takes_what_ends_before_its_maintenance_is_drained_then_and_opens_by_itself(fleet, team, admin):
    def worker():
        return fleet.manager.get(MULTIKUEUE_CLUSTERS, "worker1")

    def windows():
        return worker()["metadata"]["annotations"].get("federation.hub/maintenance")

    drain = ("cluster", "drain", "worker1")
    admin.node("worker1", 4)
    team.queue(workers=["worker1"])
    admin.run("running")
    later = in_seconds(3600)
    fleet.run(*drain, f"--at={later}", "--for=4h")
    assert later in eventually(lambda: fleet.worker_condition("worker1", "Maintenance"))["message"]
    assert f"Scheduled  {later[:10]} {later[11:19]}" in fleet.run("status")
    admin.submit("long", **limited(7200))
    admin.waits("long", "maintenance")
    admin.run("short", **limited(600))

    fleet.run(*drain, "--at=now", "--for=5s")
    eventually(lambda: team.attempts("short") == [("worker1", "evicted"), ("worker1", None)])
    end = datetime.fromisoformat(windows().partition("/")[0]).timestamp() + 5
    assert team.rows("attempts", "short", "assigned_at")[1]["assigned_at"].timestamp() >= end
    assert team.attempts("running") == [("worker1", "evicted")]

    assert fleet.run(*drain, "--at=now", "--for=10m", "--wait").endswith("Worker worker1 is drained.\n")
    assert fleet.worker_condition("worker1", "Maintenance")["reason"] == "InProgress"
    assert "cordoned" not in worker()["status"]
    assert f"its maintenance from {later}" in fleet.run("cluster", "uncordon", "worker1")
    assert windows() == f"{later}/4h"
    assert "--at needs --for" in refused(fleet, *drain, "--at=now")
    assert "--deadline does not go with --at" in refused(fleet, *drain, "--at=now", "--for=1h", "--deadline=1h")
    assert "has no maintenance window at" in refused(fleet, *drain, "--cancel", "--at=+1d")
    with refusal(403, "'tomorrow' is not a window such as"):
        fleet.manager.patch(MULTIKUEUE_CLUSTERS, "worker1", {"metadata": {"annotations": ours(maintenance="tomorrow")}})
    fleet.run(*drain, "--cancel", f"--at={later}")
    assert admin.running("long") == "worker1"
