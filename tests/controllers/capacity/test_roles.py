"""A worker on which the hub has the previous release's role, or even less."""

import json

import pytest

from hub.api import resources
from hub.api.resources import JOBS, PODS
from tests.support.actors.kube import condition
from tests.support.fleets import released_roles
from tests.support.fleets.gpu_fleet import FOREVER
from tests.support.objects import manifests
from tests.support.waiting import eventually

IMPATIENT = {"multiKueue": {"workerLostTimeout": "2s"}}
RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
LONGER = {"spec": {"activeDeadlineSeconds": 3000}}


@pytest.fixture
def worker(fleet, team, admin):
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    return fleet.workers["worker1"]


def run_on_a_dying_node(fleet, team, admin):
    pod = {"terminationGracePeriodSeconds": 1}
    job = manifests.job("train", team.name, FOREVER, pod=pod, activeDeadlineSeconds=400)
    job["spec"]["template"]["spec"]["containers"][0]["image"] = "busybox:dead-node"
    fleet.manager.create(JOBS, job)
    admin.running("train")


def stop_and_submit_what_is_refused(fleet, team, worker):
    """Returns what ended the two attempts."""
    fleet.manager.patch(JOBS, "train", {"spec": {"suspend": True}}, team.name)
    worker.patch(resources.NAMESPACES, team.name, RESTRICTED)
    team.submit("refused")

    def ending(name):
        attempts = team.rows("attempts", name, "number")
        return attempts and attempts[0]["ended_at"] and attempts[0]["message"]

    return [eventually(lambda name=name: ending(name)) for name in ("train", "refused")]


def costs(fleet):
    findings = json.dumps(json.loads(fleet.hub.command("cluster", "check", "worker1", "-o", "json").stdout))
    return [part.partition('"')[0] for part in findings.split("the hub lacks ")[1:]]


def test_R_5_R_11_R_18_the_released_role_is_enough(fleet, team, admin, worker):
    with released_roles.with_released_role(fleet, worker, IMPATIENT):
        run_on_a_dying_node(fleet, team, admin)
        fleet.manager.patch(JOBS, "train", LONGER, team.name)
        eventually(lambda: worker.get(JOBS, "train", team.name)["spec"]["activeDeadlineSeconds"] == 3000)
        given_up, refused = stop_and_submit_what_is_refused(fleet, team, worker)
        assert ("Given up" in given_up, "violates PodSecurity" in refused) == (True, True)
        eventually(lambda: not team.remote(PODS))
        assert [cost.partition(":")[0] for cost in costs(fleet)] == ["patch on pods", "get on services"]


def test_R_5_R_11_R_18_without_their_verbs_the_hub_makes_do_and_names_the_costs(fleet, team, admin, worker):
    lacking = [("patch", "batch", "jobs"), ("list", "", "events"), ("delete", "", "pods")]
    config = {"multiKueue": IMPATIENT["multiKueue"] | {"unscheduledTimeout": "5s"}}
    with released_roles.without(fleet, worker, *lacking, config=config):
        run_on_a_dying_node(fleet, team, admin)
        fleet.manager.patch(JOBS, "train", LONGER, team.name)
        assert "the edit of spec.activeDeadlineSeconds does not reach the worker" in fleet.manager.warnings
        assert "the hub may not patch jobs there" in fleet.manager.warnings
        given_up, refused = stop_and_submit_what_is_refused(fleet, team, worker)
        assert ("Given up" in given_up, "none was created" in refused) == (True, True)
        (pod,) = team.remote(PODS)
        assert not fleet.hub.logged("force-deleting a pod") + fleet.hub.logged("Events were not read")

        eventually(lambda: condition(fleet.manager.get(resources.MULTIKUEUE_CLUSTERS, "worker1"), "Restricted"))
        said = dict(cost.split(": ", 1) for cost in costs(fleet))
        assert said.keys() == {"patch on jobs", "list on events", "delete on pods"}
        assert "edits do not reach it while it runs" in said["patch on jobs"]
        assert "noticed only at the time limit" in said["list on events"]
        assert "a pod that is given up on a dead node stays there" in said["delete on pods"]
    eventually(lambda: worker.get(PODS, pod["metadata"]["name"], team.name) is None)
