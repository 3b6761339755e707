from hub.api.crds.kinds import KINDS
from hub.install.from_kueue import findings

CLUSTER_QUEUE = next(kind for kind in KINDS if kind.resource.kind == "ClusterQueue")


def problems(found):
    return [(each.level, each.problem) for each in found]


def test_a_field_of_a_later_kueue_is_named():
    spec = {"resourceGroups": [{"coveredResources": [], "flavors": [], "novelty": 1}], "cohortName": "all"}
    queue = {"apiVersion": CLUSTER_QUEUE.resource.api_version, "kind": "ClusterQueue", "metadata": {}, "spec": spec}
    assert problems(findings.of_object(CLUSTER_QUEUE, queue)) == [
        ("error", "the hub's CRD has no field spec.resourceGroups.novelty, so it would be lost")
    ]


def test_a_stored_version_that_the_hub_lacks_and_an_authority_from_cert_manager_are_errors():
    crd = {
        "metadata": {"annotations": {"cert-manager.io/inject-ca-from": "kueue-system/cert"}},
        "status": {"storedVersions": ["v1alpha1", "v1beta1", "v1beta2"]},
    }
    assert problems(findings.of_crd(CLUSTER_QUEUE, crd)) == [
        ("error", "it may have objects stored as v1alpha1, which the hub does not serve"),
        ("warning", "it may have objects stored as v1beta1, which nobody can list while no hub or Kueue runs"),
        ("error", "cert-manager would put Kueue's authority in the place of the hub's"),
    ]
