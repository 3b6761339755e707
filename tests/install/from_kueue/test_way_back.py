from hub.api.resources import PODS, WORKLOADS
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_with_the_hub_stopped_kueue_becomes_the_owner_of_what_it_clears_at_an_eviction(team, hub, manager, command):
    team.queue()
    team.run("running")
    assert "the hub still answers" in command("migrate", "back", status=1).err
    hub.stop()
    labels = {"app.kubernetes.io/name": "federation-hub-leader"}
    spec = manifests.pod_template()["spec"]
    team.make(PODS, "leader", namespace="kueue-system", metadata={"labels": labels}, spec=spec)
    eventually(lambda: "federation-hub-leader still has pods" in command("migrate", "back", status=1).err)
    manager.delete(PODS, "leader", "kueue-system")
    eventually(lambda: command("migrate", "back", status=None).status == 0)
    assert "federation.hub/attempt" not in team.job("running")["metadata"]["annotations"]

    metadata = team.workload("running")["metadata"]
    owners = {
        each["manager"]: each["fieldsV1"]["f:status"] for each in metadata["managedFields"] if "subresource" in each
    }
    assert {"f:admission", "f:admissionChecks", "f:clusterName"} <= owners["kueue-admission"].keys()
    assert owners["federation-hub"].keys() & owners["kueue-admission"].keys() == set()
    command("migrate", "back")
    assert manager.get(WORKLOADS, metadata["name"], team.name)["metadata"] == metadata
