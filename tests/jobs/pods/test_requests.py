import pytest

from hub.errors import InvalidObjectError
from hub.jobs.pods.pod_sets import PodSetSpec, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.requests import Resources, pod_requests, values


def cpu(request=None, limit=None, **fields):
    blocks = {"requests": request, "limits": limit}
    return {"resources": {name: {"cpu": n} for name, n in blocks.items() if n is not None}, **fields}


def sidecar(request):
    return cpu(request, restartPolicy="Always")


CASES = {
    "containers add up": ({"containers": [cpu(1), cpu("500m")]}, 1.5),
    "a missing request takes the limit": ({"containers": [cpu(limit=3), cpu(1, 8)]}, 4),
    "a large init container sets the peak": ({"initContainers": [cpu(5), cpu(4)], "containers": [cpu(1)]}, 5),
    "sidecars run beside the containers": ({"initContainers": [sidecar(2)], "containers": [cpu(1)]}, 3),
    "only earlier sidecars run beside an init container": (
        {"initContainers": [sidecar(1), cpu(6), sidecar(2)], "containers": [cpu(1)]},
        7,
    ),
    "a pod-level request replaces the result": ({"containers": [cpu(1)], **cpu(4)}, 4),
    "a pod-level limit yields to what containers request": ({"containers": [cpu(1)], **cpu(limit=8)}, 1),
    "a pod-level limit counts if they request nothing": ({"containers": [cpu()], **cpu(limit=8)}, 8),
    "overhead comes on top": ({"containers": [cpu(1)], **cpu(4), "overhead": {"cpu": "250m"}}, 4.25),
}


@pytest.mark.parametrize(("spec", "expected"), CASES.values(), ids=CASES)
def test_a_pod_requests_what_kubernetes_adds_up_for_it(spec, expected):
    assert pod_requests(spec) == {"cpu": expected}


def test_R_1_a_containers_own_limit_beats_a_default_request():
    defaults = Resources(requests=values({"cpu": 1}), limits=values({"cpu": 2, "memory": 64}))
    assert pod_requests({"containers": [cpu(limit=8)]}, defaults) == {"cpu": 8, "memory": 64}


@pytest.mark.parametrize(
    "spec",
    [[], {"containers": "many"}, {"containers": [cpu("lots")]}, {"containers": [cpu(-1)]}, {"tolerations": [3]}],
)
def test_a_malformed_template_is_an_error_for_its_owner(spec):
    with pytest.raises(InvalidObjectError):
        measure(PodSetSpec.of("main", 1, {"spec": spec or "text"}), RequestRules())
