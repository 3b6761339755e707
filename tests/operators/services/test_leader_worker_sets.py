import pytest

from hub.api import keys
from hub.api.resources import LEADER_WORKER_SETS, PODS, SERVICES, WORKLOADS
from tests.support.actors.kube import refusal
from tests.support.objects.services import Service, template
from tests.support.waiting import eventually

REPLICA = {"leader": 1, "worker": 2}


@pytest.fixture
def service(fleet, team):
    return Service(fleet, team, LEADER_WORKER_SETS)


@pytest.mark.parametrize("startup", ["LeaderCreated", "LeaderReady"])
def test_each_replica_is_a_group_and_it_scales_and_rolls_within_quota(team, service, startup):
    service.create(3, startupPolicy=startup)
    service.until(6, of=9 if startup == "LeaderCreated" else 7)
    service.until_shown(2)
    eventually(lambda: service.pod_sets() == [REPLICA] * 3)
    assert service.admitted() == 2
    service.scale(2)
    service.until(6)
    service.roll()
    service.until(6, release="2")
    eventually(lambda: service.pod_sets() == [REPLICA] * 2)
    service.scale(0)
    service.until(0)
    eventually(lambda: not service.workloads() and not team.remote(PODS))


@pytest.mark.parametrize("startup", ["LeaderCreated", "LeaderReady"])
def test_without_a_leader_template_a_replica_is_one_pod_set(service, startup):
    service.create(1, startupPolicy=startup, leaderWorkerTemplate={"size": 3, "workerTemplate": template()})
    pods = service.until(3)
    assert service.pod_sets() == [{"main": 3}]
    assert [pod["metadata"]["labels"][keys.POD_GROUP_INDEX] for pod in pods] == ["0", "1", "2"]


@pytest.mark.parametrize("place", ["worker1"], indirect=True)
@pytest.mark.parametrize("policy", ["Shared", "UniquePerReplica"])
def test_the_worker_gets_the_services_that_the_controller_makes_on_the_manager(fleet, team, place, service, policy):
    def services(cluster):
        fields = ("clusterIP", "selector", "publishNotReadyAddresses")
        return {
            s["metadata"]["name"]: [s["spec"][field] for field in fields] for s in cluster.list(SERVICES, team.name)
        }

    service.create(2, networkConfig={"subdomainPolicy": policy})
    service.until(6)
    assert services(place) == services(fleet.manager)
    assert {pod["spec"]["subdomain"] for pod in place.list(PODS, team.name)} == services(place).keys()
    service.scale(0)
    eventually(lambda: not services(place))


def test_a_replica_comes_back_after_losing_a_pod_and_after_an_eviction(fleet, team, service):
    def all_replaced(earlier):
        uids = {pod["metadata"]["uid"] for pod in earlier}
        eventually(lambda: not uids & {pod["metadata"]["uid"] for pod in service.pods()})

    def set_active(active):
        (workload,) = service.workloads()
        fleet.manager.patch(WORKLOADS, workload["metadata"]["name"], {"spec": {"active": active}}, team.name)

    service.create(1)
    first = service.until(3)
    fleet.manager.delete(PODS, "web-0-1", team.name)
    all_replaced(first)
    second = service.until(3)
    set_active(False)
    all_replaced(second)
    service.until(0, of=3)
    set_active(True)
    service.until(3)


@pytest.mark.parametrize("place", ["worker1"], indirect=True)
def test_what_would_outgrow_its_quota_or_never_start_is_refused(service):
    exclusive = {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}}
    with refusal(403, "needs the leader's node"):
        service.create(1, metadata=exclusive)
    service.create(1)
    for change, text in [
        ({"size": 4}, "spec.leaderWorkerTemplate.size: cannot change"),
        ({"workerTemplate": template(cpu="3")}, "workerTemplate.spec: requests, ports and placement"),
        ({"leaderTemplate": None}, "leaderTemplate.spec"),
    ]:
        with refusal(403, text):
            service.patch({"spec": {"leaderWorkerTemplate": change}})
