"""Under the real controllers of Kubernetes, which run on the manager."""

import pytest

from hub.api import keys
from hub.api.resources import (
    CLUSTER_ROLE_BINDINGS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    WORKLOAD_PRIORITY_CLASSES,
)
from tests.support.actors.kube import RefusedError, refusal
from tests.support.fleets import queued_pods
from tests.support.objects import manifests
from tests.support.objects.services import Service, most_at_once, template
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("queuing_pods")

EVERYWHERE = pytest.mark.parametrize("queue", ["queue", pytest.param("here", marks=pytest.mark.long)])


@pytest.fixture
def team(team):
    """Each of its queues has 3 CPUs. `queue` leads to the workers, and `here` runs Pods on the manager."""
    team.queue({"cpu": 3}, preemption={"withinClusterQueue": "LowerPriority"})
    team.queue({"cpu": 3}, name="here", check=None)
    return team


@pytest.fixture
def deployment(plain_fleet, team):
    return Service(plain_fleet, team, DEPLOYMENTS)


@pytest.fixture
def stateful_set(plain_fleet, team):
    return Service(plain_fleet, team, STATEFUL_SETS)


@EVERYWHERE
def test_a_deployment_is_queued_pod_by_pod_and_scales_and_rolls_within_quota(sandbox, team, deployment, queue):
    deployment.create(4, queue, strategy={"rollingUpdate": {"maxUnavailable": 1}})
    deployment.until(3, of=4)
    deployment.until_shown(3)
    eventually(lambda: deployment.pod_sets() == [{"main": 1}] * 4)
    deployment.scale(3)
    deployment.until(3)
    deployment.roll()
    deployment.until(3, release="2")
    deployment.scale(0)
    deployment.until(0)
    eventually(lambda: not deployment.workloads() and not team.remote(PODS))
    assert queue == "here" or most_at_once(sandbox, sandbox.workers, team.name) == 3


def test_a_preempted_replica_is_replaced_by_one_that_waits_its_turn(team, manager, deployment):
    team.make(WORKLOAD_PRIORITY_CLASSES, value=1)
    deployment.create(3)
    first = {pod["metadata"]["name"] for pod in deployment.until(3)}
    team.run("urgent", labels={keys.PRIORITY_CLASS: team.name})
    deployment.until(2, of=3)
    manager.delete(JOBS, "urgent", team.name)
    assert len(first & {pod["metadata"]["name"] for pod in deployment.until(3)}) == 2


def test_explaining_a_deployment_tells_of_the_pod_that_waits(plain_fleet, team, deployment):
    deployment.create(4)
    ready = deployment.until(3, of=4)
    (waiting,) = {pod["metadata"]["name"] for pod in deployment.pods()} - {pod["metadata"]["name"] for pod in ready}
    for command in ("explain", "history"):
        assert f"Pod {team.name}/{waiting} is pending" in plain_fleet.run(command, "deploy/web", "-n", team.name)


def test_its_pods_take_its_submitter_priority_and_settings(team, manager, deployment):
    labels = {keys.QUEUE_NAME: "mistyped", keys.PRIORITY_CLASS: "high"}
    notes = {keys.ON_WORKER_LOST: "Wait", keys.SUBMITTER: "the-boss"}
    team.make(
        CLUSTER_ROLE_BINDINGS,
        roleRef={"kind": "ClusterRole", "name": "edit"},
        subjects=[{"kind": "User", "name": "researcher"}],
    )
    made = deployment.create(0, metadata={"labels": labels, "annotations": notes})
    assert "LocalQueue mistyped doesn't exist" in manager.warnings
    with manager.as_user("researcher") as researcher:
        eventually(lambda: researcher.may("create", "apps", "deployments"))
        metadata = {"name": "other", "namespace": team.name, "labels": labels, "annotations": notes}
        researcher.create(DEPLOYMENTS, {"metadata": metadata, "spec": made["spec"] | {"replicas": 1}})
        (pod,) = eventually(deployment.pods)
        researcher.delete(DEPLOYMENTS, "other", team.name)
    assert labels.items() <= pod["metadata"]["labels"].items()
    assert (notes | {keys.SUBMITTER: "researcher"}).items() <= pod["metadata"]["annotations"].items()


@pytest.mark.long
def test_a_deployment_can_be_switched_on_without_bare_pods(team, hub, manager, deployment):
    hub.start({"integrations": {"frameworks": ["deployment"]}})
    assert "schedulingGates" not in manager.create(PODS, queued_pods.pod("bare", team.name), dryRun="All")["spec"]
    deployment.create(1)
    deployment.until(1)
    assert len(team.remote(PODS)) == 1


def test_one_that_a_queued_job_makes_runs_on_that_jobs_quota(team, deployment):
    team.queue({"cpu": 0}, name="default")
    job = team.submit("parent", queue="default")
    deployment.create(1, metadata={"ownerReferences": [manifests.controlled_by(job)]})
    (pod,) = eventually(deployment.pods)
    assert (keys.QUEUE_NAME in pod["metadata"]["labels"], "schedulingGates" in pod["spec"]) == (False, False)


def test_the_default_queue_takes_new_ones_only(team, deployment, stateful_set):
    deployment.create(0, queue=None)
    team.queue({"cpu": 0}, name="default")
    assert keys.QUEUE_NAME not in deployment.patch({"spec": {"minReadySeconds": 1}})["metadata"].get("labels", {})
    assert stateful_set.create(0, queue=None)["metadata"]["labels"] == {keys.QUEUE_NAME: "default"}


@EVERYWHERE
def test_a_stateful_set_is_one_group_that_rolls_and_scales_through_zero(team, stateful_set, queue):
    stateful_set.create(2, queue)
    pods = stateful_set.until(2)
    assert stateful_set.pod_sets() == [{"main": 2}]
    assert [pod["metadata"]["labels"][keys.POD_GROUP_INDEX] for pod in pods] == ["0", "1"]
    (workload,) = stateful_set.workloads()
    stateful_set.roll()
    stateful_set.until(2, release="2")
    assert [each["metadata"]["uid"] for each in stateful_set.workloads()] == [workload["metadata"]["uid"]]

    stateful_set.until_shown(2)
    for change, subresource, text in [
        ({"spec": {"replicas": 3}}, "", "scales only to 0 and from 0"),
        ({"spec": {"replicas": 1}}, "scale", "scales only to 0 and from 0"),
        ({"spec": {"template": template(cpu="2")}}, "", "scale the StatefulSet to 0 first"),
        ({"metadata": {"labels": {keys.QUEUE_NAME: "other"}}}, "", "only before it has started"),
        ({"metadata": {"labels": {keys.QUEUE_NAME: None}}}, "", "cannot be removed"),
    ]:
        with refusal(403, text):
            stateful_set.patch(change, subresource)

    stateful_set.scale(0)
    stateful_set.until(0)
    eventually(lambda: not stateful_set.get()["status"]["replicas"] and not stateful_set.workloads())
    stateful_set.scale(3)
    stateful_set.until(3)
    assert stateful_set.pod_sets() == [{"main": 3}]


def test_a_stateful_set_starts_whole_or_not_at_all_and_is_preempted_whole(team, manager, stateful_set):
    team.make(WORKLOAD_PRIORITY_CLASSES, value=1)
    stateful_set.create(3)
    stateful_set.until(3)
    team.run("urgent", labels={keys.PRIORITY_CLASS: team.name})
    stateful_set.until(0, of=1)
    assert [pod["metadata"]["name"][:6] for pod in team.remote(PODS)] == ["urgent"]
    manager.delete(JOBS, "urgent", team.name)
    stateful_set.until(3)


def test_a_stateful_set_needs_its_service_on_the_worker_only_if_the_manager_has_it(team, workers, stateful_set):
    stateful_set.create(1, serviceName="peers")
    stateful_set.until(1)
    stateful_set.scale(0)
    eventually(lambda: not stateful_set.get()["status"]["replicas"] and not stateful_set.workloads())
    team.make(SERVICES, "peers", spec={"clusterIP": "None"})
    stateful_set.scale(1)
    eventually(lambda: "worker2: Service peers does not exist there" in str(stateful_set.workloads()))
    team.make(SERVICES, "peers", on=workers["worker2"], spec={"clusterIP": "None"})
    stateful_set.until(1)
    assert len(workers["worker2"].list(PODS, team.name)) == 1


@pytest.mark.long
def test_a_stateful_set_of_one_rolls_and_survives_the_deletion_of_its_pod(team, manager, stateful_set):
    stateful_set.create(1)
    stateful_set.until(1)
    stateful_set.roll()
    (first,) = stateful_set.until(1, release="2")
    manager.delete(PODS, "web-0", team.name)
    (second,) = stateful_set.until(1)
    assert first["metadata"]["uid"] != second["metadata"]["uid"]


@pytest.mark.long
@pytest.mark.parametrize("resource", [DEPLOYMENTS, STATEFUL_SETS], ids=lambda each: each.kind)
def test_the_pods_of_a_lost_worker_are_replaced_on_another(plain_fleet, hub, team, resource):
    def holders():
        return {name: len(worker.list(PODS, team.name)) for name, worker in plain_fleet.workers.items()}

    hub.start({"multiKueue": {"workerLostTimeout": "2s"}})
    plain_fleet.until_connected()
    service = Service(plain_fleet, team, resource)
    service.create(2)
    service.until(2)
    lost, other = sorted(holders(), key=holders().get, reverse=True)
    plain_fleet.cut(lost)
    eventually(lambda: holders()[other] == 2)
    service.until(2)
    plain_fleet.mend(lost)
    eventually(lambda: holders() == {lost: 0, other: 2})


def test_with_the_hub_down_no_replica_starts_outside_its_queue_and_the_hub_can_be_deployed(
    team, hub, manager, deployment
):
    made = deployment.create(0)
    hub.stop()
    deployment.scale(1)
    eventually(lambda: "failed calling webhook" in str(deployment.get()["status"]))
    assert deployment.pods() == []
    with pytest.raises(RefusedError, match="failed calling webhook"):
        deployment.roll()
    metadata = {"name": "own", "namespace": "kueue-system", "labels": {keys.QUEUE_NAME: "queue"}}
    assert manager.create(DEPLOYMENTS, {"metadata": metadata, "spec": made["spec"]}, dryRun="All")
