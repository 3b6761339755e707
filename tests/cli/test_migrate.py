"""`hub migrate`, on a manager whose objects are made to look like Kueue's."""

import json

import yaml

from hub import config
from hub.api import resources
from hub.api.crds.kinds import KINDS
from tests.support.actors import kueue
from tests.support.objects import manifests

KUEUES = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "webhook": {"port": 9443},
    "multiKueue": {"origin": "east", "workerLostTimeout": "5m"},
    "integrations": {"frameworks": ["batch/job", "pod", "deployment", "sparkoperator.k8s.io/sparkapplication"]},
}


def test_the_configuration_keeps_kueues_origin_and_loads_without_a_warning(team, command, tmp_path):
    assert "name its configuration with --kueue-config" in command("migrate", "config", status=1).err
    kueue.configure(team, KUEUES)
    kueue.deployment(team, "kueue-system", replicas=0)
    printed = yaml.safe_load(command("migrate", "config").out)
    assert printed == {
        "adoptFromKueue": True,
        "namespace": "kueue-system",
        "multiKueue": KUEUES["multiKueue"],
        "integrations": {"frameworks": ["batch/job", "pod", "deployment"]},
        "featureGates": {"DisableWaitForPodsReady": True},
    }
    assert config.parse(printed, "printed")[1] == []
    (file := tmp_path / "kueue.yaml").write_text("kind: Configuration\n")
    assert "origin: multikueue" in command("migrate", "config", "--kueue-config", file).out


def test_the_check_says_what_carries_over_and_what_does_not_and_changes_nothing(team, hub, manager, command):
    def versions():
        kinds = (resources.JOBS, resources.CRDS, *(kind.resource for kind in KINDS))
        return [each["metadata"]["resourceVersion"] for kind in kinds for each in manager.list(kind)]

    kueue.configure(team, KUEUES)
    team.queue()
    team.make(resources.TOPOLOGIES, spec={"levels": [{"nodeLabel": "rack"}]})
    assert "Nothing stands in the way" in command("migrate", "check").out

    team.register("users: [{name: u, user: {exec: {command: aws}}}]")
    pod = team.make(resources.PODS, **manifests.pod_template())
    owned = {"ownerReferences": [manifests.controlled_by(pod)]}
    manager.create(resources.WORKLOADS, manifests.workload("pod-p", team.name, metadata=owned))
    hub.stop()
    kueue.admit(manager, team, "runs", check="sandbox", worker="worker1")
    kueue.admit(manager, team, "nominated", check="sandbox", started=False)
    kueue.deployment(team, "kueue-system", replicas=1)
    before = versions()
    found = json.loads(command("migrate", "check", "-ojson", status=1).out)
    text = command("migrate", "check", status=1).out
    assert versions() == before
    manager.delete(resources.DEPLOYMENTS, "kueue", "kueue-system")

    assert (found["ok"], found["kueueRuns"], found["origin"]) == (False, True, "east")
    assert (found["workloads"], found["objects"]["MultiKueueCluster"]) == ({"waiting": 1, "running": {"worker1": 1}}, 2)
    for expected in (
        f"Workload {team.name}/pod-p: error: the hub adopts no Pod that Kueue has queued",
        f"MultiKueueCluster {team.name}: error: the hub would refuse its kubeconfig: user 'u' sets exec",
        "warning: it has quota but has not started",
        "ConfigMap kueue-system/kueue-config: warning: webhook.port has no effect",
        "warning: sparkoperator.k8s.io/sparkapplication in integrations.frameworks has no effect",
    ):
        assert expected in text
