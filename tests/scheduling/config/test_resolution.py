import pytest

from hub.api import keys
from hub.api.declared import declared
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.flavors import ResourceFlavorSpec
from hub.api.v1beta2.queues import ClusterQueueSpec
from hub.config import Config
from hub.scheduling.config.resolution import Declarations, resolve
from tests.support.objects import manifests

ACTIVE = {"conditions": [{"type": "Active", "status": "True"}]}


def stored(model, name, status=None, **spec):
    return declared(model, manifests.as_stored({"metadata": {"name": name}, "spec": spec, "status": status}))


CHECKS = [
    stored(AdmissionCheckSpec, "m1", ACTIVE, controllerName=keys.MULTIKUEUE),
    stored(AdmissionCheckSpec, "m2", ACTIVE, controllerName=keys.MULTIKUEUE),
    stored(AdmissionCheckSpec, "p", ACTIVE, controllerName=f"{keys.KUEUE}/provisioning-request"),
    stored(AdmissionCheckSpec, "idle", controllerName="other"),
]
FLAVORS = [stored(ResourceFlavorSpec, "plain"), stored(ResourceFlavorSpec, "tas", topologyName="t")]


@pytest.mark.parametrize(
    ("checks", "reason", "ending"),
    [
        ([{"name": "m1"}], "Ready", "Can admit new workloads"),
        ([], "TopologyNotFound", 'there is no Topology "t" for TAS flavor "tas".'),
        ([{"name": "m1"}, {"name": "idle"}], "AdmissionCheckInactive", "references inactive AdmissionCheck(s): idle."),
        ([{"name": "m2"}, {"name": "m1"}], "MultipleMultiKueueAdmissionChecks", "ClusterQueue, found: m1,m2."),
        ([{"name": "m1", "onFlavors": ["tas"]}], "MultiKueueAdmissionCheckAppliedPerFlavor", "per flavor, found: m1."),
        ([{"name": "p"}, {"name": "m1"}], "MultiKueueWithProvisioningRequest", "together, found: m1, p."),
    ],
)
def test_why_a_cluster_queue_is_inactive(checks, reason, ending):
    group = manifests.resource_group({"plain": {"cpu": 1}, "tas": {"cpu": 1}})
    strategy = {"admissionChecks": checks} if checks else None
    queue = stored(ClusterQueueSpec, "cq", resourceGroups=[group], admissionChecksStrategy=strategy)
    verdict = resolve(Declarations([queue], flavors=FLAVORS, checks=CHECKS), Config()).cluster_queues["cq"].active
    assert (verdict.reason, verdict.message[-len(ending) :]) == (reason, ending)
