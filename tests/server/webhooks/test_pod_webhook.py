import json

import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, ROLE_BINDINGS
from hub.jobs.pods import topology
from tests.support.actors.kube import RefusedError, refusal
from tests.support.fleets.queued_pods import pod
from tests.support.objects import manifests
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("queuing_pods")

NO_QUOTA = {"cpu": 0}
ONLY_LOW = {"annotations": {keys.PRIORITY_CLASSES: "low"}}


def gates(manifest):
    return [gate["name"] for gate in manifest["spec"].get("schedulingGates", ())]


def owned(manifest, owner):
    manifest["metadata"]["ownerReferences"] = [manifests.controlled_by(owner)]
    return manifest


def test_a_queued_pod_is_gated_and_runs_on_a_worker(team, manager):
    team.queue()
    forged = {keys.SUBMITTER: "the-boss", keys.ATTEMPT: "forged", keys.REMOTE_UID: "forged"}
    made = manager.create(PODS, pod("one", team.name, annotations=forged))
    notes = made["metadata"]["annotations"]
    assert (gates(made), made["spec"]["schedulerName"]) == ([keys.ADMISSION_GATE], keys.WORKER_SCHEDULER)
    assert (made["metadata"]["labels"][keys.MANAGED], made["metadata"]["finalizers"]) == ("true", [keys.MANAGED])
    assert (notes.keys(), notes[keys.SUBMITTER]) == ({keys.SUBMITTER, keys.ROLE_HASH}, "admin")
    eventually(lambda: manager.get(PODS, "one", team.name)["status"]["phase"] == "Succeeded")


def test_a_saved_manifest_is_queued_afresh_with_its_own_scheduler(team, manager):
    team.queue(NO_QUOTA)
    team.queue(NO_QUOTA, name="here", check=None)
    saved = manager.create(PODS, pod("one", team.name, schedulerName="mine"), dryRun="All")
    assert saved["metadata"]["annotations"][keys.OWN_SCHEDULER] == "mine"
    saved["metadata"]["labels"][keys.QUEUE_NAME] = "here"
    again = manager.create(PODS, saved, dryRun="All")
    assert (gates(again), again["spec"]["schedulerName"]) == ([keys.ADMISSION_GATE, topology.GATE], "mine")


def test_a_new_pod_that_cannot_be_queued_is_refused_by_its_field(team, manager):
    group, count = {keys.POD_GROUP_NAME: "group"}, {keys.POD_GROUP_COUNT: "2"}
    for options, text in [
        ({"queue": "Not_A_Name"}, f"metadata.labels[{keys.QUEUE_NAME}]"),
        ({"nodeName": "node1"}, "spec.nodeName: would skip the queue"),
        ({"labels": group}, f"{keys.POD_GROUP_COUNT}]: is needed"),
        ({"annotations": count}, f"{keys.POD_GROUP_NAME}]: is needed"),
        ({"labels": group, "annotations": {keys.POD_GROUP_COUNT: "0"}}, "a whole number above 0"),
        ({"labels": {keys.POD_GROUP_NAME: "Not_A_Name"}, "annotations": count}, f"labels[{keys.POD_GROUP_NAME}]"),
        ({"labels": group | {keys.PREBUILT_WORKLOAD: "other"}, "annotations": count}, "the name of the Pod's group"),
        ({"labels": group, "annotations": count | {keys.ROLE_HASH: "a b"}}, "names a pod set"),
        ({"annotations": {keys.ON_WORKER_LOST: "Panic"}}, keys.ON_WORKER_LOST),
    ]:
        with refusal(403, text):
            manager.create(PODS, pod("bad", team.name, **options))


def test_no_edit_takes_a_pod_past_its_queue(team, manager):
    team.queue(NO_QUOTA)
    notes = {keys.POD_GROUP_COUNT: "2", keys.RETRIABLE_IN_GROUP: "false"}
    made = manager.create(PODS, pod("one", team.name, labels={keys.POD_GROUP_NAME: "group"}, annotations=notes))
    larger = [{"name": "c", "resources": {"limits": {"cpu": "2"}, "requests": {"cpu": "2"}}}]
    for change, subresource, text in [
        ({"spec": {"schedulingGates": None}}, "", "only the hub removes"),
        ({"metadata": {"labels": {keys.QUEUE_NAME: None}}}, "", "cannot be removed"),
        ({"metadata": {"labels": {keys.QUEUE_NAME: None}}}, "status", "cannot be removed"),
        ({"metadata": {"labels": {keys.POD_GROUP_NAME: "other"}}}, "", "cannot change"),
        ({"metadata": {"annotations": {keys.POD_GROUP_COUNT: "1"}}}, "", "cannot change"),
        ({"metadata": {"annotations": {keys.RETRIABLE_IN_GROUP: None}}}, "", "cannot be taken back"),
        ({"spec": {"containers": larger}}, "resize", "has quota for the requests"),
        ({"spec": {"ephemeralContainers": [{"name": "d", "image": "i"}]}}, "ephemeralcontainers", "would never start"),
    ]:
        with refusal(403, text):
            manager.patch(PODS, "one", change, team.name, subresource)
    binding = {"metadata": {"name": "one"}, "target": {"name": "node1"}}
    with pytest.raises(RefusedError, match="schedulingGates"):
        manager.request("POST", PODS.path(team.name, "one", "binding"), binding)

    forged = {keys.ATTEMPT: "forged", keys.SUBMITTER: "the-boss", keys.ROLE_HASH: None}
    for change in ({"labels": {keys.MANAGED: None}}, {"annotations": forged}, {"finalizers": None}):
        metadata = manager.patch(PODS, "one", {"metadata": change}, team.name)["metadata"]
        assert all(metadata[part] == made["metadata"][part] for part in change)


def test_its_queue_can_change_until_it_starts(team, manager):
    def move(queue):
        manager.patch(PODS, "one", {"metadata": {"labels": {keys.QUEUE_NAME: queue}}}, team.name)

    team.queue()
    manager.create(PODS, pod("one", team.name, "sleep infinity", queue="mistyped"))
    assert "LocalQueue mistyped doesn't exist" in manager.warnings
    move("queue")
    eventually(lambda: manager.get(PODS, "one", team.name)["status"]["phase"] == "Running")
    with refusal(403, "only before it has started"):
        move("other")


def test_a_pod_cannot_join_a_queue_later(team, manager):
    manager.create(PODS, pod("one", team.name, queue=None))
    with refusal(403, "is for the hub to set"):
        manager.patch(PODS, "one", {"metadata": {"labels": {keys.QUEUE_NAME: "q", keys.MANAGED: "true"}}}, team.name)
    manager.patch(PODS, "one", {"metadata": {"labels": {keys.QUEUE_NAME: "q"}}}, team.name)
    assert "a Pod is queued only as it is created" in manager.warnings


def test_the_default_queue_takes_pods_but_not_those_of_a_queued_job_or_of_the_system(team, manager):
    def created(manifest):
        return manager.create(PODS, manifest, dryRun="All")

    team.queue(NO_QUOTA, name="default")
    assert created(pod("bare", team.name, queue=None))["metadata"]["labels"][keys.QUEUE_NAME] == "default"
    job = team.submit("train", queue="default")
    agent = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent", "uid": "1"}}
    for manifest in (
        owned(pod("of-a-job", team.name, queue=None), job),
        owned(pod("labelled", team.name, labels={keys.MANAGED: "true"}), job),
        owned(pod("of-a-daemon", team.name, queue=None), agent),
        pod("critical", team.name, queue=None, priorityClassName="system-cluster-critical"),
    ):
        made = created(manifest)
        assert (gates(made), made["metadata"].get("labels", {}).get(keys.MANAGED)) == ([], None)

    editors = {"roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "User", "name": "researcher"}]}
    team.make(ROLE_BINDINGS, **editors)
    with manager.as_user("researcher") as researcher:
        eventually(lambda: researcher.may("create", "", "pods", team.name))
        posing = researcher.create(PODS, owned(pod("posing", team.name, queue=None), agent), dryRun="All")
    assert gates(posing) == [keys.ADMISSION_GATE]


def test_the_backlog_takes_no_pod(team, command, tmp_path):
    team.queue()
    (file := tmp_path / "pod.json").write_text(json.dumps(pod("one", team.name)))
    assert "create a Pod with kubectl" in command("submit", "-f", file, status=1).err


def test_the_labelled_pods_of_a_job_without_a_queue_are_queued(team, manager):
    team.queue()
    job = manifests.job("train", team.name, queue=None)
    job["spec"]["template"]["metadata"] = {"labels": {keys.QUEUE_NAME: "queue"}}
    manager.create(JOBS, job)
    team.completes("train")
    assert len(team.started_pods()) == 1


def test_no_setting_and_no_outage_keeps_the_hubs_pods_or_the_systems_from_starting(team, hub, manager):
    def system_is_untouched():
        for namespace in ("kueue-system", "kube-system"):
            for queue in (None, "queue"):
                assert gates(manager.create(PODS, pod("own", namespace, queue=queue), dryRun="All")) == []

    hub.start({"manageJobsWithoutQueueName": True, "managedJobsNamespaceSelector": {}})
    system_is_untouched()
    assert gates(manager.create(PODS, pod("nameless", team.name, queue=None))) == [keys.ADMISSION_GATE]
    eventually(lambda: "No LocalQueue is named" in team.waiting_message("nameless"))

    hub.stop()
    system_is_untouched()
    assert gates(manager.create(PODS, pod("unqueued", team.name, queue=None))) == []
    with pytest.raises(RefusedError, match="failed calling webhook"):
        manager.create(PODS, pod("queued", team.name))
    manager.delete(PODS, "nameless", team.name)
    manager.patch(PODS, "nameless", {"metadata": {"finalizers": None}}, team.name)
    assert manager.get(PODS, "nameless", team.name) is None


def test_queued_pods_and_their_parents_get_a_queues_limit_on_priority_classes_and_its_warnings(team, manager):
    team.queue({"cpu": 1})
    team.make(resources.PRIORITY_CLASSES, value=100)
    team.make(resources.LOCAL_QUEUES, "limited", metadata=ONLY_LOW, spec={"clusterQueue": team.name})
    as_high = {keys.PRIORITY_CLASS: "high"}

    def is_refused(resource, manifest):
        with pytest.raises(RefusedError) as raised:
            manager.create(resource, manifest, dryRun="All")
        return "it allows low" in raised.value.message

    large = pod("one", team.name, queue="limited", requests={"cpu": "2"}, labels={keys.AFTER: "a"})
    eventually(lambda: manager.create(PODS, large, dryRun="All") and "can never fit" in manager.warnings)
    assert "it must be an annotation" in manager.warnings
    assert is_refused(PODS, pod("one", team.name, queue="limited", labels=as_high))
    assert is_refused(PODS, pod("one", team.name, queue="limited", priorityClassName=team.name))
    template = manifests.pod_template(restartPolicy="Always") | {"metadata": {"labels": {"app": "a"} | as_high}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    assert is_refused(
        resources.DEPLOYMENTS, {"metadata": pod("one", team.name, queue="limited")["metadata"], "spec": spec}
    )
    manager.create(PODS, large)
    with refusal(403, "it allows low"):
        manager.patch(PODS, "one", {"metadata": {"labels": as_high}}, team.name)


def test_a_group_of_pods_is_held_released_and_cancelled_as_one_job(team, manager, command):
    team.queue(NO_QUOTA)
    group = {"labels": {keys.POD_GROUP_NAME: "group"}, "annotations": {keys.POD_GROUP_COUNT: "2"}}
    for name in ("one", "two"):
        manager.create(PODS, pod(name, team.name, **group))
    team.reaches("group", "pending")
    assert command("hold", "-n", team.name, "pod/two").out == "Held 1 job.\n"
    team.reaches("group", "suspended")
    assert command("release", "-n", team.name, "group").out == "Released 1 job.\n"
    team.reaches("group", "pending")
    assert command("cancel", "-n", team.name, "group").out == "Cancelled 1 job.\n"
    eventually(lambda: not manager.list(PODS, team.name))


def test_U_14_a_pod_that_was_saved_from_a_worker_is_refused_with_the_reason(team, manager):
    team.queue()
    manager.create(PODS, pod("one", team.name, "sleep infinity"))
    (copy,) = eventually(lambda: team.remote(PODS))
    copy["metadata"] |= {"name": "two", "resourceVersion": ""}
    copy["spec"].pop("nodeName", None)
    with refusal(403, "use the manifest from the manager"):
        manager.create(PODS, copy)
