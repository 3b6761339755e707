import pytest

from hub.config import ResourceRules
from hub.errors import InvalidObjectError
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.requests import values


def pod(resources=None, **spec):
    return {"containers": [{"name": "c", "resources": resources or {}}], **spec}


def test_the_first_limit_range_to_give_a_default_wins():
    first = {"type": "Container", "defaultRequest": {"cpu": 1}}
    second = {"type": "Container", "defaultRequest": {"cpu": 2}, "default": {"memory": 8}}
    assert RequestRules([first, second]).requests(pod()) == {"cpu": 1, "memory": 8}


def test_a_pods_maximum_leaves_out_its_overhead():
    rules = RequestRules([{"type": "Pod", "max": {"cpu": 2}}], {"kata": {"cpu": 1}})
    assert rules.requests(pod({"limits": {"cpu": 2}}, runtimeClassName="kata")) == {"cpu": 3}


def test_a_runtime_class_adds_its_overhead_unless_the_pod_has_its_own():
    rules = RequestRules(overheads={"kata": {"cpu": 1}})
    assert rules.requests(pod({"limits": {"cpu": 2}}, runtimeClassName="kata")) == {"cpu": 3}
    assert rules.requests(pod({"limits": {"cpu": 2}}, runtimeClassName="kata", overhead={"cpu": 5})) == {"cpu": 7}


@pytest.mark.parametrize(
    ("limits", "resources", "message"),
    [
        ([], {"requests": {"cpu": 2}, "limits": {"cpu": 1}}, "container c requests more cpu than its limit"),
        ([{"type": "Container", "default": {"cpu": 1}}], {"requests": {"cpu": 2}}, "more cpu than its limit"),
        ([{"type": "Container", "max": {"cpu": 1}}], {"limits": {"cpu": 2}}, "container c asks for more cpu"),
        ([{"type": "Pod", "min": {"cpu": 3}}], {"limits": {"cpu": 2}}, "the pod asks for less cpu"),
    ],
)
def test_a_pod_that_no_cluster_would_take_is_explained(limits, resources, message):
    with pytest.raises(InvalidObjectError, match=message):
        RequestRules(limits).requests(pod(resources))


def test_a_pod_level_request_above_its_limit_is_explained():
    with pytest.raises(InvalidObjectError, match="the pod requests more cpu than its limit"):
        RequestRules().requests(pod() | {"resources": {"requests": {"cpu": 4}, "limits": {"cpu": 1}}})


def test_exclusions_come_before_transformations():
    transformations = [
        {"input": "mig", "strategy": "Replace", "outputs": {"gpu-memory": "5Gi", "credits": 2}},
        {"input": "cpu", "outputs": {"credits": "500m"}},
        {"input": "slices", "multiplyBy": "mig", "strategy": "Replace", "outputs": {"cores": 1}},
        {"input": "example.com/free", "outputs": {"credits": 100}},
    ]
    charging = ResourceRules.model_validate(
        {"excludeResourcePrefixes": ["example.com/"], "transformations": transformations}
    )
    charged = RequestRules(charging=charging).charges(values({"mig": 2, "cpu": 4, "slices": 3, "example.com/free": 1}))
    assert charged == {"cpu": 4, "gpu-memory": 10 * 2**30, "credits": 6, "cores": 6}
