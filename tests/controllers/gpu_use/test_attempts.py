from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest

from hub.api import keys
from hub.controllers.gpu_use.attempts import price_of, running_attempt_of
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.scheduling.budgets.prices import PriceHistory, PriceList, PriceSource
from tests.store.rollups.test_accounts import ran, submitted
from tests.support.objects import manifests
from tests.support.objects.values import GPU, NOW, pods

CLAIMED = "deviceclass.resource.kubernetes.io/gpu.nvidia.com"


def pod(name, requests, node="node", **spec):
    metadata = {"name": name, "namespace": "ns", "labels": {keys.ATTEMPT: "attempt"}}
    manifest = manifests.pod_template(requests=requests, nodeName=node, **spec) | {"metadata": metadata}
    return AttemptPod.of(manifests.as_stored(manifest))


def test_a_pod_must_have_readings_for_its_gpus_of_any_sort_once_it_has_a_node():
    admitted, running = ran(submitted("train"), "w1", 0)
    running = replace(running, demand=replace(running.demand, pod_sets=(pods(**{CLAIMED: 4}), pods(gpu=1))))
    report = PodReport(
        NOW,
        live=(
            pod("whole", {GPU: 8, "example.com/nic": 4}),
            pod("mig", {"nvidia.com/mig-1g.10gb": 2}),
            pod("claimed", {"cpu": 1}, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}]),
            pod("launcher", {"cpu": 1}),
            pod("pending", {GPU: 8}, node=""),
        ),
    )
    gpus = {key.name: each.gpus for key, each in running_attempt_of(running, report).pods.items()}
    assert gpus == {"whole": 8, "mig": 2, "claimed": 4, "launcher": 0}
    assert running_attempt_of(admitted, report) is None


@pytest.mark.parametrize(("worker", "flavor", "price"), [("w1", "a100", 0), ("w2", "a100", "2.5"), ("w2", "t4", None)])
def test_the_price_of_a_gpu_is_the_offers_or_else_the_flavors(worker, flavor, price):
    prices = PriceHistory()
    prices.declare(PriceList(PriceSource.OFFER, "w1"), {GPU: Fraction(0)}, NOW)
    prices.declare(PriceList(PriceSource.FLAVOR, flavor), {GPU: Fraction(5, 2)}, NOW)
    running = running_attempt_of(ran(submitted("train"), worker, 0)[-1], PodReport(NOW))
    assert price_of(running, prices, NOW) == (price and Decimal(price))
