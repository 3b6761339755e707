"""Queued Pods and groups of Pods: on the manager, on a plain worker and on a queued one."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CONFIG_MAPS, PODS
from hub.install.worker_role import copier_role, copy_reader_role
from tests.support.actors.kube import condition
from tests.support.fleets import queued_pods
from tests.support.fleets.gpu_fleet import Admin, grant
from tests.support.servers.postgres import new_database
from tests.support.waiting import eventually

everywhere = pytest.mark.parametrize("user", ["manager", "plain", "first", "second"], indirect=True)
on_workers = pytest.mark.parametrize("user", ["plain", "first", "second"], indirect=True)


@pytest.fixture(scope="module", autouse=True)
def pods_are_queued(fleet):
    """The second queued worker does not let the hub patch pods."""
    with queued_pods.switched_on(fleet, no_patch_on=["hub2", "kueue2"]):
        yield


@pytest.fixture
def admin(fleet, team):
    yield (made := Admin(fleet, team))
    made.unmark_all()


@everywhere
def test_pods_take_turns_within_quota_and_show_how_they_ended(user):
    team = user.team
    user.queue(cpu=1)
    user.create("first")
    (running,) = user.reach("Running", "first")
    user.create("fails", "exit 7")
    user.create("succeeds", "exit 0")
    user.waits("fails", "insufficient unused quota")
    assert user.on_nodes() == ["first"]
    assert not (user.worker and running["status"].get("podIP"))

    user.delete("first")
    user.are_gone("first")
    (failed,), _ = user.reach("Failed", "fails"), user.reach("Succeeded", "succeeds")
    assert failed["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 7
    assert "exited with 7" in team.reaches("fails", "failed")["message"]
    assert (user.finished("succeeds")["reason"], team.row("first")["state"]) == ("Succeeded", "deleted")
    eventually(lambda: not (user.get("fails")["metadata"].get("finalizers") or team.remote(PODS)))
    user.uses(0)


@everywhere
def test_a_group_starts_whole_replaces_a_failed_pod_and_succeeds_when_enough_have(user):
    team = user.team
    user.queue(cpu=4)
    user.join("driver", 3, requests={"cpu": 2})
    user.join("a", 3)
    user.waits("group", "has 2 of its 3 Pods")
    assert user.on_nodes() == []
    user.join("b", 3)
    user.reach("Running", "driver", "a", "b")
    assert sorted(each["count"] for each in user.workload("group")["spec"]["podSets"]) == [1, 2]

    user.join("one-too-many", 3)
    user.are_gone("one-too-many")
    user.end("a", "Failed")
    user.reach("Failed", "a")
    user.join("a-again", 3)
    user.reach("Running", "a-again")
    user.end("driver", "Succeeded")
    user.uses(2)
    for name in ("a-again", "b"):
        user.end(name, "Succeeded")
    assert user.finished("group")["message"] == "Pods succeeded: 3/3."
    assert [outcome for _, outcome in team.attempts("group")] == ["succeeded"]
    eventually(lambda: not (user.get("a")["metadata"].get("finalizers") or team.remote(PODS)))


@everywhere
def test_a_preempted_group_is_deleted_before_its_quota_is_used_again(user):
    team = user.team
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=10)
    user.queue(cpu=2, preemption={"withinClusterQueue": "LowerPriority"})
    user.join("a", 2, finalizers=["example.com/witness"])
    user.join("b", 2)
    user.reach("Running", "a", "b")
    user.create("urgent", requests={"cpu": 2}, labels={keys.PRIORITY_CLASS: team.name})
    user.reach("Running", "urgent")
    assert user.on_nodes() == ["urgent"]
    victim = eventually(lambda: (pod := user.get("a"))["metadata"]["finalizers"] == ["example.com/witness"] and pod)
    assert victim["status"]["phase"] == "Failed"
    if user.worker:  # A simulated kubelet overwrites all conditions.
        assert condition(victim, "TerminationTarget")["reason"] == "Preempted"
    user.release("a")
    user.are_gone("a", "b")
    assert [outcome for _, outcome in team.attempts("group")] == ["preempted"]


def test_a_group_fails_once_a_pod_that_cannot_be_retried_has(user, team):
    user.queue()
    user.join("a", 2, "exit 3", annotations={keys.RETRIABLE_IN_GROUP: "false"})
    user.join("b", 2, "exit 0")
    assert team.reaches("group", "failed")["message"] == "Pods succeeded: 1/2. Container c of pod a exited with 3"


def test_a_group_whose_pods_have_all_failed_frees_its_quota_and_goes_on_with_replacements(user, team):
    user.queue(cpu=2)
    user.join("a", 2, "exit 0")
    user.join("b", 2, "exit 1")
    user.reach("Failed", "b")
    user.waits("group", "has 1 of its 2 Pods")
    user.uses(0)
    user.join("b-again", 2)
    user.reach("Running", "b-again")
    user.uses(1)
    user.end("b-again", "Succeeded")
    team.reaches("group", "succeeded")
    assert team.started_pods() == ["a", "b", "b-again"]


@on_workers
def test_a_pod_that_is_deleted_on_its_worker_is_deleted_on_the_manager_and_never_runs_again(user, team):
    user.queue()
    user.create("alone")
    user.join("a", 2)
    user.join("b", 2)
    user.reach("Running", "alone", "a", "b")
    for name in ("alone", "a"):
        user.worker.delete(PODS, name, team.name)
    user.are_gone("alone", "a")
    user.join("a", 2)
    user.reach("Running", "a", "b")
    assert (team.started_pods(), len(team.attempts("group"))) == (["a", "a", "alone", "b"], 1)
    assert "deleted on worker" in team.reaches("alone", "deleted")["message"]


def test_a_pod_that_a_worker_refuses_goes_to_another(user, fleet, team, first):
    team.queue(on=first)
    team.queue(workers=["worker1", first.name])
    team.make(PODS, "pod", on=user.worker, spec=queued_pods.pod("pod", team.name, "sleep infinity")["spec"])
    eventually(lambda: user.create("pod", "exit 0", annotations={f"{keys.HUB}/preferred-clusters": "worker1"}))
    user.reach("Succeeded", "pod")
    eventually(lambda: team.attempts("pod") == [("worker1", "refused"), (first.name, "succeeded")])
    assert user.worker.get(PODS, "pod", team.name)["status"]["phase"] == "Running"


def test_a_pod_takes_what_it_names_and_its_edits_along_and_waits_for_its_own_gate(user, fleet, team, admin):
    user.queue()
    grant(team, user.worker, copier_role())
    grant(team, fleet.manager, copy_reader_role(), resources.ROLE_BINDINGS)
    admin.mark("worker1", copy_dependencies="true")
    team.make(CONFIG_MAPS, "settings", data={"a": "1"}, metadata={"labels": {keys.COPY: "true"}})
    gate, volume = {"name": "example.com/wait"}, {"name": "v", "configMap": {"name": "settings"}}
    made = user.create("pod", volumes=[volume], schedulingGates=[gate])
    user.waits("pod", "scheduling gate example.com/wait")
    others = [each for each in made["spec"]["schedulingGates"] if each != gate]
    fleet.manager.patch(PODS, "pod", {"spec": {"schedulingGates": others}}, team.name)
    (pod,) = user.reach("Running", "pod")
    assert user.worker.get(CONFIG_MAPS, "settings", team.name)["data"] == {"a": "1"}

    containers = [pod["spec"]["containers"][0] | {"image": "busybox:2"}]
    fleet.manager.patch(
        PODS, "pod", {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}}, team.name
    )
    copy = eventually(
        lambda: (found := user.worker.get(PODS, "pod", team.name))["metadata"]["labels"].get("a") and found
    )
    assert copy["spec"]["containers"][0]["image"] == "busybox:2"


def test_pods_outlast_the_hub_and_its_database(user, fleet, team):
    user.queue()
    user.create("alone")
    user.join("a", 2)
    user.join("b", 2)
    user.reach("Running", "alone", "a", "b")
    fleet.hub.stop()
    user.end("a", "Succeeded")
    fleet.hub.start(database_url=new_database(fleet.sandbox.superuser_url))
    user.reach("Succeeded", "a")
    user.uses(2)
    user.delete("alone")
    user.are_gone("alone")
    assert (team.started_pods(), user.on_nodes()) == (["a", "alone", "b"], ["b"])


def test_a_pod_with_an_identity_is_not_gone_until_its_unreachable_worker_has_stopped_it(user, fleet, team):
    user.queue()
    user.create("alone")
    user.join("web-0", 1, annotations={keys.POD_GROUP_SERVING: "true"})
    user.reach("Running", "alone", "web-0")
    fleet.cut("worker1")
    user.waits("group", "cannot be reached")
    user.delete("alone", "web-0")
    user.waits("group", "the job must stop, and may still be running there")
    eventually(lambda: not user.get("alone"))
    assert user.get("web-0") and user.on_nodes() == ["alone", "web-0"]
    fleet.mend("worker1")
    user.are_gone("alone", "web-0")
