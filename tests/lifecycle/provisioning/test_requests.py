import pytest

from hub.api.v1beta2.checks import ProvisioningRequestConfigSpec
from hub.lifecycle.provisioning.requests import DesiredRequest, Request
from tests.support.objects import manifests, values

GPU = {"nvidia.com/gpu": 1}
POD_SETS = [
    {"name": "a", "count": 1, "template": manifests.pod_template("train", GPU)},
    {"name": "b", "count": 2, "template": manifests.pod_template("train", {"nvidia.com/gpu": "1000m"})},
    {"name": "c", "count": 4, "template": manifests.pod_template("evaluate", GPU)},
    {"name": "d", "count": 8, "template": manifests.pod_template("train", {"cpu": 1})},
    {"name": "e", "count": 0, "template": manifests.pod_template("train", GPU)},
]


def order(retries=0, admitted=False, check="check", **settings):
    status = {"admission": {"podSetAssignments": [{"name": "d", "count": 5}]}}
    status["conditions"] = [{"type": "Admitted", "status": str(admitted)}]
    config = ProvisioningRequestConfigSpec.model_validate({"provisioningClassName": "class", **settings})
    state = {"name": check, "state": "Ready" if admitted else "Pending", "retryCount": retries}
    return DesiredRequest(values.workload_object(status, podSets=POD_SETS), state, config, {})


def request(*types):
    listed = [{"type": type_.strip("!"), "status": str("!" not in type_), "message": type_} for type_ in types]
    return Request.of(manifests.as_stored({"metadata": {"name": "r"}, "status": {"conditions": listed}}))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"a": 1, "b": 2, "c": 4, "d": 5}),
        ({"managedResources": ["nvidia.com/gpu"]}, {"a": 1, "b": 2, "c": 4}),
        ({"podSetMergePolicy": "IdenticalPodTemplates"}, {"a": 3, "c": 4, "d": 5}),
        ({"podSetMergePolicy": "IdenticalWorkloadSchedulingRequirements"}, {"a": 7, "d": 5}),
    ],
)
def test_which_pod_sets_are_asked_for(settings, expected):
    made = order(**settings)
    assert {pods.name: pods.count for pods in made.pod_sets()} == expected
    assert [update["name"] for update in made.verdict(request("Provisioned"))["podSetUpdates"]] == list(expected)


@pytest.mark.parametrize(
    ("made", "said", "expected"),
    [
        (order(), (), ("Pending", "", None)),
        (order(), ("Accepted", "!Provisioned"), ("Pending", "!Provisioned", None)),
        (order(), ("Provisioned", "Failed"), ("Retry", "Retrying after failure: Failed", 60)),
        (order(2), ("Failed",), ("Retry", "Retrying after failure: Failed", 240)),
        (
            order(2, retryStrategy={"backoffMaxSeconds": 99}),
            ("Failed",),
            ("Retry", "Retrying after failure: Failed", 99),
        ),
        (order(3), ("Failed",), ("Rejected", "Failed", None)),
        (order(), ("Provisioned", "BookingExpired"), ("Retry", "Retrying after booking expired: BookingExpired", 60)),
        (order(admitted=True), ("Provisioned", "BookingExpired"), None),
        (order(admitted=True), ("Provisioned", "CapacityRevoked"), ("Rejected", "CapacityRevoked", None)),
    ],
)
def test_what_the_autoscalers_answer_means(made, said, expected):
    verdict = made.verdict(request(*said))
    assert (verdict and (verdict["state"], verdict["message"], verdict.get("requeueAfterSeconds"))) == expected


@pytest.mark.parametrize("check", ["c" * 253, "c" * 240 + ".d" * 6])
def test_long_names_stay_valid_and_distinct(check):
    names = [order(retries, check=check).name for retries in (0, 1)]
    names += [template["metadata"]["name"] for template in order(check=check).templates()]
    assert len(set(names)) == len(names)
    assert all(len(name) <= 253 and ".-" not in name for name in names)
