from datetime import timedelta

import pytest
import requests

from hub.api import resources
from hub.api.resources import WORKLOADS
from hub.install.certificates import Identity, issue
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.webhooks import VISIBILITY_GROUP
from hub.sandbox import control
from tests.support.actors.kube import is_true, refusal
from tests.support.objects import manifests
from tests.support.waiting import eventually

ROOT = f"/apis/{VISIBILITY_GROUP}/v1beta2"


@pytest.fixture
def line(team, manager):
    """Two LocalQueues in one ClusterQueue that admits nothing. Returns the paths of the latter and of the second."""
    team.queue({"cpu": 0})
    team.make(resources.LOCAL_QUEUES, "second", spec={"clusterQueue": team.name})
    team.submit("old")
    team.submit("middle", queue="second")
    manager.create(WORKLOADS, manifests.workload("urgent", team.name, queueName="second", priority=9))
    path = f"{ROOT}/clusterqueues/{team.name}/pendingworkloads"
    for version in ("v1beta1", "v1beta2"):
        eventually(
            lambda v=version: is_true(manager.get(resources.API_SERVICES, f"{v}.{VISIBILITY_GROUP}"), "Available"), 90
        )
    eventually(lambda: len(manager.request("GET", path).json()["items"]) == 3)
    return path, f"{ROOT}/namespaces/{team.name}/localqueues/second/pendingworkloads"


def positions(kube, path, **query):
    items = kube.request("GET", path, **query).json()["items"]
    return [(i["localQueueName"], i["priority"], i["positionInClusterQueue"], i["positionInLocalQueue"]) for i in items]


def test_positions_follow_the_queues_order_and_ignore_paging(line, team, manager):
    cluster, local = line
    everything = [("second", 9, 0, 0), ("queue", 0, 1, 0), ("second", 0, 2, 1)]
    assert positions(manager, cluster) == positions(manager, cluster.replace("v1beta2", "v1beta1")) == everything
    assert positions(manager, cluster, offset=1, limit=1) == everything[1:2]
    assert positions(manager, local) == [everything[0], everything[2]]
    assert positions(manager, local, offset=1) == [everything[2]]

    job, metadata = team.job("old")["metadata"], manager.request("GET", cluster).json()["items"][1]["metadata"]
    assert metadata["ownerReferences"] == [{"apiVersion": "batch/v1", "kind": "Job", "name": "old", "uid": job["uid"]}]
    for path in (cluster.replace(team.name, "absent"), local.replace("second", "absent")):
        with refusal(404, '"absent" not found'):
            manager.request("GET", path)
    with refusal(400, "offset must be"):
        manager.request("GET", cluster, offset=-1)


def test_a_tenant_sees_only_what_the_managers_rbac_allows(line, team, manager):
    cluster, local = line
    role, binding = (
        resources.Resource(resources.CLUSTER_ROLES.group, "v1", k, f"{k.lower()}s", True)
        for k in ("Role", "RoleBinding")
    )
    team.make(
        role, rules=[{"apiGroups": [VISIBILITY_GROUP], "resources": ["localqueues/pendingworkloads"], "verbs": ["get"]}]
    )
    team.make(binding, roleRef={"kind": "Role", "name": team.name}, subjects=[{"kind": "User", "name": "tenant"}])
    with manager.as_user("tenant") as tenant:
        eventually(lambda: tenant.may("get", VISIBILITY_GROUP, "localqueues/pendingworkloads", team.name))
        assert len(positions(tenant, local)) == 2
        with refusal(403, "cannot get"):
            tenant.request("GET", cluster)


def test_identity_headers_count_only_with_the_front_proxys_certificate(line, sandbox, manager, tmp_path):
    pki = sandbox.authority.parent
    trust = tmp_path / "hub.crt"
    trust.write_bytes(
        ServingCertificate.of(manager.get(resources.SECRETS, SECRET_NAME, "kueue-system")).authority.certificate
    )

    def ask(authority, name, group="system:masters"):
        pem = tmp_path / "client.pem"
        if authority:
            signer = Identity(*((pki / f"{authority}.{part}").read_bytes() for part in ("crt", "key")))
            client = issue(signer, name, timedelta(hours=1))
            pem.write_bytes(client.certificate + client.key)
        headers = {"X-Remote-User": "someone", "X-Remote-Group": group}
        url = sandbox.hub_url + line[0]
        return requests.get(
            url, headers=headers, verify=str(trust), cert=str(pem) if authority else None, timeout=30
        ).status_code

    assert ask("proxy-ca", "front-proxy") == 200
    assert ask("proxy-ca", "front-proxy", group="nobody") == 403
    assert ask("proxy-ca", "another-name") == 401
    assert ask(None, None) == 401
    with pytest.raises(requests.ConnectionError):
        ask("ca", "front-proxy")


def test_discovery_and_conversion_work_without_postgres(line, team, manager, sandbox, hub):
    control.stop_process(sandbox, "postgres")
    try:
        assert len(manager.request("GET", ROOT).json()["resources"]) == 4
        assert manager.request("GET", f"/apis/kueue.x-k8s.io/v1beta1/clusterqueues/{team.name}").ok
        with refusal(503, "no answer from its database"):
            manager.request("GET", line[0])
    finally:
        control.start_process(sandbox, "postgres")
